"""Messages as kombu stores them in Redis. One that lacks a field can bring a worker down."""

import base64
import json
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from headway.model.drills import DrillJob
from headway.model.reports import Progress
from headway.writers.base import LIFETIME_S

REPLY_KEY = "reply"


def envelope(body: object, headers: dict[str, Any], tag: str, exchange: str, key: str) -> str:
    return json.dumps(
        {
            "body": base64.b64encode(json.dumps(body).encode()).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers,
            "properties": {
                "correlation_id": tag,
                "delivery_tag": tag,
                "delivery_mode": 2,
                "delivery_info": {"exchange": exchange, "routing_key": key},
                "priority": 0,
                "body_encoding": "base64",
            },
        }
    )


def canary(
    canary_id: str, queue: str, reply_exchange: str, now: float, key: str = REPLY_KEY
) -> str:
    """A task that every app has, whose callback the pool sends to a list that we alone read."""
    options = {
        "task_id": canary_id,
        "exchange": reply_exchange,
        "exchange_type": "direct",
        "routing_key": key,
        "priority": 0,
        "ignore_result": True,
        "declare": [],  # Or Celery would create the app's default queue, used or not.
    }
    callback = {"task": "headway.reply", "args": [], "kwargs": {}, "options": options}
    headers = _headers("celery.accumulate", canary_id, now, now + LIFETIME_S)
    return envelope([[], {}, {"callbacks": [callback]}], headers, canary_id, "", queue)


def drill(job: DrillJob, queue: str, now: float) -> str:
    headers = _headers("headway.drill", job.id, now, job.expires_at) | {"headway_first_at": now}
    return envelope([[job.order, queue, job.back_off], {}, {}], headers, job.id, "", queue)


def _headers(task: str, task_id: str, now: float, expires_at: float) -> dict[str, Any]:
    return {
        "lang": "py",
        "task": task,
        "id": task_id,
        "root_id": task_id,
        "retries": 0,
        "expires": datetime.fromtimestamp(expires_at, UTC).isoformat(),
        "ignore_result": True,
        "argsrepr": "()",
        "kwargsrepr": "{}",
        "origin": "headway",
        "headway_enqueued_at": now,
    }


def roll_call(canary_id: str, reply_exchange: str, now: float) -> str:
    """Asks every worker whether it holds the canary, as `celery inspect query_task` does."""
    command = {
        "method": "query_task",
        "arguments": {"ids": [canary_id]},
        "ticket": canary_id,
        "reply_to": {"exchange": reply_exchange, "routing_key": REPLY_KEY},
    }
    return envelope(command, {"clock": 0}, f"{canary_id}-{now}", "celery.pidbox", "")


class _Headers(Struct):
    ticket: str | None = None
    headway_enqueued_at: float | None = None
    headway_progress: Progress | None = None


class _Properties(Struct):
    correlation_id: str | None = None


class Reply(Struct):
    """The canary itself, its callback, the SDK's progress, or an answer to a roll call."""

    properties: _Properties
    headers: _Headers
    body: bytes
