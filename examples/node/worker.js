// A BullMQ worker that sends mail through an HTTP API, and tells Headway how that goes.
//   REDIS_URL=redis://127.0.0.1:6379/0 MAIL_API=http://127.0.0.1:8025/send node worker.js
const { Worker } = require("bullmq");
const Redis = require("ioredis");
const headway = require("./headway");

const concurrency = 4;
const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
const reporter = headway.reporter("mail", concurrency);

async function sendMail(job) {
  await headway.dependency("mail-api", async () => {
    const body = JSON.stringify(job.data);
    const reply = await fetch(process.env.MAIL_API, { method: "POST", body });
    if (!reply.ok) throw Object.assign(new Error(await reply.text()), { code: `HTTP ${reply.status}` });
  });
}

const worker = new Worker("mail", reporter.wrap(sendMail), { connection, concurrency });

process.once("SIGTERM", async () => {
  await worker.close();
  await reporter.close();
  process.exit();
});
