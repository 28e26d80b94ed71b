"""Finds the queue behind an exchange and a routing key, from the app's settings alone."""

import re
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from kombu.common import Broadcast

apps: WeakSet[Any] = WeakSet()


def destinations(exchange: Any, key: str) -> list[str]:
    """The queues that a published message reaches."""
    exchange = getattr(exchange, "name", exchange)
    if not exchange:
        return [key]
    return _bound((queue for app in apps for queue in app.amqp.queues.values()), exchange, key)


def origin(app: Any, delivery: dict[str, Any]) -> str | None:
    """The queue that a worker took a message from; None for a broadcast."""
    exchange, key = delivery.get("exchange"), delivery.get("routing_key") or ""
    if not exchange:
        return key or None
    queues = app.amqp.queues
    found = _bound(queues.consume_from.values(), exchange, key)
    found = found or _bound(queues.values(), exchange, key)
    # A binding made on the broker itself is not in the settings.
    found = found or _bound(queues.consume_from.values(), exchange, None)
    return found[0] if found else None


def lasting(queues: Iterable[Any]) -> list[Any]:
    """Without broadcast queues, which each worker makes up for itself."""
    return [queue for queue in queues if not isinstance(queue, Broadcast)]


def _bound(queues: Iterable[Any], exchange: str, key: str | None) -> list[str]:
    names = (
        queue.name
        for queue in lasting(queues)
        for binding in queue.bindings or [queue]
        if binding.exchange and binding.exchange.name == exchange
        if key is None or _matches(binding.exchange.type, binding.routing_key or "", key)
    )
    return list(dict.fromkeys(names))


def _matches(kind: str, pattern: str, key: str) -> bool:
    if kind != "topic":
        return kind == "fanout" or pattern == key
    wildcards = {"*": r"\.[^.]*", "#": r"(\..*)?"}
    words = (wildcards.get(word) or re.escape(f".{word}") for word in pattern.split("."))
    return re.fullmatch("".join(words), f".{key}") is not None
