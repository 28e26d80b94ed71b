"""A worker's main process: what it serves and holds, and the tasks that its children lose."""

import functools
import os
import time
from collections.abc import Iterator
from typing import Any

import celery
from billiard.process import current_process
from celery import signals
from celery.exceptions import TimeLimitExceeded, WorkerLostError

from headway.sdk import frameworks, runs, stacks, wire
from headway.sdk.canary import is_canary
from headway.sdk.celery import drops, holding, quarantine, routing
from headway.sdk.celery.publishing import LOSSES
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter
from headway.sdk.schedulers import marks
from headway.sdk.wire import Json

_MAIN = "headway_main"
"""In the settings that billiard hands to each child, forked or spawned. No task sees them."""
_REMEMBERED = 1000
_POOLS = ("eventlet", "gevent", "prefork", "solo", "thread")
_BROKER_CALLS = ("redis.connection", "amqp.transport", "kombu.utils.functional")

_losses: dict[str, int] = {}
_given_up: str | None = None


@harmless
def starting(sender: Any, **_: Any) -> None:
    own = reporter("celery")
    own.name_worker(sender.hostname)
    current_process()._config[_MAIN] = own.pid, own.process, own.worker
    _watch_losses()
    drops.watch()
    quarantine.watch()


@harmless
def ready(sender: Any, **_: Any) -> None:
    from celery.worker.state import revoked

    own = reporter("celery")
    own.cannot_follow(
        frameworks.unknown_release("Celery", celery.__version__) or _unknown_pool(sender.pool)
    )
    own.ready(functools.partial(_status, sender, stacks.LiveStack()), revoked.__contains__)


def _unknown_pool(pool: Any) -> str | None:
    """A subclass of a known pool is known too, unless it runs tasks in a way of its own."""
    for cls in type(pool).__mro__:
        if cls.__module__.removeprefix("celery.concurrency.") in _POOLS:
            return None
        if "on_apply" in vars(cls):
            break
    return f"it does not know the pool {type(pool).__module__}:{type(pool).__name__}"


@harmless
def child_starting(**_: Any) -> None:
    if _MAIN not in current_process()._config:
        return
    pid, process, name = current_process()._config[_MAIN]
    if pid != os.getpid():  # The solo pool sends this signal in the main process.
        own = reporter("celery", parent=process)
        own.name_worker(name)
        own.start()


@harmless
def stopped(**_: Any) -> None:
    reporter("celery").end()


@harmless
def _status(consumer: Any, loop: stacks.LiveStack) -> Json:
    status = _load(consumer, loop) or {}  # Even without it, the queues must hear of this worker.
    status["overheld"] = holding.overheld() or []
    if listener := consumer.task_consumer:  # There is none while it reconnects.
        names = [wire.name(queue.name) for queue in routing.lasting(listener.queues)]
        status["serves"] = names[: wire.MAX_QUEUES]
    return status


@harmless
def _load(consumer: Any, loop: stacks.LiveStack) -> Json:
    autoscaler = getattr(consumer.controller, "autoscaler", None)
    slots = autoscaler.max_concurrency if autoscaler else consumer.pool.num_processes
    buckets = consumer.task_buckets.copy().items()
    throttled = [wire.name(task) for task, bucket in buckets if bucket and bucket.contents]
    return {
        "slots": slots,
        "holds": _holds(consumer),
        "throttled": throttled[: wire.MAX_NAMES],
        "excused": bool(throttled) or _waits_for_broker(loop),
    }


def _waits_for_broker(loop: stacks.LiveStack) -> bool:
    return any(stacks.module_of(frame) in _BROKER_CALLS for frame, _ in loop.frames())


def _holds(consumer: Any) -> list[str] | None:
    from celery.worker import state

    ids: set[str] = set()
    try:
        limited = (pair[0] for b in consumer.task_buckets.values() if b for pair in b.contents)
        for group in (_due(consumer), limited, state.reserved_requests, state.active_requests):
            for request in group:
                ids.add(wire.name(request.id))
                if len(ids) > wire.MAX_HOLDS:
                    return None
    except (RuntimeError, IndexError):  # The main thread changed one of them meanwhile.
        return None
    return sorted(each for each in ids if not is_canary(each))


def _due(consumer: Any) -> Iterator[Any]:
    """Tasks past their ETA that a busy main process has not yet taken off its timer."""
    for entry in _due_entries(consumer.timer.schedule._queue, time.monotonic()):
        yield from (arg for arg in entry.args[:1] if hasattr(arg, "request_dict"))


def _due_entries(timers: Any, now: float) -> Iterator[Any]:
    if isinstance(timers, set):  # Of greenlets, which get `eta` just after they are added.
        yield from (each.entry for each in list(timers) if getattr(each, "eta", now) < now)
        return
    places = [0]  # It is a heap.
    for place in places:
        if place < len(timers) and timers[place][0] <= now:
            places += (2 * place + 1, 2 * place + 2)
            yield timers[place][2]


@functools.cache
def _watch_losses() -> None:
    """Wrap the method that hears of a lost child, since no signal tells of one that is requeued."""
    from celery.worker.request import Request

    original = Request.on_failure

    @functools.wraps(original)
    def on_failure(request: Any, exc_info: Any, *args: Any, **kwargs: Any) -> Any:
        given_up(None)
        try:
            return original(request, exc_info, *args, **kwargs)
        finally:
            # `return_ok` marks an exception that the child caught and has reported itself.
            _lost(request, exc_info, kwargs.get("return_ok", False))

    Request.on_failure = on_failure


def given_up(task_id: str | None) -> None:
    """Celery signals a lost task's failure only if it does not send the task round again."""
    global _given_up
    _given_up = task_id


@harmless
def _lost(request: Any, exc_info: Any, reported: bool) -> None:
    error = exc_info.exception
    error = getattr(error, "exc", error)
    if isinstance(error, SystemExit) and not (
        request._already_revoked or request._already_cancelled
    ):
        error = WorkerLostError()
    elif reported or not isinstance(error, WorkerLostError | TimeLimitExceeded):
        return
    queue = routing.origin(request.app, request.delivery_info or {})
    if queue is None or is_canary(request.id) or getattr(request, "_headway_lost", False):
        return
    request._headway_lost = True
    own, job_id, final = reporter("celery"), wire.name(request.id), _given_up == request.id
    losses = _losses.pop(request.id, 0) + 1
    attempt = min(int(request.request_dict.get("retries") or 0) + losses, wire.MAX_COUNT)
    failure = runs.failure(job_id, type(error).__name__, attempt, wire.name(request.name), final)
    queue, seen = wire.name(queue), own.seen_in_child(job_id)
    if isinstance(error, TimeLimitExceeded) and (dependency := seen.get("dependency")):
        failure["dependency"] = dependency
        own.record("call", queue, dependency, False)
    own.record("fail", None, queue, failure, seen)
    marks.tell_loss(own, request.request_dict.get(marks.MARK), queue, failure)
    if not final:
        remember(request.id, losses)


def cancelled(task: Any, request: Any) -> None:
    """A cold shutdown ends the running tasks. One that was acknowledged early never comes back."""
    queue = routing.origin(task.app, request.delivery_info or {})
    if queue is None or task.acks_late or is_canary(request.id):
        return
    own, job_id = reporter("celery"), wire.name(request.id)
    attempt = min(int(request.retries or 0) + 1, wire.MAX_COUNT)
    failure = runs.failure(job_id, "WorkerShutdown", attempt, wire.name(task.name), final=True)
    own.record("fail", None, wire.name(queue), failure, own.seen_in_child(job_id))
    marks.tell_loss(own, request.get(marks.MARK), queue, failure)


def remember(task_id: str, losses: int) -> None:
    """A redelivered message looks the same whether it was started or only prefetched."""
    _losses[task_id] = losses
    if len(_losses) > _REMEMBERED:
        del _losses[next(iter(_losses))]
    signals.task_received.connect(_tell_child, weak=False)


@harmless
def _tell_child(request: Any, **_: Any) -> None:
    if request.id in _losses:
        if request.delivery_info.get("redelivered"):
            request.request_dict[LOSSES] = _losses[request.id]
        else:
            del _losses[request.id]  # It came back as a retry, which Celery counts.
