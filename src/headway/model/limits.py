"""A queue's limits and other settings, once all the entries of the config have been applied."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from headway.model.durations import Duration, DurationOrOff
from headway.model.levels import Status

LimitName = Literal["wait", "run", "retry"]


class Limit(Struct, frozen=True, rename={"warn": "warn_s", "critical": "critical_s"}):
    warn: float
    critical: float
    default: bool = False
    """Nobody chose it, so what is usual for the queue has a say too."""

    def level(self, seconds: float | None) -> Status:
        if seconds is None or seconds < self.warn:
            return "ok"
        return "warning" if seconds < self.critical else "critical"


DEFAULT_WAIT = Limit(60, 300, default=True)
DEFAULT_RUN = Limit(300, 1800, default=True)
DEFAULT_MAX_ATTEMPTS = 5


class ShareLimit(Struct, frozen=True):
    warn: float
    critical: float | None = None

    def level(self, share: float) -> Status:
        if self.critical is not None and share >= self.critical:
            return "critical"
        return "warning" if share >= self.warn else "ok"


DeadJobs = Literal["unusual", "any"]


class TaskLimits(Struct, frozen=True, omit_defaults=True):
    """A [tasks] table. What is None comes from a less specific one, or else from the queue."""

    run: Limit | None = None
    failures: ShareLimit | None = None
    expected_errors: tuple[str, ...] | None = None
    dead_jobs: DeadJobs | None = None
    expect: float | None = None


_NO_TASK_LIMITS = TaskLimits()


class Limits(Struct, frozen=True):
    """Each field after `tasks` is also a key of the [queues] tables, with that type and default."""

    poll: float = 5.0
    wait: Limit = DEFAULT_WAIT
    run: Limit = DEFAULT_RUN
    retry: Limit | None = None
    failures: ShareLimit | None = None
    tasks: tuple[tuple[str, TaskLimits], ...] = ()
    """By glob, the most specific first."""
    max_attempts: Annotated[int, Meta(ge=1)] | None = None
    expected_errors: tuple[str, ...] = ()
    dead_jobs: DeadJobs = "unusual"
    expect: DurationOrOff | None = None
    """The longest time without a success. 0 is off, and None is learned."""
    completion: Literal["return", "explicit"] = "return"
    mode: Literal["alert", "observe"] = "alert"
    canary: Duration | None = None
    """The time between canaries."""
    quarantine: bool = False
    keep_failed: bool = False
    release_from_page: bool = False

    @property
    def most_attempts(self) -> int:
        return self.max_attempts or DEFAULT_MAX_ATTEMPTS

    def of_task(self, task: str | None) -> TaskLimits:
        found = _NO_TASK_LIMITS
        for glob, limits in reversed(self.tasks) if task else ():
            if glob == task or fnmatchcase(task or "", glob):
                written = {k: v for k, v in structs.asdict(limits).items() if v is not None}
                found = structs.replace(found, **written)
        return found

    def named(self, name: LimitName) -> Limit:
        limit: Limit = getattr(self, name)
        return limit
