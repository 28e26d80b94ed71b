"""Moves a poison task to its queue's dead list, from the worker's main process."""

import functools
import time
from typing import Any

from kombu.utils.json import dumps

from headway.sdk import quarantine, runs, wire
from headway.sdk.celery import routing
from headway.sdk.guard import harmless, log
from headway.sdk.reporter import reporter
from headway.sdk.wire import Json

DEAD = "headway.dead."
MARK = "headway_quarantine"
RELEASED = "headway_released"


@functools.cache
def watch() -> None:
    """Wrap the last question that a worker asks before it hands a task to its pool."""
    from celery.worker.request import Request

    original = Request.revoked

    @functools.wraps(original)
    def revoked(request: Any) -> bool:
        return bool(original(request) or _moved(request))

    Request.revoked = revoked


@harmless
def _moved(request: Any) -> bool:
    from celery.worker.state import task_ready

    if not (order := quarantine.order_for("celery", request.id)):
        return False
    delivery, retries = request.delivery_info or {}, request.request_dict.get("retries")
    # An order may outlast a quick release. The task is then on its first attempt again.
    if not (retries or delivery.get("redelivered")):
        return False
    if routing.origin(request.app, delivery) != order["queue"] or not _store(request, order):
        return False
    task_ready(request)
    request.acknowledge()
    log.warning("Task %s[%s] is quarantined; see `headway dead list`", request.name, request.id)
    own, error = reporter("celery"), quarantine.Quarantined.__name__
    attempts = order.get("attempts") or 1
    failure = runs.failure(order["id"], error, attempts, wire.name(request.name), final=True)
    own.record("fail", None, order["queue"], failure)
    own.report_soon()
    return True


def _store(request: Any, order: Json) -> bool:
    """In one transaction with leaving `unacked`: it is never in neither place, nor in both."""
    message, key = request.message, DEAD + order["queue"]
    mark = {"at": time.time(), "attempts": order.get("attempts", 0), "reason": order["reason"]}
    headers = {**message._raw["headers"], "id": request.id, "task": request.type, MARK: mark}
    channel, tag = message.channel, message.delivery_tag
    try:
        with channel.conn_or_acquire() as client:
            client.llen(key)  # A key of another type would fail the push alone.
            kept = dumps({**message._raw, "headers": headers})  # type: ignore[no-untyped-call]
            transaction = client.pipeline().lpush(key, kept)
            transaction.zrem(channel.unacked_index_key, tag).hdel(channel.unacked_key, tag)
            transaction.execute()
    except Exception as error:
        log.warning("Task %s cannot be quarantined, and runs as usual: %s", request.id, error)
        return False
    return True
