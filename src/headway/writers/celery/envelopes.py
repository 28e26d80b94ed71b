"""Messages as kombu stores them in Redis. One that lacks a field can bring a worker down."""

import base64
import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pickle import dumps
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from headway.model.drills import DrillJob
from headway.model.reports import Progress
from headway.writers.base import LIFETIME_S

REPLY_KEY = "reply"


class Serializer(NamedTuple):
    content_type: str
    encoding: str
    encode: Callable[[object], bytes]


def _json(body: object) -> bytes:
    return json.dumps(body).encode()


SERIALIZERS = {
    "json": Serializer("application/json", "utf-8", _json),
    "pickle": Serializer("application/x-python-serialize", "binary", partial(dumps, protocol=2)),
    "msgpack": Serializer("application/x-msgpack", "binary", msgpack.encode),
    "yaml": Serializer("application/x-yaml", "utf-8", _json),  # JSON is YAML too.
}
"""Those that a worker's `accept_content` may list. Headway writes pickles, and never loads one."""


def envelope(
    body: object,
    headers: dict[str, Any],
    tag: str,
    exchange: str,
    key: str,
    serializer: str = "json",
) -> str:
    content_type, encoding, encode = SERIALIZERS[serializer]
    return json.dumps(
        {
            "body": base64.b64encode(encode(body)).decode(),
            "content-encoding": encoding,
            "content-type": content_type,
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
    canary_id: str,
    queue: str,
    reply_exchange: str,
    now: float,
    key: str = REPLY_KEY,
    serializer: str = "json",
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
    return envelope([[], {}, {"callbacks": [callback]}], headers, canary_id, "", queue, serializer)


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


def roll_call(canary_id: str, reply_exchange: str, now: float, serializer: str) -> str:
    """Asks every worker whether it holds the canary, as `celery inspect query_task` does.

    An answer carries the ticket, and so says which serializer the worker has accepted.
    """
    command = {
        "method": "query_task",
        "arguments": {"ids": [canary_id]},
        "ticket": f"{canary_id} {serializer}",
        "reply_to": {"exchange": reply_exchange, "routing_key": REPLY_KEY},
    }
    return envelope(
        command, {"clock": 0}, f"{canary_id}-{now}-{serializer}", "celery.pidbox", "", serializer
    )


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
