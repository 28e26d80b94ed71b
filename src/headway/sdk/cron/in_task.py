"""A `headway.cron` block inside a Celery task, where a retry is no failure and nor is a skip.

An exception that leaves the block may yet become a retry, by `autoretry_for` or in the task's own
handler. So a run that has failed is reported only once Celery has decided.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from headway.sdk import wire
from headway.sdk.cron.run import Skipped
from headway.sdk.guard import harmless
from headway.sdk.wire import Json

Report = Callable[[Json | None], None]
"""Ends a run that has failed. It is given the facts of the retry, if there is to be one."""

_undecided: WeakKeyDictionary[Any, list[Report]] = WeakKeyDictionary()
"""By request."""


def _request() -> Any:
    """That of the task which a worker is running here, if any."""
    state = sys.modules.get("celery._state")
    task = state and state.get_current_worker_task()
    return task.request if task and not task.request.is_eager else None


def entering() -> str | None:
    """Returns the task's id. A block that comes after a failed one shows that no retry follows."""
    if (request := _request()) is None:
        return None
    _decide(request, None)
    return wire.name(request.id)


def is_ignore(error: BaseException) -> bool:
    """With it a task ends on purpose, and without a result."""
    exceptions = sys.modules.get("celery.exceptions")
    is_ours = isinstance(error, Skipped)
    return bool(exceptions and isinstance(error, exceptions.Ignore) and not is_ours)


def put_off(error: BaseException, report: Report) -> bool:
    """Returns whether `report` will be called when the task ends."""
    if (request := _request()) is None or not isinstance(error, Exception):
        return False
    _connect()
    _undecided.setdefault(request, []).append(report)
    return True


def skipped(error: Skipped) -> Skipped:
    """In a task, a Skipped that nobody catches ends it quietly, and is not retried."""
    runs = sys.modules.get("headway.sdk.runs")  # A plain script has no need to import it.
    if runs and (run := runs.current()):
        run.skipped = wire.name(error)
    if _request() is None:
        return error
    _connect()
    return _skipped_task()(*error.args)


@functools.cache
def _skipped_task() -> type[Skipped]:
    from celery.exceptions import Ignore

    return type("Skipped", (Skipped, Ignore), {"__module__": Skipped.__module__})


@functools.cache
def _connect() -> None:
    from celery import signals

    signals.task_retry.connect(_retried, weak=False)
    signals.task_postrun.connect(_ended, weak=False)


@harmless
def _retried(sender: Any, request: Any, reason: Any, **_: Any) -> None:
    if request in _undecided:
        _decide(request, _retry(sender, reason))


@harmless
def _ended(task: Any, retval: Any, **_: Any) -> None:
    from celery.exceptions import Reject

    request = task.request
    is_requeued = isinstance(retval, Reject) and retval.requeue and task.acks_late
    _decide(request, _retry(task, retval) if is_requeued else None)
    if isinstance(retval, _skipped_task()) and not task.ignore_result:
        # Or whoever waits for its result would wait for ever.
        task.backend.mark_as_revoked(request.id, f"skipped: {retval}", request=request)


def _retry(task: Any, reason: Any) -> Json:
    from headway.sdk.celery import routing, scheduled

    queue = routing.origin(task.app, task.request.delivery_info or {})
    delay_s = min(max(0.0, scheduled.delay_of(reason)), 1e9)
    return {
        "job_id": wire.name(task.request.id),
        "queue": queue and wire.name(queue),
        "delay_s": delay_s,
    }


def _decide(request: Any, retry: Json | None) -> None:
    for report in _undecided.pop(request, ()):
        report(retry)
