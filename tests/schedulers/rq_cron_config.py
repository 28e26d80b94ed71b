"""For `rq cron`."""

import rq.cron

import headway
from tests.schedulers import rq_jobs

headway.instrument(rq.cron)
rq.cron.register(rq_jobs.work, "default", interval=2, meta={"mine": 1})
rq.cron.register(rq_jobs.work, "default", cron="0 3 1 * *")
rq.cron.register(rq_jobs.fail, "default", interval=3600, name="fails")
rq.cron.register(rq_jobs.die, "default", interval=3600, name="dies")
