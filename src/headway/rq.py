"""An RQ worker that reports to Headway: `rq worker -w headway.rq.Worker`.

The signatures of RQ's methods differ between frameworks, so arguments pass through untouched.
"""

import functools
import json
import os
import time
from typing import Any

import rq
from rq.exceptions import DeserializationError
from rq.version import VERSION

from headway.sdk import canary, frameworks, quarantine, runs, wire
from headway.sdk.blocks import seconds_since
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter
from headway.sdk.schedulers import marks

__all__ = ["Worker"]

_REMEMBERED = 1000


class Worker(rq.Worker):
    _follower: "_Follower | None" = None

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        super().bootstrap(*args, **kwargs)
        self._follower = harmless(_Follower)(self)

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        # First, since RQ's own teardown can wait a minute for its subscriber thread.
        if self._follower:
            self._follower.main.end()
        super().teardown(*args, **kwargs)  # type: ignore[no-untyped-call]

    def dequeue_job_and_maintain_ttl(self, *args: Any, **kwargs: Any) -> Any:
        follower = self._follower
        if follower:
            follower.is_dequeuing = True
        try:
            return super().dequeue_job_and_maintain_ttl(*args, **kwargs)
        finally:
            if follower:
                follower.is_dequeuing, follower.popped = False, None

    def execute_job(self, job: Any, *args: Any, **kwargs: Any) -> Any:
        if self._follower:
            self._follower.taken(job)
        return super().execute_job(job, *args, **kwargs)

    def perform_job(self, job: Any, *args: Any, **kwargs: Any) -> Any:
        follower = self._follower
        run = follower.started(job) if follower else None
        passed = None
        try:
            passed = super().perform_job(job, *args, **kwargs)
            return passed
        finally:
            if follower and run:
                follower.ended(job, run, passed)

    def handle_exception(self, job: Any, *exc_info: Any) -> Any:
        if self._follower:
            self._follower.raised(exc_info[1])
        return super().handle_exception(job, *exc_info)

    def handle_job_failure(self, job: Any, *args: Any, **kwargs: Any) -> Any:
        if self._follower:
            self._follower.lost(job, stopped=self._stopped_job_id == job.id)
        return super().handle_job_failure(job, *args, **kwargs)


class _Follower:
    """Made in the worker's main process. Each work horse has a copy, from its fork."""

    def __init__(self, worker: Worker) -> None:
        self.main, self._worker = reporter("rq"), worker
        self._stopped: str | None = None
        self._attempt, self._last_try = 1, True
        self._run: runs.JobRun | None = None
        self._order: wire.Json | None = None
        self._totals: dict[tuple[str, object], int] = {}
        """For jobs with retries: the attempt plus the retries left, which stays the same."""
        self._is_copy = False
        self.is_dequeuing = False
        self.popped: tuple[Any, Any] | None = None
        """The queue's key and the id that RQ has popped, until it hands over the job."""
        for name in ("lpop", "lmove"):
            self._watch_pops(worker.queue_class, name)
        self.main.name_worker(worker.name)
        self.main.cannot_follow(frameworks.unknown_release("RQ", VERSION))
        self.main.ready(self._status, self._was_stopped)

    def _status(self) -> wire.Json:
        names = list(map(wire.name, self._worker.queue_names()))
        return {"serves": names[: wire.MAX_QUEUES], "slots": 1}

    def _was_stopped(self, job_id: str) -> bool:
        return job_id in (self._worker._stopped_job_id, self._stopped)

    def _watch_pops(self, queue_class: Any, name: str) -> None:
        """RQ drops an id whose job is gone without a word, and pops the next."""
        original = getattr(queue_class, name).__func__

        @functools.wraps(original)
        def pop(*args: Any, **kwargs: Any) -> Any:
            if not self.is_dequeuing:
                return original(*args, **kwargs)
            self._skipped()
            self.popped = original(*args, **kwargs)
            return self.popped

        setattr(queue_class, name, classmethod(pop))

    @harmless
    def _skipped(self) -> None:
        popped, self.popped = self.popped, None
        if popped:
            key, job_id = map(wire.name, popped)
            queue = key.removeprefix(self._worker.queue_class.redis_queue_namespace_prefix)
            # Deleting a job also takes it off its queue, so this one's `ttl` has run out.
            if not canary.is_canary(job_id):
                self.main.record("drop", queue, "expired", None, job_id)

    @harmless
    def taken(self, job: Any) -> None:
        """Work out the attempt. RQ counts down the retries left, and forgets where it began."""
        left, asked = job.retries_left, getattr(job, "number_of_retries", None) or 0
        # A job that repeats keeps the times of its last run, too.
        ran = (job.started_at or job.ended_at) and getattr(job, "repeats_left", None) is None
        # RQ retries a job that it takes for abandoned, though it may be running or have finished.
        is_open = job.started_at and not (job.ended_at and job.ended_at >= job.started_at)
        self._is_copy = bool(ran and left is not None and (is_open or job._status == "finished"))
        if job.id == self._stopped:
            self._stopped = None
        # One that has not run has been released since the order was given.
        self._order = quarantine.order_for("rq", job.id) if ran else None
        key = job.id, job.created_at  # A release renews that time.
        total = self._totals.pop(key, 0)
        self._attempt, self._last_try = asked + 1, not left
        if left is not None and ran:
            self._attempt = max(2, asked + 1, total - left)
        if left:
            self._totals[key] = self._attempt + left
            if len(self._totals) > _REMEMBERED:
                del self._totals[next(iter(self._totals))]

    @harmless
    def started(self, job: Any) -> runs.JobRun | None:
        if canary.is_canary(job.id):
            job._execute = functools.partial(_perform_canary, job)
            return None
        if self._order and self._order["queue"] == job.origin:
            job._execute, self._last_try = functools.partial(_quarantine, job, self._order), True
        own = self.main
        if own.pid != os.getpid():
            own = reporter("rq", parent=self.main.process)
            own.name_worker(self.main.worker)
        wait = seconds_since(job.enqueued_at)
        self._run = runs.JobRun(own, job.origin, job.id, self._attempt, _task(job), wait)
        if mark := _mark(job):
            marks.follow(self._run, mark, wait)
            self._run.retry_delay_s = job.get_retry_interval() if job.retries_left else 0
        return self._run

    @harmless
    def raised(self, error: BaseException) -> None:
        if self._run:
            self._run.fail(error, final=self._last_try)

    @harmless
    def ended(self, job: Any, run: runs.JobRun, passed: bool | None) -> None:
        if not passed:
            run.interrupt()  # Unless `raised` has ended it, as it nearly always has.
        elif isinstance(job._result, rq.Retry) and hasattr(job, "number_of_retries"):
            run.retry_delay_s = max(job._result.intervals)
            run.fail(None, final=job.get_status(refresh=False) == "failed", retry=True)
        else:
            # A horse that outlives its worker has no heartbeat, so RQ takes its job for abandoned.
            is_orphan = run.reporter is not self.main and os.getppid() != self.main.pid
            run.succeed(repeatable=self._is_copy or is_orphan)
        self._run = None
        if run.reporter is not self.main:
            run.reporter.end()

    @harmless
    def lost(self, job: Any, stopped: bool) -> None:
        """Count a failure that RQ handles outside `perform_job`: that of a horse that is gone."""
        if self._run is None and not canary.is_canary(job.id):
            job_id, error = wire.name(job.id), "JobStopped" if stopped else "WorkHorseKilled"
            if stopped:
                self._stopped = job.id
            # Asking the job for its function would unpickle it in the main process.
            seen, final = self.main.seen_in_child(job_id), stopped or self._last_try
            failure = runs.failure(job_id, error, self._attempt, seen.get("task"), final)
            self.main.record("fail", None, wire.name(job.origin), failure, seen)
            marks.tell_loss(self.main, _mark(job), job.origin, failure)


def _perform_canary(job: Any) -> None:
    def tell(progress: wire.Json) -> None:
        job.connection.hset(job.key, "headway_progress", json.dumps(progress))

    canary.perform(tell, time.time())


def _quarantine(job: Any, order: wire.Json) -> None:
    """Fail for good, and RQ moves it. Beside an idle worker the monitor can never catch it."""
    notes = {"headway_reason": order["reason"], "headway_attempts": order.get("attempts", 0)}
    if job.retries_left:
        notes["headway_retries_left"] = job.retries_left
    job.connection.hset(job.key, mapping=notes)
    job.retries_left, job.failure_ttl = 0, None
    raise quarantine.Quarantined(order["reason"])


def _mark(job: Any) -> object:
    return job.meta.get(marks.MARK) if isinstance(job.meta, dict) else None


def _task(job: Any) -> str | None:
    try:
        return str(job.func_name)
    except DeserializationError:
        return None
