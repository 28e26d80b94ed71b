"""Many jobs fail: `dependency`, `failing`, `no_result` and `bad_worker`."""

import math
from collections.abc import Iterator

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.streaks import covers, dependency_of, error_of, is_wide
from headway.engine.rules.standstill import WorkerFinding
from headway.model.levels import Status, worst
from headway.model.samples import NO_RESULT, Streak


class WorkerFails(WorkerFinding, frozen=True):
    streak: Streak


def failing_workers(f: Features) -> Iterator[WorkerFails]:
    for streak in f.facts.streaks:
        if _blames_worker(f, streak) and f.now - streak.since >= f.limits.wait.warn:
            yield WorkerFails("warning", streak.name, streak)


def _blames_worker(f: Features, streak: Streak) -> bool:
    """A worker's streak lasts until it passes a job or is gone."""
    if streak.scope != "worker" or not is_wide(streak):
        return False
    if streak.others_passed < policy.CONVINCING_PASSES:
        return False
    if (f.facts.succeeded_at or 0) < streak.failed_at - f.limits.wait.critical:
        return False
    usual = (streak.others_failed + 1) / (streak.others_failed + 1 + streak.others_passed + 1)
    is_unlikely = streak.jobs * math.log(usual) < math.log(policy.BAD_WORKER_CHANCE)
    return usual < policy.SOUND_FAILURE_SHARE and is_unlikely


class Outage(TypedFinding, frozen=True):
    role = "cause"
    streak: Streak
    without_success_s: float


class FailingInCalls(Outage, frozen=True):
    cause = "dependency"

    @property
    def subject(self) -> str | None:
        return dependency_of(self.streak)


class Failing(Outage, frozen=True):
    cause = "failing"

    @property
    def subject(self) -> str:
        return error_of(self.streak)


class NoResult(Outage, frozen=True):
    cause = "no_result"


def outages(f: Features) -> Iterator[Outage]:
    """The same failures show in several scopes, of which the widest comes first."""
    blamed = sum(streak.jobs for streak in f.facts.streaks if _blames_worker(f, streak))
    for streak in f.facts.streaks:
        if streak.scope == "worker" or not is_wide(streak):
            continue
        is_active = f.now - streak.failed_at < f.spans.horizon or _is_owed(f, streak)
        if is_active and streak.jobs > policy.BAD_WORKER_MARGIN * blamed:
            without_s = _without_success_s(f, streak)
            yield _kind_of(streak)(_status(f, streak, without_s), streak, without_s)


def _kind_of(streak: Streak) -> type[Outage]:
    if dependency_of(streak):
        return FailingInCalls
    return NoResult if error_of(streak) == NO_RESULT else Failing


def _is_owed(f: Features, streak: Streak) -> bool:
    """Some of its jobs are still waiting for another attempt."""
    if streak.scope == "queue" and f.latest.retrying.count:
        return True
    return any(covers(streak, suspect.job) for suspect in f.facts.suspects)


def _without_success_s(f: Features, streak: Streak) -> float:
    began = max(streak.since, streak.passed_at)
    if streak.scope == "queue" or _is_owed(f, streak):
        return f.silent_since(began)
    # The rest of the queue passes, and nothing of this kind is left to succeed.
    return max(0.0, streak.failed_at - began)


def _status(f: Features, streak: Streak, without_success_s: float) -> Status:
    limits = f.limits
    levels = [limits.wait.level(without_success_s)]
    if f.now - streak.failed_at < limits.wait.warn:
        lasting = streak.failed_at - streak.since >= limits.wait.warn
        if lasting and streak.jobs >= policy.MANY_JOBS and error_of(streak) != NO_RESULT:
            levels.append("warning")
        if streak.scope == "queue" and (lasting or not f.succeeded_within(f.spans.lately)):
            levels.append(f.wait_level)
    if limits.retry and _is_owed(f, streak):
        levels.append(limits.retry.level(f.latest.retrying.oldest_s))
    return worst(levels)
