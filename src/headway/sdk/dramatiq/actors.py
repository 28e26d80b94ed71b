"""Headway's own actors. That for canaries answers through the broker that brought it."""

import functools
import json
import time
from collections.abc import Callable
from typing import Any

from dramatiq import Actor
from dramatiq.asyncio import get_event_loop_thread
from dramatiq.brokers.stub import StubBroker

from headway.sdk import canary, drill
from headway.sdk.guard import log
from headway.sdk.host import takes_drills
from headway.sdk.wire import Json

REPLIES = "headway.canary."


def declare(broker: Any) -> None:
    _declare(broker, "headway_canary", functools.partial(_run, broker))
    if takes_drills():
        _declare(broker, "headway_drill", drill.perform)


def _declare(broker: Any, name: str, function: Callable[..., None]) -> None:
    # Declared on the real broker, it would make the worker listen to one more queue.
    broker.actors[name] = Actor(
        function,
        broker=StubBroker(middleware=[]),
        actor_name=name,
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
