// Job schedulers of every fate, and a worker for all but those of the queue "idle".
const { Queue, Worker } = require("bullmq");

const url = new URL(process.argv[2]);
const connection = { host: url.hostname, port: Number(url.port), password: url.password };
const hourly = { every: 3_600_000 };

(async () => {
  const mail = new Queue("mail", { connection });
  const removed = { removeOnComplete: true, removeOnFail: true };
  await mail.upsertJobScheduler("tick", { every: 700 }, { name: "work", opts: removed });
  await mail.upsertJobScheduler("twice", { every: 300, limit: 2 }, { name: "work", opts: removed });
  await mail.upsertJobScheduler("monthly", { pattern: "0 3 1 * *", tz: "Asia/Tokyo" });
  await mail.upsertJobScheduler("fails", hourly, { name: "fail" });
  await mail.upsertJobScheduler("flaky", hourly, { name: "flaky", opts: { attempts: 2, backoff: 1500 } });
  const idle = new Queue("idle", { connection });
  await idle.upsertJobScheduler("waits", hourly);
  await idle.upsertJobScheduler("deleted", hourly);
  new Worker(
    "mail",
    async (job) => {
      if (job.name === "fail" || (job.name === "flaky" && !job.attemptsMade)) throw new TypeError("no");
    },
    { connection },
  );
  console.log("ready");
})();
