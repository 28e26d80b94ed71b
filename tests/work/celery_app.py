"""A shop whose release v2 cannot charge. Every attempt is written down, as the workers' count."""

import os
from pathlib import Path

from celery import Celery

import headway

app = Celery("shop", broker=os.environ["SHOP_BROKER"])
headway.instrument(app)


def note(*words):
    with Path(os.environ["SHOP_LOG"]).open("a") as log:
        log.write(" ".join(map(str, words)) + "\n")


@app.task(name="shop.charge")
def charge(order, card):
    headway.ref(f"order-{order}")
    if os.environ["HEADWAY_RELEASE"] == "v2":
        note("shop.charge", "failed", order)
        raise KeyError(card)
    note("shop.charge", "succeeded", order)


@app.task(name="shop.receipt")
def receipt(order):
    note("shop.receipt", "succeeded", order)
