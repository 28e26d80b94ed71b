// Writes to Redis through the real Bull and BullMQ. One call a line: [kind, url, name, arguments].
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const Bull = require("bull");
const bullmq = require("bullmq");

const DATA = {};
let open = new Map();

function kept(key, make) {
  if (!open.has(key)) open.set(key, make().on("error", () => {}));
  return open.get(key);
}

function processor({ ms = 0, error }) {
  return async () => {
    await (ms === "for ever" ? new Promise(() => {}) : sleep(ms));
    if (error) throw new Error(error);
  };
}

function forBull(url, { queue: name, prefix = "bull" }) {
  const queue = kept(`${url} ${prefix}:${name}`, () => new Bull(name, url, { prefix }));
  return {
    queue,
    add: (options) => queue.add("send", DATA, options),
    addBulk: (count, opts) => queue.addBulk(Array(count).fill({ name: "send", data: DATA, opts })),
    take: () => queue.getNextJob(),
    promoteDue: () => require("bull/lib/scripts").updateDelaySet(queue, Date.now()),
    pass: (job) => job.moveToCompleted(`secret-result ${DATA.to}`, false, true),
    fail: (job, error) => job.moveToFailed(error),
    async work({ options, ...how }) {
      const worker = kept(Symbol("worker"), () => new Bull(name, url, { prefix, ...options }));
      worker.process("*", 1, processor(how));
    },
  };
}

function forBullMq(url, { queue: whole, prefix = "bull" }) {
  // BullMQ takes no colon in a name. As part of the prefix it makes the same keys.
  const parts = `${prefix}:${whole}`.split(":");
  const name = parts.pop();
  const common = { connection: { host: "127.0.0.1", port: new URL(url).port }, prefix: parts.join(":") };
  common.connection.db = Number(new URL(url).pathname.slice(1));
  const key = `${url} ${prefix}:${whole}`;
  const queue = kept(key, () => new bullmq.Queue(name, common));
  const taker = () => kept(`${key} taker`, () => new bullmq.Worker(name, null, common));
  return {
    queue,
    add: (options) => queue.add("send", DATA, options),
    addBulk: (count, opts) => queue.addBulk(Array(count).fill({ name: "send", data: DATA, opts })),
    take: () => taker().getNextJob("token", { block: false }),
    pass: (job) => job.moveToCompleted(`secret-result ${DATA.to}`, "token", false),
    fail: (job, error) => job.moveToFailed(error, "token", false),
    flow: (timestamp) =>
      kept(`${key} flow`, () => new bullmq.FlowProducer(common)).add({
        name: "parent",
        queueName: name,
        opts: { timestamp },
        children: [{ name: "child", queueName: name }],
      }),
    async work({ options, ...how }) {
      const make = () => new bullmq.Worker(name, processor(how), { ...common, ...options });
      await kept(Symbol("worker"), make).waitUntilReady();
    },
  };
}

function close(wanted) {
  for (const [key, each] of open) {
    if (!wanted(key)) continue;
    open.delete(key);
    // Neither waits for a job, which may never end.
    if (each instanceof Bull) each.close(true).catch(() => {}).then(() => each.clients.forEach((c) => c.disconnect()));
    else each.close(true).catch(() => {});
  }
}

const calls = {
  enqueue: async (app, { options }) => String((await app.add(options)).id),
  fill: async (app, { count, options }) => (await app.addBulk(count, options)).length,
  hold: async (app) => String((await app.take()).id),
  complete: async (app) => void (await app.pass(await app.take())),
  fail: async (app, { error }) => void (await app.fail(await app.take(), new Error(`${error}\n${DATA.to}`))),
  promote_due: async (app) => void (await app.promoteDue()),
  job: async (app, { id, method }) => void (await (await app.queue.getJob(id))[method]()),
  queue: async (app, { method, args = [] }) => void (await app.queue[method](...args)),
  flow: async (app, { timestamp }) => void (await app.flow(timestamp)),
  work: (app, how) => app.work(how),
};

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [kind, url, name, given] = JSON.parse(line);
    DATA.to = given.argument;
    let reply = {};
    try {
      // Stamps are whole milliseconds: let the caller's own reading of the clock fall behind.
      await sleep(2);
      if (name === "close") close(() => true);
      else if (name === "stop_workers") close((key) => typeof key === "symbol");
      else reply.value = await calls[name]((kind === "bull" ? forBull : forBullMq)(url, given), given);
    } catch (error) {
      reply.error = error.stack;
    }
    console.log(JSON.stringify(reply));
  }
  process.exit();
})();
process.on("unhandledRejection", () => {});
