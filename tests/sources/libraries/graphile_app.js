// The real Graphile Worker: node graphile_app.js URL STEP
const { makeWorkerUtils, runOnce } = require("graphile-worker");

const [connectionString, step] = process.argv.slice(2);

async function mail({ outcome }) {
  if (outcome === "hang") await new Promise((resolve) => setTimeout(resolve, 600000));
  if (outcome === "fail") throw new Error("secret-argument");
}

(async () => {
  if (step === "work") return runOnce({ connectionString, taskList: { mail } });
  const utils = await makeWorkerUtils({ connectionString });
  const add = (outcome, options) => utils.addJob("mail", { outcome, to: "secret" }, options);
  if (step === "fill") {
    await utils.migrate();
    await add("fail", { maxAttempts: 1 });
    // The back-off grows with the attempts.
    await utils.rescheduleJobs([(await add("fail")).id], { attempts: 8 });
    await add("pass");
    await add("pass", { runAt: new Date(Date.now() + 3600000), jobKey: "later" });
  }
  if (step === "hang") await add("hang", { queueName: "shop" });
  if (step === "lock") await utils.addJob("sms", {}, { queueName: "shop" });
  if (step === "cancel") {
    await utils.withPgClient((db) => db.query("SELECT graphile_worker.remove_job('later')"));
  }
  await utils.release();
})();
