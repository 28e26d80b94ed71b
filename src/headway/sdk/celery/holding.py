"""How long a worker holds each task unacknowledged, against how long its broker waits."""

import functools
import time
import weakref
from collections.abc import Iterator
from typing import Any

from headway.sdk import timeouts, wire
from headway.sdk.celery import routing
from headway.sdk.guard import harmless
from headway.sdk.timeouts import Hold, Timeout
from headway.sdk.wire import Json

_TAKEN_AT = "headway_taken_at"
"""In a request's `delivery_info` on the way to its pool, and gone before the task sees it."""
_VISIBILITY_S = {"redis": 3600.0, "rediss": 3600.0, "sentinel": 3600.0, "sqs": 1800.0}
_VISIBILITY_S |= {"socket": 3600.0}  # As in redis+socket://
_RABBITMQ = ("amqp", "amqps", "pyamqp", "librabbitmq")
_REMEMBERED = 1000

_countdowns: dict[int, weakref.ref[Any]] = {}
"""The requests that will be due only after their timeout."""
_overholding = timeouts.Overholding()


@harmless
def received(sender: Any, request: Any, **_: Any) -> None:
    request._headway_taken_at = request.delivery_info[_TAKEN_AT] = time.monotonic()
    routing.note_consumer(sender, request.message, request.delivery_info)
    if request.eta and len(_countdowns) < _REMEMBERED:
        hold = _hold(request)
        if hold and hold.due_in_s > hold.timeout.seconds:
            _countdowns[id(request)] = weakref.ref(request)


def danger_at(app: Any, queue: str | None, delivery: dict[str, Any]) -> float | None:
    """From when, on the steady clock, the broker may make a copy of a task that is starting."""
    taken_at, timeout = delivery.pop(_TAKEN_AT, None), _timeout(app, queue)
    return taken_at + timeout.seconds if taken_at and timeout else None


@harmless
def overheld() -> list[Json]:
    return _overholding.worst(filter(None, map(_hold, _unacknowledged())))


def _unacknowledged() -> Iterator[Any]:
    from celery.worker import state

    for key, reference in _countdowns.copy().items():
        request = reference()
        if request is None or request.acknowledged or _is_cut_off(request):
            _countdowns.pop(key, None)
        else:
            yield request
    for request in state.requests.copy().values():
        if not (request.acknowledged or _is_cut_off(request)):
            yield request


def _is_cut_off(request: Any) -> bool:
    """Its connection is gone, so that the time for which it is held says nothing of the broker."""
    channel = request.message.channel
    return bool(getattr(channel, "closed", False) or not getattr(channel, "is_open", True))


def _hold(request: Any) -> Hold | None:
    taken_at = getattr(request, "_headway_taken_at", None)
    queue = routing.origin(request.app, request.delivery_info)
    if not (taken_at and queue and (timeout := _timeout(request.app, queue))):
        return None
    due_in_s = max(0.0, request.eta.timestamp() - time.time()) if request.eta else 0.0
    held_s = time.monotonic() - taken_at
    return Hold(wire.name(queue), timeout, request.type, request.id, held_s, due_in_s)


@functools.lru_cache(wire.MAX_QUEUES)
def _timeout(app: Any, queue: str | None) -> Timeout | None:
    url = app.conf.broker_read_url or "amqp://"
    url = url if isinstance(url, str) else url[0]
    transport = app.conf.broker_transport or url.partition("://")[0].rpartition("+")[2]
    options = app.conf.broker_transport_options or {}
    if transport in _RABBITMQ:
        return timeouts.of_rabbitmq(getattr(app.amqp.queues.get(queue), "queue_arguments", None))
    if transport not in _VISIBILITY_S or not options.get("ack_emulation", True):
        return None
    if transport == "sqs" and options.get("predefined_queues"):
        return None  # Each has the timeout that it was made with.
    seconds = options.get("visibility_timeout") or _VISIBILITY_S[transport]
    return Timeout("visibility", float(seconds))
