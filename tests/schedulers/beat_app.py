"""A Celery app whose schedule the test picks with ENTRIES."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from celery import Celery
from celery.beat import BeatLazyFunc
from celery.schedules import crontab, solar

import headway

app = Celery("shop", broker=os.environ["BROKER"], backend=os.environ["BROKER"])
app.conf.update(
    task_default_queue="default",
    timezone="Europe/Prague",
    result_expires=None,
    beat_max_loop_interval=float(os.environ.get("LOOP_S", 0)),
    redbeat_redis_url=os.environ["BROKER"],
    redbeat_lock_timeout=60,
)
headway.instrument(app)


def wait_while(name):
    while Path(name).exists():
        time.sleep(0.1)


@app.task(name="work")
def work(*_):
    pass


@app.task(name="block")
def block():
    wait_while("backlog")


@app.task(name="fail")
def fail():
    raise KeyError("a secret argument")


@app.task(name="flaky", bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(exc=ConnectionError(), countdown=0.2)


@app.task(name="die")
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="locked", bind=True, autoretry_for=(Exception,), default_retry_delay=0.2)
@headway.cron("locked")
def locked(self, attempts):
    if self.request.retries + 1 < attempts:
        raise ConnectionError
    Path("locked").touch()
    wait_while("hold")


def soon(task, **more):
    """Due as beat starts, and then not for an hour."""
    long_ago = app.now() - timedelta(hours=2)
    return {"task": task, "schedule": 3600, "last_run_at": long_ago, **more}


ENTRIES = {
    "tick": {"task": "work", "schedule": 1},
    "hangs": {"task": "work", "schedule": 1, "args": [BeatLazyFunc(wait_while, "freeze")]},
    "nightly report": {"task": "work", "schedule": crontab(minute=30, hour=3, day_of_month=1)},
    "sunset": {"task": "work", "schedule": solar("sunset", 50.08, 14.42)},
    "fails": soon("fail"),
    "flaky": soon("flaky"),
    "dies": soon("die"),
    "unknown": soon("no.such.task"),
    "expires": soon("work", options={"expires": 0.001, "countdown": 1}),
}
app.conf.beat_schedule = {name: ENTRIES[name] for name in os.environ["ENTRIES"].split(",") if name}
