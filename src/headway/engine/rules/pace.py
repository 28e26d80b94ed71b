"""Work moves, but too slowly: `throttled`, `overloaded` and `late`."""

from collections.abc import Iterator

from headway.engine import policy
from headway.engine.baselines import runs
from headway.engine.features import Features, LongJob
from headway.engine.findings import TypedFinding
from headway.model.levels import worst


class SlowWait(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    answers = "why jobs wait"
    limit = "wait"

    def began(self, f: Features) -> float:
        return f.waiting_since


class Throttled(SlowWait, frozen=True):
    cause = "throttled"
    task: str | None
    starved: tuple[str, float] | None
    """Another task that waits behind it, and for how long."""

    @property
    def subject(self) -> str | None:
        return self.task


def throttled(f: Features) -> Iterator[Throttled]:
    if not f.latest.throttled or f.latest.paused:
        return
    tasks, other = f.facts.throttled_tasks, f.facts.starved
    task = tasks[0] if len(tasks) == 1 else None
    starved_level = f.wait_limit.level(f.now - other[1]) if other else "ok"
    starved = (other[0], f.now - other[1]) if other and starved_level != "ok" else None
    level = starved_level
    if _falls_behind(f) or (f.wait_level != "ok" and not _drains_in_time(f)):
        level = worst(["warning", f.wait_level])
    # With the status ok, it only keeps the other answers from being given.
    yield Throttled(level, task, starved, quiet=f.is_quiet_at(level))


class Slowed(SlowWait, frozen=True):
    task: str | None
    run_s: float
    usual_run_s: float
    dependency: str | None

    @property
    def named_cause(self) -> str:
        return "dependency" if self.dependency else "late"

    @property
    def subject(self) -> str | None:
        return self.dependency


def slowed(f: Features) -> Iterator[Slowed]:
    """The workers would keep up, if jobs took as long as they usually do."""
    is_late = f.wait_level != "ok" and not (f.latest.paused or _drains_in_time(f))
    if not (is_late or _falls_behind(f)) or f.wait_is_usual:
        return
    since = f.baseline.backlog.since if f.baseline.backlog else f.now
    # Jobs may have become so slow that too few of them finish within the span of the rates.
    slow = runs.slowdown(f.baseline, f.trend.recent) or runs.slowdown(
        f.baseline, f.trend.since(since)
    )
    if not slow:
        return
    arrivals, service = f.trend.arrivals, f.trend.service
    if arrivals and service and arrivals > service * slow.load * policy.SLOWDOWN_LOAD:
        return
    status = worst(["warning", f.wait_level])
    time_in = f.facts.time_in
    most = policy.MAJORITY * sum(time_in.values())
    name = next((name for name, weight in time_in.items() if name and weight > most), None)
    yield Slowed(status, slow.task, slow.run_s, slow.usual_s, name, quiet=f.wait_is_quiet)


class Overloaded(SlowWait, frozen=True):
    cause = "overloaded"


def overloaded(f: Features) -> Iterator[Overloaded]:
    if _falls_behind(f):
        status = "ok" if f.wait_is_usual else worst(["warning", f.wait_level])
        yield Overloaded(status, quiet=f.wait_is_quiet)


def _falls_behind(f: Features) -> bool:
    """Jobs wait too long, or soon will, and the backlog grows although some are being started."""
    if f.latest.paused or (f.wait_level == "ok" and not f.latest.backlog):
        return False
    trend = f.trend
    # To a broker a prefetch looks like a start, also in a worker that runs nothing.
    if f.is_recovering or (f.facts.held and not f.sees.running and trend.only_gathers(f.wait_s)):
        return False
    if f.wait_level == "ok":
        is_soon = (trend.forecast_s or 0) >= f.limits.wait.warn
        if not is_soon or (trend.forecast_s or 0) < f.usual_wait_limit.warn:
            return False
    # On default limits a slow queue is not taken for a stalled one at its first long pause.
    patience_s = f.wait_s / policy.FLOWING_RATIO if f.limits.wait.default else 0.0
    if f.quiet_s >= max(f.spans.lately, patience_s, policy.START_GAP_RUNS * (f.mean_run_s or 0)):
        return False
    if trend.is_growing:
        return True
    is_overdue = f.wait_level == "critical" and not (_drains_in_time(f) or f.is_overtaken)
    return is_overdue and trend.has_risen


def _drains_in_time(f: Features) -> bool:
    """A backlog that drains needs nobody, unless it is past a critical limit that somebody set."""
    if not f.is_draining:
        return False
    if f.wait_level != "critical":
        return True
    highest = f.baseline.backlog.jobs if f.baseline.backlog else 0
    return f.limits.wait.default and f.trend.has_fallen_from(highest, f.wait_s)


class LongWait(SlowWait, frozen=True):
    is_unmeasured: bool = False


def long_wait(f: Features) -> Iterator[LongWait]:
    if f.wait_level == "ok" or f.latest.paused or _drains_in_time(f) or f.wait_is_usual:
        return
    if not f.is_settling or f.is_blocked or (f.facts.gap_s and f.was_sent):
        yield LongWait(f.wait_level, quiet=f.wait_is_quiet)
    else:
        # So soon after a start, a burst cannot yet be seen to drain.
        yield LongWait("warning", True, quiet=True)


class LongRun(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    limit = "run"
    long: LongJob

    @property
    def subject(self) -> str | None:
        return self.long.job.id if self.long.job else None


def long_run(f: Features) -> Iterator[LongRun]:
    for long in f.long_jobs[:1]:
        yield LongRun(long.status, long, quiet=long.is_quiet)


class LongRetry(TypedFinding, frozen=True):
    cause = "late"
    role = "symptom"
    limit = "retry"
    retrying_s: float
    limit_s: float


def long_retry(f: Features) -> Iterator[LongRetry]:
    if (limit := f.limits.retry) and (oldest_s := f.latest.retrying.oldest_s):
        yield LongRetry(limit.level(oldest_s), oldest_s, limit.warn)
