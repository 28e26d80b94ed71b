// Writes to PostgreSQL through the real pg-boss. One call a line: [url, name, arguments].
const readline = require("node:readline");

let boss;

async function take(queue) {
  const [job] = await boss.fetch(queue);
  return job.id;
}

const calls = {
  async enqueue({ queue, options, queueOptions, to }) {
    if (!(await boss.getQueue(queue))) await boss.createQueue(queue, queueOptions ?? {});
    return boss.send(queue, { to }, options);
  },
  create: ({ queue }) => boss.createQueue(queue),
  hold: ({ queue }) => take(queue),
  complete: async ({ queue }) => boss.complete(queue, await take(queue), { name: "secret-result" }),
  async fail({ queue }) {
    const error = Object.assign(new Error("secret-argument"), { name: "ConnectionRefusedError" });
    await boss.fail(queue, await take(queue), error);
  },
  cancel: ({ queue, id }) => boss.cancel(queue, id),
  async close() {
    await boss.stop({ graceful: false, wait: true });
    boss = undefined;
  },
  open() {},
};

(async () => {
  const loaded = await import(require.resolve("pg-boss"));
  const PgBoss = loaded.PgBoss ?? loaded.default;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [connectionString, name, given] = JSON.parse(line);
    try {
      if (!boss) {
        boss = new PgBoss({ connectionString, supervise: false, schedule: false });
        await boss.on("error", () => {}).start();
      }
      const value = await calls[name](given);
      console.log(JSON.stringify({ value: typeof value === "string" ? value : null }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.stack }));
    }
  }
})();
