"""APScheduler with jobs of every fate. Its loop stands still while the file "freeze" exists."""

import time
from datetime import datetime
from pathlib import Path

from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

import headway


class Freezing(MemoryJobStore):
    def get_due_jobs(self, now):
        while Path("freeze").exists():
            time.sleep(0.1)
        return super().get_due_jobs(now)


def work():
    pass


def fail():
    raise KeyError("a secret")


stored = SQLAlchemyJobStore("sqlite:///jobs.db")
scheduler = BackgroundScheduler(
    jobstores={"default": Freezing(), "stored": stored},
    job_defaults={"misfire_grace_time": 30},
    timezone="Asia/Tokyo",
)
headway.instrument(scheduler)
headway.instrument(scheduler)
scheduler.add_job(work, "interval", seconds=1)
scheduler.add_job(work, "cron", hour=3, day=1, id="monthly", jobstore="stored")
scheduler.add_job(time.sleep, "interval", [3600], seconds=1, id="slow")
scheduler.add_job(fail, "interval", hours=1, id="fails", next_run_time=datetime.now().astimezone())
scheduler.add_job(work, "interval", seconds=1, id="paused")
scheduler.start(paused=True)
with stored.engine.begin() as db:  # As another release of the application might have left it.
    db.execute(stored.jobs_t.insert().values(id="foreign", next_run_time=4e9, job_state=b"?"))
scheduler.resume()
for _ in range(3):
    scheduler.add_job(work)
while not Path("pause").exists():
    time.sleep(0.1)
scheduler.pause_job("paused")
scheduler.remove_job("slow")
time.sleep(3600)
