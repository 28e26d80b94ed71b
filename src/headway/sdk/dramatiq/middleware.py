"""Stamps the messages that a process enqueues, and follows those that it runs."""

import functools
import os
import socket
import time
import weakref
from collections.abc import Iterator
from typing import Any

import dramatiq
from dramatiq.common import q_name
from dramatiq.errors import RateLimitExceeded, Retry
from dramatiq.middleware import Middleware, Shutdown

from headway.sdk import frameworks, runs, timeouts, wire
from headway.sdk.blocks import seconds_since
from headway.sdk.canary import is_canary
from headway.sdk.dramatiq import actors, drops
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter
from headway.sdk.wire import Json

READY_AT = "headway_ready_at"
FIRST_AT = "headway_first_at"
_DUE_AT = "headway_due_at"
"""Only in a worker's memory: it marks a delayed message, which loses `eta` when promoted."""
_RUN = "_headway_run"
_REMEMBERED = 1000


class Headway(Middleware):
    def __init__(self) -> None:
        self._running: dict[int, str] = {}
        self._timeout: timeouts.Timeout | None = None
        """Only RabbitMQ has one. On Redis, a worker keeps its messages while it has a heartbeat."""
        self._held: dict[int, tuple[float, weakref.ref[Any]]] = {}
        """On RabbitMQ, the delayed and running messages, and since when they have been either."""
        self._overholding = timeouts.Overholding()

    @harmless
    def before_delay_message(self, broker: Any, message: Any) -> None:
        message.options[_DUE_AT] = message.options["eta"] / 1000
        # One that will be due well in time is not worth a look every second.
        if self._timeout and _due_in(message) > self._timeout.seconds:
            self._hold(message)

    @harmless
    def before_enqueue(self, broker: Any, message: Any, delay: int | None) -> None:
        options = message.options
        due_at = options.pop(_DUE_AT, None)
        options[READY_AT] = due_at or time.time() + (delay or 0) / 1000
        if not options.get("retries"):
            options[FIRST_AT] = options[READY_AT]
            if due_at is None:
                reporter("dramatiq").record("count", _queue(message), "enqueued")

    @harmless
    def before_worker_boot(self, broker: Any, worker: Any) -> None:
        actors.declare(broker)
        drops.watch()
        if any(cls.__name__ == "RabbitmqBroker" for cls in type(broker).__mro__):
            self._timeout = timeouts.of_rabbitmq()
        # One command starts several processes, and each is a worker.
        host = os.environ.get("HEADWAY_WORKER") or socket.gethostname()
        reporter("dramatiq").name_worker(f"{host}:{os.getpid()}")

    @harmless
    def after_worker_boot(self, broker: Any, worker: Any) -> None:
        own = reporter("dramatiq")
        own.cannot_follow(frameworks.unknown_release("Dramatiq", dramatiq.__version__))
        own.ready(functools.partial(self._status, worker))

    @harmless
    def after_worker_shutdown(self, broker: Any, worker: Any) -> None:
        reporter("dramatiq").end()

    @harmless
    def before_process_message(self, broker: Any, message: Any) -> None:
        if is_canary(message.message_id):
            return
        attempt, wait = _attempt(message), seconds_since(message.options.get(READY_AT))
        own, queue = reporter("dramatiq"), _queue(message)
        run = runs.JobRun(own, queue, message.message_id, attempt, message.actor_name, wait)
        vars(message)[_RUN] = run, attempt
        self._running[id(message)] = run.id
        if self._timeout:
            self._hold(message)
        if lapse := getattr(broker, "heartbeat_timeout", None):
            # Redis marks no copy, but neither it nor its original can end sooner than this.
            waited = seconds_since(message.message_timestamp / 1000) if wait is None else wait
            run.danger_at = time.monotonic() + lapse / 1000 - (waited or 0)
        elif self._timeout:
            run.danger_at = time.monotonic() + self._timeout.seconds - (wait or 0)

    @harmless
    def after_process_message(
        self, broker: Any, message: Any, *, result: Any = None, exception: Any = None
    ) -> None:
        if _RUN not in vars(message):
            return
        run, attempt = vars(message)[_RUN]
        if exception is None and not message.failed:
            redelivered = getattr(message, "redelivered", False)
            run.succeed(redelivered, redelivered or run.is_overheld())
        elif exception is None:
            run.drop("rejected")  # A middleware has failed it.
        # Without the Retries middleware a failed message is simply acknowledged.
        elif message.failed or _attempt(message) == attempt:
            actor = broker.actors.get(message.actor_name)
            throws = actor and actor.options.get("throws")
            run.fail(exception, final=True, retry=isinstance(exception, Retry), throws=throws)
        elif isinstance(exception, RateLimitExceeded | Shutdown):
            run.interrupt()  # It was put off, and nothing is wrong with it.
        elif isinstance(exception, Retry):
            run.fail(exception.__context__ or exception, final=False, retry=True)
        else:
            run.fail(exception, final=False)

    @harmless
    def after_skip_message(self, broker: Any, message: Any) -> None:
        if _RUN in vars(message):
            run, _ = vars(message)[_RUN]
            run.drop(drops.reason_for_skip(broker, message))

    @harmless
    def after_ack(self, broker: Any, message: Any) -> None:
        self._held.pop(id(message), None)
        self._running.pop(id(message), None)

    @harmless
    def before_nack(self, broker: Any, message: Any) -> None:
        self._running.pop(id(message), None)
        self._held.pop(id(message), None)
        # A message for an actor that this worker lacks is set aside without being started.
        if _RUN not in vars(message) and not is_canary(message.message_id):
            job_id, actor = wire.name(message.message_id), wire.name(message.actor_name)
            reporter("dramatiq").record("drop", _queue(message), "unknown_task", actor, job_id)

    def _hold(self, message: Any) -> None:
        if len(self._held) < _REMEMBERED:
            self._held[id(message)] = time.monotonic(), weakref.ref(message)

    def _holds(self, timeout: timeouts.Timeout) -> Iterator[timeouts.Hold]:
        for key, (since, reference) in self._held.copy().items():
            if (message := reference()) is None:  # The worker has lost its connection.
                self._held.pop(key, None)
                continue
            job, held_s = (message.actor_name, message.message_id), time.monotonic() - since
            yield timeouts.Hold(_queue(message), timeout, *job, held_s, _due_in(message))

    @harmless
    def _status(self, worker: Any) -> Json:
        serves = sorted({wire.name(q_name(name)) for name in list(worker.consumers)})
        return {"serves": serves[: wire.MAX_QUEUES], **(self._load(worker) or {})}

    @harmless
    def _load(self, worker: Any) -> Json:
        items = list(worker.work_queue.queue)  # Pairs, before Dramatiq 2.
        messages = (item[1] if isinstance(item, tuple) else item.message for item in items)
        holds = {wire.name(each.message_id) for each in messages if not is_canary(each.message_id)}
        holds.update(list(self._running.values()))
        overheld = self._overholding.worst(self._holds(self._timeout)) if self._timeout else []
        return {
            "overheld": overheld,
            "slots": worker.worker_threads,
            "holds": sorted(holds) if len(holds) <= wire.MAX_HOLDS else None,
            "excused": any(thread.paused for thread in worker.workers),
        }


def _queue(message: Any) -> str:
    return wire.name(q_name(message.queue_name))


def _due_in(message: Any) -> float:
    return max(0.0, float(message.options.get("eta") or 0) / 1000 - time.time())


def _attempt(message: Any) -> int:
    return min(int(message.options.get("retries") or 0) + 1, wire.MAX_COUNT)
