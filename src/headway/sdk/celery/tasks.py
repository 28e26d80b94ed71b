"""Follows each task in the process that runs it."""

import sys
import time
from typing import Any
from weakref import WeakKeyDictionary

from celery.exceptions import MaxRetriesExceededError, Reject, WorkerShutdown, WorkerTerminate

from headway.sdk import runs, services
from headway.sdk.blocks import seconds_since
from headway.sdk.canary import is_canary
from headway.sdk.celery import holding, own_tasks, routing, worker
from headway.sdk.celery.publishing import ENQUEUED_AT, LOSSES
from headway.sdk.celery.quarantine import RELEASED
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter
from headway.sdk.schedulers import marks

_runs: WeakKeyDictionary[Any, runs.JobRun] = WeakKeyDictionary()
"""By request. Not on it, as a task may print or copy its request."""


@harmless
def started(task: Any, **_: Any) -> None:
    request = task.request
    if is_canary(request.id):
        own_tasks.deepen_canary(task)
        return
    if request.is_eager:
        return
    own, delivery = reporter("celery"), request.delivery_info or {}
    queue = routing.origin(task.app, delivery)
    danger_at = holding.danger_at(task.app, queue, delivery)
    if queue is None:
        if delivery and not routing.is_broadcast(task.app, delivery.get("exchange")):
            own.cannot_follow("it cannot tell from which of its queues some tasks come")
        return
    if not own.worker:  # The app was instrumented after its worker had started.
        own.name_worker(request.hostname)
    losses = getattr(request, LOSSES, 0)
    attempt = (request.retries or 0) + losses + 1
    wait = None if losses else _wait(request)
    run = _runs[request] = runs.JobRun(own, queue, request.id, attempt, task.name, wait)
    # Any other task has been acknowledged in time.
    if danger_at and (task.acks_late or danger_at <= time.monotonic()):
        run.danger_at = danger_at
    marks.follow(run, _header(request, marks.MARK), wait)


# Celery wipes a traceback's variables before `ended`, so failures are taken from these two.


@harmless
def retried(sender: Any, request: Any, reason: Any = None, **_: Any) -> None:
    if reason is None:
        worker.cancelled(sender, request)
    elif run := _runs.get(request):
        cause = reason.exc if isinstance(reason.exc, BaseException) else reason.__context__
        run.fail(cause or reason, final=False, retry=True, throws=sender.throws)


@harmless
def failed(sender: Any, task_id: str, exception: BaseException, **_: Any) -> None:
    if run := _runs.get(sender.request):
        error = sys.exception() or exception  # The signal's may be a copy made for pickling.
        retry = isinstance(error, MaxRetriesExceededError)
        run.fail(error, final=True, retry=retry, throws=sender.throws)
    else:
        worker.given_up(task_id)


@harmless
def ended(task: Any, state: str | None, retval: Any, **_: Any) -> None:
    request = task.request
    run = _runs.pop(request, None)
    if run is None or not run.active:
        return
    if state in ("SUCCESS", "IGNORED"):
        redelivered = bool(request.delivery_info.get("redelivered"))
        # A task that is replaced is ignored, and hands its id on to another.
        repeatable = state == "SUCCESS" and (redelivered or run.is_overheld())
        run.succeed(redelivered or bool(_header(request, RELEASED)), repeatable)
    elif isinstance(retval, Reject):
        cause = retval.reason if isinstance(retval.reason, BaseException) else retval
        run.fail(cause, final=not (retval.requeue and task.acks_late), retry=True)
    elif isinstance(error := sys.exception(), Exception):  # In Celery itself, or its backend.
        run.fail(error, final=True)
    elif error is None or run.reporter.parent:
        run.interrupt()  # The main process hears of it, and reports the failure.
    else:
        _struck(task, run, error)


def _struck(task: Any, run: runs.JobRun, error: BaseException) -> None:
    """In a pool without children, no other process will hear of what ended this task."""
    kinds, request = services.kinds(error), task.request
    stopped = isinstance(error, WorkerShutdown | WorkerTerminate | KeyboardInterrupt)
    if stopped or "greenlet.GreenletExit" in kinds:
        run.interrupt()
    elif "gevent.Timeout" in kinds:  # That is how this pool enforces a hard time limit.
        acknowledged = getattr(task, "acks_on_timeout", task.acks_on_failure_or_timeout)
        final = bool(acknowledged or not task.acks_late)
        run.fail(error, final=final, kind="TimeLimitExceeded")
        if not final:
            worker.remember(request.id, getattr(request, LOSSES, 0) + 1)
    else:
        run.fail(error, final=True)


def _header(request: Any, name: str) -> object:
    return getattr(request, name, None) or (request.headers or {}).get(name)


def _wait(request: Any) -> float | None:
    wait = seconds_since(_header(request, ENQUEUED_AT))
    if wait is not None and (since_due := seconds_since(request.eta)) is not None:
        return min(wait, since_due)
    return wait
