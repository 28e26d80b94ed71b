"""Stamps and counts the messages that a process publishes."""

import time
from typing import Any

from headway.sdk import wire
from headway.sdk.canary import is_canary
from headway.sdk.celery import routing
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter

ENQUEUED_AT = "headway_enqueued_at"
FIRST_AT = "headway_first_at"
LOSSES = "headway_losses"
"""How many pool children a task has taken with it. It goes from a worker to its child only."""


@harmless
def stamp(headers: dict[str, Any], body: Any, **_: Any) -> None:
    now = headers[ENQUEUED_AT] = time.time()
    # A task may hand its own headers on to another, whose story begins now.
    if not _is_retry(headers, body) or FIRST_AT not in headers:
        headers[FIRST_AT] = now
    headers.pop(LOSSES, None)


@harmless
def count(headers: dict[str, Any], body: Any, exchange: Any, routing_key: str, **_: Any) -> None:
    if not _is_retry(headers, body) and not is_canary(_fields(headers, body).get("id")):
        for queue in routing.destinations(exchange, routing_key):
            reporter("celery").record("count", wire.name(queue), "enqueued")


def _is_retry(headers: dict[str, Any], body: Any) -> bool:
    return bool(_fields(headers, body).get("retries"))


def _fields(headers: dict[str, Any], body: Any) -> dict[str, Any]:
    return body if isinstance(body, dict) else headers  # Protocol 1 has them in the body.
