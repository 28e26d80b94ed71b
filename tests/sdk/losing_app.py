"""A Celery application whose tasks get lost or run twice, in every way that Celery allows."""

import json
import os
import time
import uuid
from pathlib import Path

from celery import Celery
from kombu import Exchange, Queue
from kombu.common import Broadcast

import headway

app = Celery("losing", broker=os.environ["BROKER"])
app.conf.update(task_default_queue="mail", broker_connection_retry_on_startup=True)
app.conf.update(json.loads(os.environ.get("SETTINGS", "{}")))
if os.environ.get("QUORUM"):
    shop, quorum = Exchange("shop", "topic"), {"x-queue-type": "quorum"}
    patient = {**quorum, "x-consumer-timeout": 600_000}
    app.conf.task_queues = [
        Queue("mail", shop, "to.mail", queue_arguments=quorum),
        Queue("sms", shop, "to.sms", queue_arguments=quorum),
        Queue("direct", Exchange("direct"), "direct", queue_arguments=patient),
    ]
elif app.conf.broker_url.startswith("redis"):
    app.conf.task_queues = [Queue("mail", Exchange("mail"), "mail"), Broadcast("everyone")]
if not os.environ.get("NO_SDK"):
    headway.instrument(app)


@app.task(name="send")
def send():
    with Path("sent").open("a") as file:
        file.write(".")


@app.task(name="broken", autoretry_for=(KeyError,), max_retries=1, default_retry_delay=2)
def broken():
    raise KeyError


def wait_for(name):
    headway.ref(name)
    while not Path(name).exists():
        time.sleep(0.05)


wait = app.task(name="wait")(wait_for)
wait_late = app.task(name="wait_late", acks_late=True)(wait_for)


def publish(body, headers, exchange="", key="mail", content_type="application/json"):
    """Send a message that Celery's own producer would not make."""
    with app.producer_or_acquire() as producer:
        producer.publish(
            body,
            exchange=exchange,
            routing_key=key,
            headers={"id": str(uuid.uuid4()), **headers},
            content_type=content_type,
            content_encoding="utf-8",
        )
