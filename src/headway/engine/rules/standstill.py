"""Nothing moves: `paused`, `no_consumer`, `hung`, `stalled`, and their like."""

from collections import Counter
from collections.abc import Iterator

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.levels import Status, worst
from headway.model.readings import Job
from headway.model.status import Basis


class Standstill(TypedFinding, frozen=True):
    role = "cause"
    answers = "why nothing moves"


class Paused(Standstill, frozen=True):
    """Its status is ok at first, when it only keeps the other answers from being given."""

    cause = "paused"


def paused(f: Features) -> Iterator[Paused]:
    if f.latest.paused and f.latest.pending.count:
        is_long = f.limits.wait.level(f.latest.pending.oldest_s) != "ok"
        yield Paused("warning" if is_long else "ok")


class NoConsumer(Standstill, frozen=True):
    cause = "no_consumer"


def no_consumer(f: Features) -> Iterator[NoConsumer]:
    if f.is_blocked and _nobody_listens(f):
        yield NoConsumer(f.wait_level)


def _nobody_listens(f: Features) -> bool:
    if f.latest.consumers is not None:
        return f.latest.consumers == 0
    return not (f.facts.started_at or f.facts.succeeded_at or f.latest.running.count)


class HeldInCalls(Standstill, frozen=True):
    cause = "dependency"
    dependency: str
    calls: int
    longest: Job

    @property
    def subject(self) -> str:
        return self.dependency


def held_in_calls(f: Features) -> Iterator[HeldInCalls]:
    """Most of the jobs that run too long are in calls to one service, which answers none."""
    if (status := _run_status(f)) == "ok":
        return
    old_s = 0.0
    if _jobs_finish(f):
        old_s = f.spans.lately if _holds_up_work(f) else f.limits.run.warn
    old = [job for job in f.facts.running if f.age(job) >= old_s]
    for name, count in Counter(job.dependency for job in old if job.dependency).most_common(1):
        longest = next(job for job in old if job.dependency == name)
        is_most = count > policy.MAJORITY * len(old)
        unanswered_s = f.now - f.facts.dependency_passed_at.get(name, 0)
        is_mute = unanswered_s >= policy.lately_s(min(f.age(longest), f.limits.run.warn))
        if is_most and is_mute and (count >= policy.STUCK_CALLS or f.is_blocked):
            # Only the oldest running jobs are listed.
            is_all = count == len(f.facts.running)
            yield HeldInCalls(status, name, (is_all and f.latest.running.count) or count, longest)


class Hung(Standstill, frozen=True):
    cause = "hung"
    oldest: Job

    @property
    def subject(self) -> str:
        return self.oldest.id

    @property
    def basis(self) -> Basis:
        return Basis(worker=self.oldest.worker)


def hung(f: Features) -> Iterator[Hung]:
    if (status := _run_status(f)) != "ok" and not _jobs_finish(f) and not _may_be_just_long(f):
        yield Hung(status, f.facts.running[0])


def _run_status(f: Features) -> Status:
    """How bad it would be if the running jobs were stuck."""
    holds_up = _holds_up_work(f)
    if not f.facts.running or (f.run_level == "ok" and not holds_up):
        return "ok"
    return worst([f.run_level, f.wait_level if holds_up or f.is_blocked else "ok"])


def _holds_up_work(f: Features) -> bool:
    usual = f.facts.usual_run_s
    is_unusual = usual is None or f.run_s > policy.STUCK_RUN_RATIO * usual
    return f.wait_level != "ok" and f.run_s >= f.limits.wait.warn and is_unusual


def _jobs_finish(f: Features) -> bool:
    return not f.is_blocked and f.succeeded_within(f.spans.lately_run)


def _may_be_just_long(f: Features) -> bool:
    """Long jobs that fill every slot make a queue late, but a restart would only hurt."""
    is_allowed = not f.limits.run.default and f.wait_level != "critical"
    return f.run_level == "ok" and (is_allowed or f.latest.throttled or not f.is_blocked)


class Stalled(Standstill, frozen=True):
    cause = "stalled"
    busy_with: str | None

    @property
    def basis(self) -> Basis:
        return Basis(busy_with=self.busy_with)


def stalled(f: Features) -> Iterator[Stalled]:
    if f.is_blocked and not (f.facts.running or f.latest.throttled):
        yield Stalled(f.wait_level, f.facts.busy_with)


class Unacknowledged(Standstill, frozen=True):
    cause = "hung"
    messages: int


def unacknowledged(f: Features) -> Iterator[Unacknowledged]:
    """Like `hung`, where the broker counts what workers hold and cannot list it."""
    if f.run_level == "ok" or f.facts.running or not f.latest.unacked:
        return
    if not f.succeeded_within(f.spans.lately_run):
        yield Unacknowledged(f.run_level, f.latest.unacked)


class Vanished(Standstill, frozen=True):
    cause = "no_consumer"
    worker: str
    at: float


def vanished(f: Features) -> Iterator[Vanished]:
    # At first its supervisor may be starting another.
    if (last := f.facts.vanished) and f.now - last[1] >= f.limits.wait.warn:
        yield Vanished("warning", *last)


class WorkerFinding(TypedFinding, frozen=True):
    cause = "bad_worker"
    role = "cause"
    worker: str

    @property
    def subject(self) -> str:
        return self.worker

    @property
    def basis(self) -> Basis:
        return Basis(worker=self.worker)


class WorkerStandsStill(WorkerFinding, frozen=True):
    still_s: float


def stuck_workers(f: Features) -> Iterator[WorkerStandsStill]:
    """One worker stands still while the others get on."""
    for worker in f.facts.stuck:
        limit = f.limits.wait.warn if worker.frozen else f.limits.run.warn
        still_s = f.silent_since(worker.since)
        if still_s >= limit and f.succeeded_within(policy.lately_s(limit)):
            yield WorkerStandsStill("warning", worker.name, still_s)


class SchedulerStalled(TypedFinding, frozen=True):
    cause = "scheduler_stalled"
    overdue_s: float


def scheduler_stalled(f: Features) -> Iterator[SchedulerStalled]:
    if overdue_s := f.latest.overdue_s:
        yield SchedulerStalled(f.limits.wait.level(overdue_s), overdue_s)
