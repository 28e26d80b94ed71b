"""Many jobs fail: `dependency`, `failing`, `no_result` and `bad_worker`."""

import math
from collections.abc import Iterator

from headway.engine import policy
from headway.engine.baselines import errors, shares
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.streaks import covers, dependency_of, error_of, is_wide
from headway.engine.releases import bad_release
from headway.engine.rules.standstill import WorkerFinding, is_accepted_worker
from headway.model.baselines import WHOLE_QUEUE, SetAside, TaskBaseline
from headway.model.levels import Status, worst
from headway.model.samples import NO_RESULT, Streak
from headway.model.status import Basis


class WorkerFails(WorkerFinding, frozen=True):
    streak: Streak


class ReleaseFails(TypedFinding, frozen=True):
    cause = "failing"
    role = "cause"
    streak: Streak

    @property
    def subject(self) -> str:
        return error_of(self.streak)

    @property
    def basis(self) -> Basis:
        return Basis(task=self.streak.only_task)

    def began(self, f: Features) -> float:
        return self.streak.since


def failing_workers(f: Features) -> Iterator[WorkerFails | ReleaseFails]:
    blamed = blamed_workers(f)
    for streak in blamed:
        if f.now - streak.since < f.limits.wait.warn or is_accepted_worker(f, streak.name):
            continue
        # A restart does not mend a worker that has the wrong code.
        is_alone = len(blamed) == 1 and streak.peers_passed >= policy.CONVINCING_PASSES
        if not is_alone and bad_release(f, streak.since):
            yield ReleaseFails("warning", streak)
        else:
            yield WorkerFails("warning", streak.name, streak)


def blamed_workers(f: Features) -> list[Streak]:
    return [streak for streak in f.facts.streaks if _blames_worker(f, streak)]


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
    return usual < policy.SOUND_FAILURE_SHARE and is_unlikely and not _may_be_chance(f, streak)


class Outage(TypedFinding, frozen=True):
    cause = "failing"
    role = "cause"
    streak: Streak
    without_success_s: float

    @property
    def named_cause(self) -> str:
        if dependency_of(self.streak):
            return "dependency"
        return "no_result" if error_of(self.streak) == NO_RESULT else "failing"

    @property
    def subject(self) -> str | None:
        error = error_of(self.streak)
        return dependency_of(self.streak) or (None if error == NO_RESULT else error)

    @property
    def basis(self) -> Basis:
        return Basis(task=self.streak.only_task)

    def began(self, f: Features) -> float:
        return self.streak.since

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(errors.accept_key(error_of(self.streak)))


def outages(f: Features) -> Iterator[Outage]:
    """The same failures show in several scopes, of which the widest comes first."""
    if not f.facts.streaks or f.sees.successes == "unseen":
        return
    blamed = sum(streak.jobs for streak in blamed_workers(f))
    for streak in f.facts.streaks:
        if streak.scope == "worker" or not is_wide(streak) or not _is_active(f, streak):
            continue
        if streak.jobs > policy.BAD_WORKER_MARGIN * blamed and not _may_be_chance(f, streak):
            without_s = _without_success_s(f, streak)
            status = (
                "ok" if _is_usual_spell(f, streak, without_s) else _status(f, streak, without_s)
            )
            yield Outage(status, streak, without_s, quiet=_may_be_blip(f, streak, status))


def _is_active(f: Features, streak: Streak) -> bool:
    """A rare task may not fail again for a long time, for want of jobs."""
    gap_s = (streak.failed_at - streak.since) / streak.jobs
    patience_s = max(f.spans.horizon, policy.GAP_RATIO * gap_s)
    return f.now - streak.failed_at < patience_s or _is_owed(f, streak)


def _may_be_chance(f: Features, streak: Streak) -> bool:
    """Where some jobs fail on any day, now and then several do in a row."""
    baseline, error = f.baseline, error_of(streak)
    if error == NO_RESULT:
        return False
    earlier = sum(known.jobs for known in errors.like(baseline, error, streak.task)) - streak.jobs
    if earlier < policy.RECURRING_JOBS and not errors.is_accepted(baseline, error):
        chance = policy.UNKNOWN_SHARE**streak.jobs
        return f.limits.wait.default and chance > policy.LEAST_STREAK_CHANCE
    name = (baseline.by_task and streak.task) or WHOLE_QUEUE
    task = baseline.tasks.get(name) or TaskBaseline(0, 0)
    usual = max(shares.highest_usual(task.died), shares.highest_usual(task.troubled))
    return -streak.jobs * math.log(usual) < shares.surprise_needed(baseline)


def _may_be_blip(f: Features, streak: Streak, status: Status) -> bool:
    if not f.limits.wait.default or status == "critical" or error_of(streak) == NO_RESULT:
        return False
    return not _is_losing_jobs(f, streak) and streak.failed_at - streak.since < policy.LASTING_S


def _is_usual_spell(f: Features, streak: Streak, without_success_s: float) -> bool:
    if not f.limits.wait.default or without_success_s >= f.limits.wait.critical:
        return False
    usual_s = errors.usual_spell_s(f.baseline, error_of(streak))
    return streak.failed_at - streak.since < usual_s and not _is_losing_jobs(f, streak)


def _is_losing_jobs(f: Features, streak: Streak) -> bool:
    dead = (job for job in f.facts.dead if (job.since or 0) >= streak.since)
    return sum(covers(streak, job) for job in dead) >= policy.WIDE_JOBS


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
        # Where successes are only seen now and then, failures merely seem to be the most.
        lasting = lasting and f.sees.successes == "counted"
        if lasting and streak.jobs >= policy.MANY_JOBS and error_of(streak) != NO_RESULT:
            levels.append("warning")
        if streak.scope == "queue" and (lasting or not f.succeeded_within(f.spans.lately)):
            levels.append(f.wait_level)
    if limits.retry and _is_owed(f, streak):
        levels.append(limits.retry.level(f.latest.retrying.oldest_s))
    return worst(levels)
