"""Reads a dead Dramatiq message, and makes it new again, on either broker."""

import json
from typing import Any

from headway.model.canary import ID_PREFIX
from headway.model.quarantine import DeadJob
from headway.sources.dramatiq.messages import parse

_SPENT = ("retries", "traceback", "requeue_timestamp", "eta")


def dead_job(key: bytes, raw: bytes, dead_at: float | None) -> DeadJob | None:
    """None for Headway's own. Dramatiq keeps the message as it was before its last attempt."""
    message = parse(key, raw)
    if message.id.startswith(ID_PREFIX) or message.actor == "headway_drill":
        return None
    attempts = None if message.malformed else message.retries + 1
    return DeadJob(message.id, dead_at, attempts, message.actor, message.error)


def arguments(raw: bytes) -> str | None:
    message = _decoded(raw)
    return f"{message.get('args')} {message.get('kwargs')}" if message else None


def body(raw: bytes, queue: str, now: float) -> bytes:
    """One that is not JSON goes back as it is, and so gets a single attempt."""
    if not (message := _decoded(raw)):
        return raw
    options = {key: value for key, value in message["options"].items() if key not in _SPENT}
    options |= {"headway_ready_at": now, "headway_first_at": now}
    # With its old time, `max_age` would bury it again at once.
    new = {"queue_name": queue, "options": options, "message_timestamp": int(now * 1000)}
    return json.dumps(message | new, separators=(",", ":")).encode()


def _decoded(raw: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    return (
        message if isinstance(message, dict) and isinstance(message.get("options"), dict) else None
    )
