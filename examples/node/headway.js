// Reports a BullMQ worker's jobs to Headway. Node 18 or later; docs/protocol.md has the fields.
const { AsyncLocalStorage } = require("node:async_hooks");
const { randomUUID } = require("node:crypto");
const { hostname } = require("node:os");

const { HEADWAY_URL = "http://127.0.0.1:8460", HEADWAY_TOKEN, HEADWAY_SOURCE } = process.env;
const clock = () => performance.now() / 1000;
const short = (text) => String(text).slice(0, 255);
const bucket = (seconds) => Math.min(160, Math.round(4 * Math.log2(Math.max(1, seconds * 1000))));
const current = new AsyncLocalStorage();

// Names the outside service that `call` uses, both while it hangs and if it fails.
async function dependency(name, call) {
  const run = current.getStore();
  if (!run) return call();
  run.job.dependency = name;
  try {
    const result = await call();
    run.count("dependencies", name, 0);
    return result;
  } catch (error) {
    run.count("dependencies", name, 1);
    run.blame = { name, error };
    throw error;
  } finally {
    delete run.job.dependency;
  }
}

// One for each Worker: `wrap` its processor, and `close` this after it.
function reporter(queue, slots) {
  const worker = `${hostname()}:${process.pid}`;
  const identity = { process: randomUUID(), system: "bullmq", source: HEADWAY_SOURCE, worker };
  const running = new Set();
  const unsent = [];
  const empty = () => ({
    ...{ started: 0, first_starts: 0, succeeded: 0, failed: 0, dead: 0 },
    ...{ runs: {}, task_runs: Object.create(null), tasks: {}, dependencies: {}, failures: [], recovered: [] },
  });
  let [tally, seq, since, sending] = [empty(), 0, clock(), null];

  function count(kind, name, failed) {
    if (Object.hasOwn(tally[kind], name)) tally[kind][name][failed] += 1;
    else if (Object.keys(tally[kind]).length < 100) tally[kind][name] = failed ? [0, 1] : [1, 0];
  }

  function time(task, seconds) {
    const own = Object.hasOwn(tally.tasks, task) ? (tally.task_runs[task] ??= {}) : {};
    for (const runs of [tally.runs, own]) runs[bucket(seconds)] = (runs[bucket(seconds)] ?? 0) + 1;
  }

  const wrap = (processor) => async (job, ...rest) => {
    const [id, task, attempt] = [short(job.id), short(job.name), job.attemptsMade + 1];
    const run = { job: { queue, id, task, attempt, started_at: clock() }, count };
    running.add(run.job);
    tally.started += 1;
    tally.first_starts += attempt === 1;
    try {
      const result = await current.run(run, processor, job, ...rest);
      tally.succeeded += 1;
      tally.succeeded_at = clock();
      count("tasks", task, 0);
      time(task, clock() - run.job.started_at);
      if (attempt > 1 && tally.recovered.length < 100) tally.recovered.push(id);
      return result;
    } catch (error) {
      // BullMQ's way to put a job off is to throw.
      if (/^(Delayed|RateLimit|Waiting(Children)?)Error$/.test(error?.name)) throw error;
      const final = attempt >= job.opts.attempts || error?.name === "UnrecoverableError";
      const dependency = run.blame?.error === error ? run.blame?.name : undefined;
      // Never the message: it may quote the job's data.
      const kind = short(error?.cause?.code ?? error?.code ?? error?.name);
      tally.failed += 1;
      tally.dead += final;
      count("tasks", task, 1);
      const failure = { id, task, attempt, final, dependency, error: kind, at: clock() };
      if (tally.failures.length < 100) tally.failures.push(failure);
      throw error;
    } finally {
      running.delete(run.job);
    }
  };

  function cut(end) {
    const at = clock();
    const state = { serves: [queue], slots, running: [...running].slice(0, 1000), end };
    unsent.push(JSON.stringify({ ...identity, seq, since, at, ...state, queues: { [queue]: tally } }));
    if (unsent.length > 300) unsent.shift();
    [tally, seq, since] = [empty(), seq + 1, at];
  }

  async function send() {
    while (unsent.length) {
      const report = unsent[0];
      const reply = await fetch(`${HEADWAY_URL.replace(/\/$/, "")}/api/v1/reports`, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          ...(HEADWAY_TOKEN && { authorization: `Bearer ${HEADWAY_TOKEN}` }),
        },
        body: `{"sent_at":${clock()},"reports":[${report}]}`,
        signal: AbortSignal.timeout(3000),
      });
      const answer = await reply.text();
      if (reply.status >= 500) return;
      if (!reply.ok) console.warn(`Headway refused a report: ${answer}`);
      if (unsent[0] === report) unsent.shift();
    }
  }

  // While Headway is away, the reports wait and the jobs go on.
  const flush = () => (sending ??= send().catch(() => {}).finally(() => (sending = null)));
  const timer = setInterval(() => (cut(), flush()), 1000).unref();

  async function close() {
    clearInterval(timer);
    await sending;
    cut("goodbye");
    await flush();
  }

  return { wrap, close };
}

module.exports = { dependency, reporter };
