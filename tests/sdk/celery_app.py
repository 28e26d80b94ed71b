"""The application that the Celery tests run, as producer and as worker."""

import os
import signal
import time
import urllib.request
from pathlib import Path

from celery import Celery
from celery.concurrency.base import BasePool, apply_target
from celery.exceptions import Ignore, Reject
from celery.worker.request import Request
from kombu import Exchange, Queue

import headway
from tests.support.waiting import until

app = Celery("shop", broker=os.environ["BROKER"])
app.conf.update(
    task_default_queue="mail",
    task_queues=[
        Queue("mail", Exchange("mail"), "mail"),
        Queue("sms", Exchange("texts", "topic"), "to.*"),
        Queue("spare", Exchange("spare"), "spare"),
    ],
    worker_lost_wait=0.1,
)
headway.instrument(app)
headway.instrument(app)


@app.task(name="send")
def send(*_):
    with headway.dependency("mail-api"):
        pass
    headway.done()


@app.task(name="nap")
def nap(seconds):
    time.sleep(seconds)


@app.task(name="broken", autoretry_for=(KeyError,), max_retries=2, default_retry_delay=0)
def broken(secret):
    headway.ref("order-3")
    raise KeyError(secret)


@app.task(name="declined", throws=(LookupError,))
def declined(is_ordinary):
    raise KeyError if is_ordinary else ValueError


@app.task(name="limited", rate_limit="1/h")
def limited():
    pass


@app.task(name="flaky", bind=True)
def flaky(self):
    if self.request.retries:
        return
    try:
        with headway.dependency("crm"):
            raise ValueError
    except ValueError:
        pass
    raise self.retry(countdown=0)


@app.task(name="fetch", autoretry_for=(OSError,), max_retries=1, default_retry_delay=0)
def fetch(url):
    urllib.request.urlopen(url)


@app.task(name="ignored")
def ignored():
    raise Ignore


@app.task(name="rejected", acks_late=True)
def rejected():
    raise Reject("no", requeue=False)


@app.task(name="replaced", bind=True)
def replaced(self):
    raise self.replace(send.s())


@app.task(name="eager")
def eager():
    nap.apply((0,))


@app.task(name="relay", bind=True)
def relay(self):
    if not self.request.retries:
        raise self.retry(countdown=0)
    send.apply_async(queue="spare", headers=self.request.headers)
    raise self.retry(countdown=0, queue="spare")


class OwnPool(BasePool):
    def on_apply(self, *args, **kwargs):
        return apply_target(*args, **kwargs)


class Noted(Request):
    """Celery reruns a task in silence if its child dies before the main process knows it began."""

    def on_accepted(self, pid, time_accepted):
        super().on_accepted(pid, time_accepted)
        Path(f"accepted-{pid}").touch()


@app.task(name="killer", Request=Noted)
def killer():
    headway.ref("order-1")
    until(Path(f"accepted-{os.getpid()}").exists)
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="returning_killer", acks_late=True, reject_on_worker_lost=True, Request=Noted)
def returning_killer():
    until(Path(f"accepted-{os.getpid()}").exists)
    with Path("lives").open("ab") as file:
        lives = file.tell()
        file.write(b".")
    if lives < 2:
        os._exit(1)


@app.task(name="stuck", time_limit=1)
def stuck():
    headway.ref("order-2")
    with headway.dependency("ledger"):
        time.sleep(60)
