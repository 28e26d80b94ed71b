"""The messages that a worker discards without running their task to an end."""

import functools
from typing import Any

from celery.exceptions import InvalidTaskError

from headway.sdk import wire
from headway.sdk.canary import is_canary
from headway.sdk.celery import routing
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter


@harmless
def unknown(sender: Any, message: Any, name: str, id: str, **_: Any) -> None:
    _drop("unknown_task", _origin(sender, message), name, id)


@harmless
def unreadable(sender: Any, message: Any, **_: Any) -> None:
    headers = message.headers if isinstance(message.headers, dict) else {}
    _drop("unreadable", _origin(sender, message), headers.get("task"), headers.get("id"))


@harmless
def revoked(sender: Any, request: Any, expired: bool, **_: Any) -> None:
    queue = routing.origin(sender.app, request.delivery_info or {})
    _drop("expired" if expired else "revoked", queue, sender.name, request.id)


@harmless
def unstartable(sender: Any, task_id: str, request: Any, exception: Any, **_: Any) -> None:
    """Any other internal error strikes a task that has started, and is its failure."""
    if isinstance(exception, InvalidTaskError) and not request.get("is_eager"):
        queue = routing.origin(sender.app, request.get("delivery_info") or {})
        _drop("unreadable", queue, sender.name, task_id)


@functools.cache
def watch() -> None:
    """Wrap the two methods that discard a message and send no signal."""
    from celery.worker.consumer import Consumer
    from celery.worker.request import Request

    on_decode_error, reject = Consumer.on_decode_error, Request.reject

    @functools.wraps(on_decode_error)
    def undecodable(consumer: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        unreadable(consumer, message)
        return on_decode_error(consumer, message, *args, **kwargs)

    @functools.wraps(reject)
    def rejecting(request: Any, requeue: bool = False, *args: Any, **kwargs: Any) -> Any:
        if not requeue:
            _rejected(request)
        return reject(request, requeue, *args, **kwargs)

    Consumer.on_decode_error, Request.reject = undecodable, rejecting


@harmless
def _rejected(request: Any) -> None:
    """One that has started is a failure. Before that, Celery rejects an ETA that is no date."""
    if not (request.time_start or request.acknowledged):
        queue = routing.origin(request.app, request.delivery_info)
        _drop("rejected", queue, request.type, request.id)


def _origin(consumer: Any, message: Any) -> str | None:
    delivery = dict(message.delivery_info or {})
    routing.note_consumer(consumer, message, delivery)
    return routing.origin(consumer.app, delivery)


def _drop(reason: str, queue: str | None, task: object, task_id: object) -> None:
    if queue is not None and not is_canary(task_id) and task != "headway.drill":
        names = (None if each is None else wire.name(each) for each in (task, task_id))
        reporter("celery").record("drop", wire.name(queue), reason, *names)
