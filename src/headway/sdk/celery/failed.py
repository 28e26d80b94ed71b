"""Notices the tasks that fail for good, in a worker's main process, for `keep_failed`.

Only there is the message as it came. It is taken after Celery has finished with the task, and a
thread stores it, so that neither the task's end nor the worker's loop waits for the broker.
"""

import functools
import time
from typing import Any

from billiard.einfo import ExceptionWithTraceback
from celery import signals
from celery.exceptions import Ignore, Reject, Retry

from headway.sdk import quarantine, wire
from headway.sdk.canary import is_canary
from headway.sdk.celery import routing
from headway.sdk.celery.failed_sender import FailedSender
from headway.sdk.celery.failed_stores import Failed
from headway.sdk.celery.publishing import LOSSES
from headway.sdk.guard import harmless

_sender = FailedSender()
_signalled: str | None = None
"""The last task whose failure was signalled in this process."""


@harmless
def starting(**_: Any) -> None:
    _watch()


@functools.cache
def _watch() -> None:
    from celery.worker.request import Request

    original_failure, original_timeout = Request.on_failure, Request.on_timeout

    @functools.wraps(original_failure)
    def on_failure(request: Any, exc_info: Any, *args: Any, **kwargs: Any) -> Any:
        _note_signal(None)
        try:
            return original_failure(request, exc_info, *args, **kwargs)
        finally:
            # `return_ok` marks an exception that the task raised itself.
            _failed(request, exc_info, kwargs.get("return_ok", False))

    @functools.wraps(original_timeout)
    def on_timeout(request: Any, soft: bool, *args: Any, **kwargs: Any) -> Any:
        try:
            return original_timeout(request, soft, *args, **kwargs)
        finally:
            if not soft:
                _timed_out(request)

    Request.on_failure, Request.on_timeout = on_failure, on_timeout
    signals.task_failure.connect(_note_signal, weak=False)
    signals.worker_ready.connect(_ready, weak=False)
    signals.worker_shutdown.connect(_stopped, weak=False)


def _note_signal(task_id: str | None, **_: Any) -> None:
    global _signalled
    _signalled = task_id


@harmless
def _ready(sender: Any, **_: Any) -> None:
    """Tasks may fail before the server has said whether to keep them."""
    _sender.wake()
    if not quarantine.has_heard("celery"):
        sender.timer.call_after(1.0, functools.partial(_ready, sender))


@harmless
def _stopped(**_: Any) -> None:
    _sender.finish()


@harmless
def _failed(request: Any, exc_info: Any, raised: bool) -> None:
    if issubclass(exc_info.type, Retry | Ignore):
        return
    error = exc_info.exception
    error = error.exc if isinstance(error, ExceptionWithTraceback) else error
    if isinstance(error, Reject):
        # A message that was acknowledged at the start cannot go back.
        if not (error.requeue and request.task.acks_late):
            _keep(request, type(error.reason if isinstance(error.reason, Exception) else error))
    elif raised:
        _keep(request, exc_info.type)
    # Celery signals a lost task's failure only if it does not send the task round again.
    elif _signalled == request.id:
        _keep(request, exc_info.type if isinstance(error, Exception) else "WorkerLostError")


@harmless
def _timed_out(request: Any) -> None:
    """The green pools tell of a hard time limit in no other way."""
    task = request.task
    if not task.acks_late or getattr(task, "acks_on_timeout", task.acks_on_failure_or_timeout):
        _keep(request, "TimeLimitExceeded")


def _is_among(error: type, throws: object) -> bool:
    return isinstance(throws, type | tuple) and issubclass(error, throws)


def _keep(request: Any, error: type | str) -> None:
    queue = routing.origin(request.app, request.delivery_info or {})
    if queue is None or quarantine.keeps_failed("celery", wire.name(queue)) is False:
        return
    if is_canary(request.id) or request.type == "headway.drill" or "_headway_kept" in vars(request):
        return
    request._headway_kept = True
    fields = request.request_dict
    attempts = int(fields.get("retries") or 0) + fields.get(LOSSES, 0) + 1
    facts = {
        "id": request.id,
        "task": request.type,
        "error": wire.name(error if isinstance(error, str) else error.__name__),
        "attempts": min(attempts, wire.MAX_COUNT),
        "at": time.time(),
        "expected": isinstance(error, type) and _is_among(error, request.task.throws),
    }
    _sender.add(Failed(request.app, queue, request.message, facts))
