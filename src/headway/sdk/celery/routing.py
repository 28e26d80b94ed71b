"""Finds the queue behind an exchange and a routing key, without asking the broker."""

import functools
import re
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from kombu.common import Broadcast

_QUEUE = "headway_queue"
_DELAYED = re.compile(r"celery_delayed_(\d+|delivery)$")
"""The exchanges through which a countdown passes where Celery uses quorum queues."""
_DELAY = re.compile(r"^(([01]\.){28})+")
"""What goes before the routing key there: the delay, in binary digits."""

apps: WeakSet[Any] = WeakSet()


def destinations(exchange: Any, key: str) -> list[str]:
    """The queues that a published message reaches."""
    exchange = getattr(exchange, "name", exchange)
    if not exchange:
        return [key]
    return _reached([queue for app in apps for queue in app.amqp.queues.values()], exchange, key)


def origin(app: Any, delivery: dict[str, Any]) -> str | None:
    """The queue that a worker took a message from; None for a broadcast, or if it is not known."""
    if _QUEUE in delivery:
        return str(delivery[_QUEUE])
    exchange, key = delivery.get("exchange"), delivery.get("routing_key") or ""
    if not exchange:
        return key or None
    queues = app.amqp.queues
    served = queues.consume_from.values()
    found = _reached(served, exchange, key) or _reached(queues.values(), exchange, key)
    # A binding made on the broker itself is not in the settings.
    found = found or _bound(served, exchange, None)
    if not found and not is_broadcast(app, exchange):
        names = [queue.name for queue in lasting(served)]
        found = names if len(names) == 1 else [name for name in names if name == key]
    return found[0] if found else None


def is_broadcast(app: Any, exchange: str | None) -> bool:
    """Also true of the exchanges that carry Celery's own commands and events."""
    if exchange and (exchange.endswith(".pidbox") or exchange == app.conf.event_exchange):
        return True
    queues = app.amqp.queues.values()
    return any(isinstance(each, Broadcast) and each.exchange.name == exchange for each in queues)


def note_consumer(consumer: Any, message: Any, delivery: dict[str, Any]) -> None:
    """Add the true queue to `delivery` if its route would mislead, as after a dead-lettering.

    RabbitMQ says which consumer a message is for. Redis does not.
    """
    if tag := (message.delivery_info or {}).get("consumer_tag"):
        route = delivery.get("exchange"), delivery.get("routing_key")
        if queue := _correction(consumer.app, consumer.task_consumer, tag, *route):
            delivery[_QUEUE] = queue


@functools.lru_cache(1000)
def _correction(app: Any, listener: Any, tag: str, exchange: str, key: str) -> str | None:
    queues = lasting(listener.queues) if listener else []
    name = next((q.name for q in queues if listener._active_tags.get(q.name) == tag), None)
    return None if name == origin(app, {"exchange": exchange, "routing_key": key}) else name


def lasting(queues: Iterable[Any]) -> list[Any]:
    """Without broadcast queues, which each worker makes up for itself."""
    return [queue for queue in queues if not isinstance(queue, Broadcast)]


def _reached(queues: Iterable[Any], exchange: str, key: str) -> list[str]:
    if not _DELAYED.search(exchange):
        return _bound(queues, exchange, key)
    # Celery binds every queue that is not on a direct exchange to the last of the delay exchanges.
    key = _DELAY.sub("", key)
    names = (
        queue.name
        for queue in lasting(queues)
        for binding in queue.bindings or [queue]
        if binding.exchange and binding.exchange.type != "direct"
        if _matches("topic", binding.routing_key or "", key)
    )
    return list(dict.fromkeys(names))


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
