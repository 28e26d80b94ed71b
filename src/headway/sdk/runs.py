"""One attempt of one job, from its start to its outcome."""

import os
import time
from collections.abc import Callable
from contextvars import ContextVar

from headway.sdk import services, stacks, wire
from headway.sdk.guard import FAULTS, log_fault
from headway.sdk.reporter import Reporter
from headway.sdk.wire import Json

Throws = type | tuple[type, ...] | None

SAMPLE_AFTER = 1.0
LINGER = 2.0
"""How long an interrupted job is still shown as running, in case its process is on its way out."""
_REMEMBERED_ERRORS = 10

_current: ContextVar["JobRun | None"] = ContextVar("headway_run", default=None)


def current() -> "JobRun | None":
    """The job that this code is part of. A process that a job forks is no part of it."""
    run = _current.get()
    return run if run and run.active and run.reporter.pid == os.getpid() else None


class JobRun:
    def __init__(
        self,
        reporter: Reporter,
        queue: str,
        job_id: object,
        attempt: int,
        task: object,
        wait: float | None,
    ) -> None:
        self.reporter, self.active = reporter, True
        self._number = number = next(reporter.numbers)
        self.queue = wire.name(queue)
        self.id = f"~{reporter.process[-8:]}-{number}" if job_id is None else wire.name(job_id)
        self.attempt = min(attempt, wire.MAX_COUNT) if attempt > 1 else 1
        self._task = None if task is None else wire.name(task)
        self._since = time.monotonic()
        self._interrupted_at: float | None = None
        self._stack = stacks.LiveStack()
        self._done = False
        self.danger_at: float | None = None
        """From when, on the steady clock, the broker may make a copy of the job."""
        self._blocks: list[str] = []
        self._blamed: list[tuple[BaseException, str]] = []
        self.on_end: Callable[[str, Json | None], None] | None = None
        """For a job that a scheduler sent. It is given the outcome, and any failure."""
        self.skipped: str | None = None
        """Why a `headway.cron` block in it did not run."""
        self.retry_delay_s = 0.0
        job = {"queue": self.queue, "id": self.id, "attempt": self.attempt, "task": self._task}
        reporter.record("start", number, job, wait)
        reporter.runs[number] = self
        self._outer = _current.get()
        _current.set(self)

    def done(self) -> None:
        if not self._done:
            self._done = True
            self.reporter.record("count", self.queue, "done")

    def refer(self, ref: object) -> None:
        # In the state file at once, since the job may be about to kill its process.
        text = None if ref is None else wire.name(ref)
        self.reporter.record("observe", self._number, {"ref": text})

    def enter(self, dependency: str) -> None:
        self._blocks.append(dependency)
        self.reporter.record("observe", self._number, {"dependency": dependency})

    def leave(self, dependency: str, error: BaseException | None) -> None:
        if dependency not in self._blocks:
            return  # The block began before the job did.
        self._blocks.reverse()
        self._blocks.remove(dependency)
        self._blocks.reverse()
        self.reporter.record("observe", self._number, {"dependency": self._innermost()})
        if error is None or "celery.Ignore" in services.kinds(error):
            self.reporter.record("call", self.queue, dependency, True)
            if self._blamed:
                self._blamed = [pair for pair in self._blamed if pair[1] != dependency]
        elif not is_interruption(error) and not self._block_behind(services.chain(error)):
            self._blamed = [*self._blamed, (error, dependency)][-_REMEMBERED_ERRORS:]
            self.reporter.record("call", self.queue, dependency, False)

    def succeed(self, redelivered: bool = False, repeatable: bool = False) -> None:
        """`repeatable` says that the broker may have made a copy of the job."""
        if self._close():
            recovered = redelivered or self.attempt > 1
            self.reporter.record("succeed", self._number, recovered, repeatable)
            if self.on_end:
                self.on_end("succeeded", None)

    def fail(
        self,
        error: BaseException | None,
        *,
        final: bool,
        retry: bool = False,
        kind: str = "",
        throws: Throws = None,
    ) -> None:
        """`retry` says that the job asked for another try and gave no exception as its reason.

        `kind` names the failure, where the exception's type would mislead. `throws` has the
        errors that the task declares to be ordinary.
        """
        try:
            blamed = self._explain(error, retry)
            if throws and isinstance(error, throws):
                blamed["expected"] = True
        except FAULTS:
            log_fault()
            blamed = {}
        if self._close():
            kind = kind or (wire.name(type(error).__name__) if error is not None else "Retry")
            known = failure(self.id, kind, self.attempt, self._task, final)
            self.reporter.record("fail", self._number, self.queue, {**known, **blamed})
            if self.on_end:
                self.on_end("failed", {**known, **blamed})

    def drop(self, reason: str) -> None:
        """The framework has discarded the job in place of running it."""
        if self._close():
            self.reporter.record("forget", self._number)
            self.reporter.record("drop", self.queue, reason, self._task, self.id)

    def is_overheld(self) -> bool:
        return self.danger_at is not None and time.monotonic() >= self.danger_at

    def interrupt(self) -> None:
        """The job was cut short by its process's exit, as it seems, and has no outcome."""
        if self._close():
            self._interrupted_at = time.monotonic()
            self.reporter.runs[self._number] = self
            if self.on_end:
                self.on_end("interrupted", None)

    def sample(self, now: float, with_stack: bool) -> None:
        """Note where the job is. The reporting thread calls this."""
        if self._interrupted_at is not None:
            if now - self._interrupted_at > LINGER:
                self.reporter.runs.pop(self._number, None)
                self.reporter.record("forget", self._number)
        elif self.active and now - self._since >= SAMPLE_AFTER:
            frames = self._stack.frames()
            seen: Json = {"stack": stacks.lines(frames) if with_stack else []}
            called = None if self._blocks else services.from_stack(frames)
            seen["dependency"] = self._innermost() or called  # It may have entered one meanwhile.
            self.reporter.record("observe", self._number, seen)

    def _close(self) -> bool:
        if not self.active or self.reporter.pid != os.getpid():
            return False
        self.active = False
        self._blamed = []
        del self.reporter.runs[self._number]
        if _current.get() is self:
            _current.set(self._outer)
        return True

    def _innermost(self) -> str | None:
        return next(reversed(self._blocks), None)

    def _block_behind(self, errors: list[BaseException]) -> str | None:
        return next((name for e in errors for left, name in self._blamed if left is e), None)

    def _explain(self, error: BaseException | None, retry: bool) -> Json:
        errors = [] if error is None else services.chain(error)
        dependency = self._block_behind(errors)
        if not dependency and retry and self._blamed:
            dependency = self._blamed[-1][1]
        if not dependency and (dependency := services.from_exceptions(errors)):
            self.reporter.record("call", self.queue, dependency, False)
        places = (stacks.application_line(stacks.of_exception(link)) for link in errors)
        return {"dependency": dependency, "where": next(filter(None, places), None)}


def failure(job_id: str, error: str, attempt: int, task: str | None, final: bool) -> Json:
    return {"id": job_id, "error": error, "attempt": attempt, "task": task, "final": final}


def is_interruption(error: BaseException) -> bool:
    exits = SystemExit, KeyboardInterrupt, GeneratorExit
    return isinstance(error, exits) or "greenlet.GreenletExit" in services.kinds(error)
