"""Makes a dead Celery message new again. Its body is never touched, nor decoded."""

import json
import uuid
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from headway.model.quarantine import DeadJob
from headway.sources.celery.dead import MARK
from headway.sources.celery.settings import CelerySettings
from headway.sources.tasks import task_name

FACTS = "headway_failed"
"""On RabbitMQ, the header that has a kept message's `Facts`."""


class Facts(Struct):
    """What the SDK notes of a task that failed for good."""

    id: str
    task: str
    error: str
    attempts: int
    at: Annotated[float, Meta(gt=0, lt=1e11)]
    expected: bool = False


def kept_job(facts: object) -> DeadJob | None:
    if not isinstance(facts, str | bytes):
        return None
    try:
        known = msgspec.json.decode(facts, type=Facts)
    except ValueError:
        return None
    task = task_name(known.task)
    return DeadJob(known.id, known.at, known.attempts, task, known.error, expected=known.expected)


def arguments(headers: dict[str, Any]) -> str:
    return " ".join(str(headers.get(key) or "") for key in ("argsrepr", "kwargsrepr"))


def headers(old: dict[str, Any], now: float) -> dict[str, Any]:
    """These also override the fields that a message of protocol 1 has in its body."""
    spent = (MARK, FACTS, "redelivered", "headway_losses")
    return {
        **{key: value for key, value in old.items() if key not in spent},
        "retries": 0,
        "eta": None,
        "expires": None,
        "headway_released": True,
        "headway_enqueued_at": now,
        "headway_first_at": now,
    }


def on_redis(raw: bytes, settings: CelerySettings, queue: str, now: float) -> tuple[str, str]:
    """The list for its priority, and the new message."""
    message = json.loads(raw)
    message["headers"] = headers(message.get("headers") or {}, now)
    properties = message["properties"]
    properties.get("delivery_info", {}).pop("redelivered", None)
    properties.pop("expiration", None)
    # A late acknowledgement of the old delivery must not settle the new one.
    properties["delivery_tag"] = str(uuid.uuid4())
    priority, steps = properties.get("priority"), sorted({0, *settings.priority_steps})
    place = sum(step <= priority for step in steps[1:]) if isinstance(priority, int) else 0
    return settings.list_keys(queue)[place], json.dumps(message)
