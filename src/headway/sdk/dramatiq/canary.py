"""The actor that runs a canary, and answers through the broker that brought it."""

import functools
import json
import time
from typing import Any

from dramatiq import Actor
from dramatiq.asyncio import get_event_loop_thread
from dramatiq.brokers.stub import StubBroker

from headway.sdk import canary
from headway.sdk.guard import log
from headway.sdk.wire import Json

ACTOR = "headway_canary"
REPLIES = "headway.canary."


def declare(broker: Any) -> None:
    # Declared on the real broker, it would make the worker listen to one more queue.
    broker.actors[ACTOR] = Actor(
        functools.partial(_run, broker),
        broker=StubBroker(middleware=[]),
        actor_name=ACTOR,
        queue_name="default",
        priority=0,
        options={},
    )


def _run(broker: Any, canary_id: str, queue: str) -> None:
    def tell(progress: Json) -> None:
        _reply(broker, REPLIES + queue, json.dumps({"id": canary_id, "progress": progress}))

    thread = get_event_loop_thread()
    try:
        canary.perform(tell, time.time(), thread.loop if thread else None)
    except Exception as error:  # Raised, it would have the canary retried and then buried.
        log.warning("Headway's canary could not answer: %s", type(error).__name__)


def _reply(broker: Any, name: str, body: str) -> None:
    """An answer that nobody waits for any more is dropped."""
    if hasattr(broker, "namespace"):
        broker.client.rpushx(f"{broker.namespace}:{name}", body)
        return
    # This thread's connection may have idled past its heartbeats, and nobody would notice.
    del broker.connection
    try:
        broker.channel.basic_publish("", name, body)
    finally:
        del broker.connection
