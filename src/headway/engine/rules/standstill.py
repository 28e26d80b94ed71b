"""Nothing moves: `paused`, `no_consumer`, `hung`, `stalled`, and their like."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from headway.engine import policy
from headway.engine.baselines import runs, waits
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.baselines import SetAside
from headway.model.levels import Status, worst
from headway.model.readings import Job
from headway.model.status import Basis


class Standstill(TypedFinding, frozen=True):
    role = "cause"
    answers = "why nothing moves"

    def began(self, f: Features) -> float:
        return min([f.waiting_since, *(f.now - long.age_s for long in f.long_jobs)])


class Paused(Standstill, frozen=True):
    """Its status is ok at first, when it only keeps the other answers from being given."""

    cause = "paused"


def paused(f: Features) -> Iterator[Paused]:
    if f.latest.paused and f.latest.pending.count:
        level = f.limits.wait.level(f.latest.pending.oldest_s)
        yield Paused("ok" if level == "ok" else "warning", quiet=f.is_quiet_at(level))


class NoConsumer(Standstill, frozen=True):
    cause = "no_consumer"


def no_consumer(f: Features) -> Iterator[NoConsumer]:
    if f.is_blocked and _nobody_listens(f):
        yield NoConsumer(f.wait_level, quiet=f.wait_is_quiet)


def _nobody_listens(f: Features) -> bool:
    if f.latest.consumers is not None:
        return f.latest.consumers == 0
    has_moved = f.facts.started_at or f.facts.succeeded_at or f.latest.running.count
    return not (has_moved or f.latest.throttled)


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
    if not (stuck := _stuck_jobs(f)):
        return
    old = f.facts.running
    if _jobs_finish(f):
        old = tuple(stuck.jobs)
    for name, count in Counter(job.dependency for job in old if job.dependency).most_common(1):
        longest = next(job for job in old if job.dependency == name)
        is_most = count > policy.MAJORITY * sum(
            job in stuck.jobs or bool(job.dependency) for job in old
        )
        unanswered_s = f.now - f.facts.dependency_passed_at.get(name, 0)
        is_mute = unanswered_s >= policy.lately_s(min(f.age(longest), f.limits.run.warn))
        if is_most and is_mute and (count >= policy.STUCK_CALLS or f.is_blocked):
            # Only the oldest running jobs are listed.
            calls = (count == len(f.facts.running) and f.latest.running.count) or count
            yield HeldInCalls(stuck.status, name, calls, longest, quiet=stuck.is_quiet)


class Hung(Standstill, frozen=True):
    cause = "hung"
    oldest: Job
    others_finish: bool

    @property
    def subject(self) -> str:
        return self.oldest.id

    @property
    def basis(self) -> Basis:
        return Basis(worker=self.oldest.worker, others_finish=self.others_finish)


def hung(f: Features) -> Iterator[Hung]:
    if not (stuck := _stuck_jobs(f)):
        return
    if not _jobs_finish(f):
        if stuck.is_past_limit or not _may_be_just_long(f):
            yield Hung(stuck.status, stuck.jobs[0], False, quiet=stuck.is_quiet)
        return
    # Past a limit that was set a job may be just late. Far past all of its like, it is stuck.
    for long in f.long_jobs[:1]:
        if long.job and long.is_learned and not long.is_quiet:
            yield Hung(long.status, long.job, True)


class _Stuck(NamedTuple):
    jobs: list[Job]
    status: Status
    is_quiet: bool
    is_past_limit: bool


def _stuck_jobs(f: Features) -> _Stuck | None:
    """The running jobs that are past their limit, or unusually long while work waits."""
    past = [long for long in f.long_jobs if long.job and not long.is_quiet]
    jobs = [long.job for long in past if long.job]
    if f.wait_level != "ok":
        unusual = [
            job for job in f.facts.running if runs.looks_stuck(f.baseline, job.task, f.age(job))
        ]
        if unusual and f.age(unusual[0]) >= f.limits.wait.warn:
            jobs += [job for job in unusual if job not in jobs and f.age(job) >= f.spans.lately]
    if not jobs:
        return None
    holds_up = f.is_blocked or len(jobs) > len(past)
    status = worst([*(long.status for long in past), f.wait_level if holds_up else "ok"])
    return _Stuck(jobs, status, not past and f.wait_is_quiet, bool(past))


def _jobs_finish(f: Features) -> bool:
    return not f.is_blocked and f.succeeded_within(f.spans.lately_run)


def _may_be_just_long(f: Features) -> bool:
    """Long jobs that fill every slot make a queue late, but a restart would only hurt."""
    is_allowed = not f.run_limit(f.facts.running[0]).default and f.wait_level != "critical"
    return is_allowed or f.latest.throttled or not f.is_blocked


class Stalled(Standstill, frozen=True):
    cause = "stalled"
    busy_with: str | None

    @property
    def basis(self) -> Basis:
        return Basis(busy_with=self.busy_with)


def stalled(f: Features) -> Iterator[Stalled]:
    if not f.is_blocked or f.latest.throttled or f.wait_is_usual:
        return
    if not f.facts.running or f.has_free_slot:
        yield Stalled(f.wait_level, f.facts.busy_with, quiet=f.wait_is_quiet)


class Unacknowledged(Standstill, frozen=True):
    cause = "hung"
    messages: int
    oldest_s: float


def unacknowledged(f: Features) -> Iterator[Unacknowledged]:
    """Like `hung`, where the broker counts what workers hold and cannot list it."""
    if not (f.long_jobs and f.latest.unacked) or f.facts.running:
        return
    if not f.succeeded_within(f.spans.lately_run):
        long = f.long_jobs[0]
        # One long job is not known to be stuck, but ever more of them with none ending are.
        gained = f.latest.unacked - min(sample.unacked or 0 for sample in f.window)
        is_quiet = long.is_quiet and gained < policy.MANY_JOBS
        yield Unacknowledged(long.status, f.latest.unacked, long.age_s, quiet=is_quiet)


class Vanished(Standstill, frozen=True):
    cause = "no_consumer"
    worker: str
    at: float

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(_VANISHING)


_VANISHING = "workers vanish"


def vanished(f: Features) -> Iterator[Vanished]:
    # At first its supervisor may be starting another.
    if (last := f.facts.vanished) and f.now - last[1] >= f.limits.wait.warn:
        if not f.limits.wait.default:
            yield Vanished("warning", *last)
        elif not (waits.has_cold_starts(f.baseline) or _VANISHING in f.baseline.accepted):
            yield Vanished("warning", *last, quiet=f.now - last[1] < f.limits.wait.critical)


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

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(f"worker {self.worker}")


def is_accepted_worker(f: Features, name: str) -> bool:
    return f"worker {name}" in f.baseline.accepted


class WorkerStandsStill(WorkerFinding, frozen=True):
    still_s: float


def stuck_workers(f: Features) -> Iterator[WorkerStandsStill]:
    """One worker stands still while the others get on."""
    for worker in f.facts.stuck:
        limit = f.limits.wait.warn if worker.frozen else f.limits.run.warn
        still_s = f.silent_since(worker.since)
        if still_s < limit or not f.succeeded_within(policy.lately_s(limit)):
            continue
        # A worker whose slots are all taken is at fault only if its jobs are.
        has_long = any(
            x.job and x.job.worker == worker.name and not x.is_quiet for x in f.long_jobs
        )
        if (worker.frozen or has_long) and not is_accepted_worker(f, worker.name):
            is_quiet = f.limits.wait.default and still_s < f.limits.wait.critical
            status = worst(["warning", f.wait_level if _holds_oldest(f, worker.name) else "ok"])
            yield WorkerStandsStill(
                status, worker.name, still_s, quiet=is_quiet and status == "warning"
            )


def _holds_oldest(f: Features, name: str) -> bool:
    return f.facts.held is not None and f.facts.held.worker == name


class WorkerIsDeaf(WorkerFinding, frozen=True):
    idle_s: float
    missed: int


def deaf_workers(f: Features) -> Iterator[WorkerIsDeaf]:
    for worker in f.facts.deaf:
        idle_s, wait = f.silent_since(worker.since), f.limits.wait
        if idle_s >= wait.warn and not is_accepted_worker(f, worker.name):
            status = worst(["warning", f.wait_level])
            is_quiet = f.wait_is_quiet and idle_s < wait.critical
            yield WorkerIsDeaf(status, worker.name, idle_s, worker.missed, quiet=is_quiet)


class SchedulerStalled(TypedFinding, frozen=True):
    cause = "scheduler_stalled"
    overdue_s: float


def scheduler_stalled(f: Features) -> Iterator[SchedulerStalled]:
    if overdue_s := f.latest.overdue_s:
        status = f.limits.wait.level(overdue_s)
        yield SchedulerStalled(status, overdue_s, quiet=f.is_quiet_at(status))
