"""In a worker, what becomes of the tasks that beat has sent."""

import time
from datetime import datetime
from typing import Any

from celery import signals

from headway.sdk import runs
from headway.sdk.celery import beat, routing
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter
from headway.sdk.schedulers import marks


def mark_of(request: Any) -> object:
    return getattr(request, marks.MARK, None) or (request.headers or {}).get(marks.MARK)


@harmless
def retrying(headers: dict[str, Any], **_: Any) -> None:
    """A task publishes its own retry, with the time for it."""
    if (run := runs.current()) and run.on_end and headers.get("id") == run.id:
        run.retry_delay_s = beat.until(headers.get("eta"))


def delay_of(retry: Any) -> float:
    """For how long a Retry puts its task off."""
    when = getattr(retry, "when", None)
    if isinstance(when, datetime):
        return when.timestamp() - time.time()
    return float(when) if isinstance(when, int | float) else 0.0


@harmless
def revoked(request: Any, expired: bool = False, **_: Any) -> None:
    """`request` is the context of a task that its worker has discarded or ended."""
    if mark := mark_of(request):
        app = next(iter(routing.apps))
        queue = routing.origin(app, request.delivery_info or {})
        end = {"event": "expired"} if expired else {"event": "skipped", "reason": "it was revoked"}
        attempt = (request.retries or 0) + 1
        marks.tell(reporter("celery"), mark, request.id, queue, attempt=attempt, **end)


@harmless
def unknown(id: str, message: Any, **_: Any) -> None:
    if mark := (message.headers or {}).get(marks.MARK):
        queue = routing.origin(next(iter(routing.apps)), message.delivery_info or {})
        reason = "the worker that took it does not know the task"
        marks.tell(reporter("celery"), mark, id, queue, event="dropped", reason=reason)


RECEIVERS: list[tuple[Any, Any]] = [
    (signals.beat_init, beat.starting),
    (signals.before_task_publish, beat.mark),
    (signals.before_task_publish, retrying),
    (signals.task_revoked, revoked),
    (signals.task_unknown, unknown),
]
