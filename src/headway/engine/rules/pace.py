"""Work moves, but too slowly: `overloaded` and `late`."""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.levels import worst
from headway.model.limits import LimitName
from headway.model.readings import Job


class SlowWait(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    answers = "why jobs wait"
    limit: ClassVar[LimitName | None] = "wait"


class Slowed(SlowWait, frozen=True):
    run_s: float
    usual_run_s: float


class SlowedByDependency(Slowed, frozen=True):
    cause = "dependency"
    limit = None
    dependency: str

    @property
    def subject(self) -> str:
        return self.dependency


def slowed(f: Features) -> Iterator[Slowed]:
    """The workers would keep up, if jobs took as long as they usually do."""
    if not _falls_behind(f) or f.facts.usual_of < policy.SLOWDOWN_KNOWN_JOBS:
        return
    usual, run_s, trend = f.facts.usual_run_s, f.median_run_s, f.trend
    if not (usual and run_s and trend.service) or run_s < policy.SLOWDOWN_RATIO * usual:
        return
    if (trend.arrivals or 0) > trend.service * run_s / usual:
        return
    status = worst(["warning", f.wait_level])
    for name, count in Counter(f.facts.calls).most_common(1):
        if count > policy.MAJORITY * (f.latest.running.count or 0):
            yield SlowedByDependency(status, run_s, usual, name)
    yield Slowed(status, run_s, usual)


class Overloaded(SlowWait, frozen=True):
    cause = "overloaded"


def overloaded(f: Features) -> Iterator[Overloaded]:
    if _falls_behind(f):
        yield Overloaded(worst(["warning", f.wait_level]))


def _falls_behind(f: Features) -> bool:
    """Jobs wait too long, or soon will, and the backlog grows although some are being started."""
    if f.latest.paused or (f.wait_level == "ok" and not f.latest.backlog):
        return False
    if f.wait_level == "ok" and (f.trend.forecast_s or 0) < f.limits.wait.warn:
        return False
    start_gap_s = max(f.spans.lately, policy.START_GAP_RUNS * (f.mean_run_s or 0))
    return f.quiet_s < start_gap_s and f.trend.is_growing


class LongWait(SlowWait, frozen=True):
    pass


def long_wait(f: Features) -> Iterator[LongWait]:
    if f.wait_level == "ok" or f.latest.paused:
        return
    if f.is_draining:
        is_excused = f.limits.wait.default or f.wait_level == "warning"
    else:
        # So soon after a start, a burst cannot yet be seen to drain.
        is_excused = f.is_settling and not f.is_blocked and not f.facts.gap_s
    if not is_excused:
        yield LongWait(f.wait_level)


class LongRun(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    limit = "run"
    job: Job | None

    @property
    def subject(self) -> str | None:
        return self.job.id if self.job else None


def long_run(f: Features) -> Iterator[LongRun]:
    if f.run_level != "ok":
        yield LongRun(f.run_level, f.facts.running[0] if f.facts.running else None)


class LongRetry(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    limit = "retry"
    retrying_s: float
    limit_s: float


def long_retry(f: Features) -> Iterator[LongRetry]:
    if (limit := f.limits.retry) and (oldest_s := f.latest.retrying.oldest_s):
        yield LongRetry(limit.level(oldest_s), oldest_s, limit.warn)
