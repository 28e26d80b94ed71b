"""Tasks that end in every way that Celery knows."""

import os
import signal
import time
from pathlib import Path

from celery import Celery
from celery.exceptions import Ignore, Reject

import headway
from tests.releasing.orders import perform

FOLDER = Path(os.environ["SHOP_FOLDER"])

app = Celery("shop", broker=os.environ["SHOP_BROKER"])
app.conf.update(
    worker_lost_wait=0.5,
    accept_content=["json", "pickle"],
    broker_transport_options={"global_keyprefix": os.environ.get("SHOP_PREFIX", "")},
)
headway.instrument(app)


def is_first(order):
    mark = FOLDER / f"tried-{order}"
    return not mark.exists() and not mark.touch()


@app.task(name="invoice", autoretry_for=(Exception,), max_retries=1, default_retry_delay=0)
def invoice(order):
    perform(order)


@app.task(name="receipt", acks_late=True, throws=(LookupError,))
def receipt(order):
    perform(order)


def odd(self, order):
    if is_first(order):
        if order.endswith("killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        if order.endswith("slow"):
            time.sleep(60)
        if order.endswith("retried"):
            raise self.retry(countdown=0)
        raise Ignore if order.endswith("ignored") else Reject(requeue=order.endswith("requeued"))
    with (FOLDER / "passed").open("a") as file:
        file.write(f"{order}\n")


app.task(name="odd", bind=True)(odd)
app.task(name="odd_surely", bind=True, acks_late=True, reject_on_worker_lost=True)(odd)
