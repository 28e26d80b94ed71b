"""The messages that a worker sets aside or discards without running their actor."""

import functools
import threading
import time
from typing import Any

from dramatiq import Message
from dramatiq.common import q_name
from dramatiq.middleware import AgeLimit

from headway.sdk import wire
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter


def reason_for_skip(broker: Any, message: Any) -> str:
    if not message.failed:
        return "revoked"  # A middleware has called it off, as those that abort or deduplicate do.
    limit = next((each for each in broker.middleware if isinstance(each, AgeLimit)), None)
    actor = broker.actors.get(message.actor_name)
    if limit and actor:
        max_age = message.options.get("max_age") or actor.options.get("max_age", limit.max_age)
        if max_age and time.time() * 1000 - message.message_timestamp >= max_age:
            return "expired"
    return "rejected"


@functools.cache
def watch() -> None:
    """Wrap `Message.decode`, since no hook hears of a message on which it fails."""
    original = vars(Message)["decode"].__func__

    @functools.wraps(original)
    def decode(cls: type, data: bytes) -> Any:
        try:
            return original(cls, data)
        except Exception:
            _unreadable()
            raise

    Message.decode = classmethod(decode)  # type: ignore[method-assign, assignment]


@harmless
def _unreadable() -> None:
    # Only a consumer's thread has a queue.
    if queue := getattr(threading.current_thread(), "queue_name", None):
        reporter("dramatiq").record("drop", wire.name(q_name(queue)), "unreadable", None, None)
