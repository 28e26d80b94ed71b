"""Many jobs fail: `dependency`, `failing`, `no_result` and `bad_worker`."""

import math
from collections.abc import Iterator

from headway.diagnosis.situation import Situation
from headway.model.durations import say_duration
from headway.model.levels import Status, worst
from headway.model.samples import NO_RESULT, Streak
from headway.model.status import Evidence, Finding
from headway.model.wording import counted

MANY = 10
"""With this many jobs failing, the odd success no longer makes it a passing fault."""
CHANCE = 1e-5
"""A worker is blamed only if its run of failures would be this unlikely on a sound one."""


def dependency_finding(name: str, status: Status, summary: str, evidence: Evidence) -> Finding:
    advice = f"Check {name}. Restarting or adding workers will not help."
    return Finding("dependency", status, summary, advice, name, evidence)


def failing_finding(error: str, status: Status, summary: str, evidence: Evidence) -> Finding:
    return Finding("failing", status, summary, "Look at the last deploy.", error, evidence)


def outages(s: Situation) -> Iterator[Finding]:
    streaks = [streak for streak in s.facts.streaks if streak.is_wide and _is_active(s, streak)]
    bad = [streak for streak in streaks if _is_bad_worker(s, streak)]
    for streak in bad:
        if s.now - streak.since >= s.limits.wait.warn:
            yield _bad_worker(s, streak)
    blamed = sum(streak.jobs for streak in bad)
    told = set()
    for streak in streaks:
        # The same failures show in several scopes, of which the widest comes first.
        topic = streak.dependency or streak.error
        if streak.scope == "worker" or topic in told or streak.jobs <= 1.5 * blamed:
            continue
        if (status := _status(s, streak)) != "ok":
            told.add(topic)
            yield _outage(s, streak, status)


def is_failing_widely(s: Situation) -> bool:
    """Most of the queue's jobs are failing just now, so a shrinking backlog is no good news."""
    return any(
        streak.scope == "queue"
        and streak.is_wide
        and s.now - streak.failed_at < s.limits.wait.warn
        and not s.succeeded_within(s.now - streak.since)
        for streak in s.facts.streaks
    )


def _is_owed(s: Situation, streak: Streak) -> bool:
    """Some of its jobs are still waiting for another attempt."""
    if streak.scope == "queue" and s.latest.retrying.count:
        return True
    return any(streak.covers(suspect.job) for suspect in s.facts.suspects)


def _is_active(s: Situation, streak: Streak) -> bool:
    if streak.scope == "worker":
        return True  # Until it passes a job or is gone.
    return s.now - streak.failed_at < s.limits.horizon or _is_owed(s, streak)


def _is_bad_worker(s: Situation, streak: Streak) -> bool:
    if streak.scope != "worker" or streak.others_passed < 3:
        return False
    if (s.facts.succeeded_at or 0) < streak.failed_at - s.limits.wait.critical:
        return False
    usual = (streak.others_failed + 1) / (streak.others_failed + streak.others_passed + 2)
    return usual < 0.25 and streak.jobs * math.log(usual) < math.log(CHANCE)


def _without_success_s(s: Situation, streak: Streak) -> float:
    began = max(streak.since, streak.passed_at)
    if streak.scope == "queue" or _is_owed(s, streak):
        return s.silent_since(began)
    # The rest of the queue passes, and nothing of this kind is left to succeed.
    return max(0.0, streak.failed_at - began)


def _status(s: Situation, streak: Streak) -> Status:
    limits = s.limits
    levels = [limits.wait.level(_without_success_s(s, streak))]
    if s.now - streak.failed_at < limits.wait.warn:
        lasting = streak.failed_at - streak.since >= limits.wait.warn
        if lasting and streak.jobs >= MANY and streak.error != NO_RESULT:
            levels.append("warning")
        if streak.scope == "queue" and (lasting or not s.succeeded_within(limits.wait.warn / 2)):
            levels.append(s.wait_level)
    if limits.retry and _is_owed(s, streak):
        levels.append(limits.retry.level(s.latest.retrying.oldest_s))
    return worst(levels)


def _outage(s: Situation, streak: Streak, status: Status) -> Finding:
    without_s = _without_success_s(s, streak)
    what = f"{streak.name} job" if streak.scope == "task" else "job"
    if streak.passed_at and without_s < s.limits.wait.warn:
        delay = f"Most {what}s have been failing for {say_duration(s.now - streak.since)}."
    elif streak.scope == "dependency":
        delay = f"No job that needs {streak.name} has succeeded for {say_duration(without_s)}."
    else:
        delay = f"No {what} has succeeded for {say_duration(without_s)}."
    if s.wait_level != "ok":
        delay = f"{s.say_wait()} {delay}"
    jobs = counted(streak.jobs, "different job")
    evidence = s.evidence(
        failed_jobs=streak.jobs,
        without_success_s=without_s,
        retrying=s.latest.retrying.count,
        error=streak.error,
        task=streak.name if streak.scope == "task" else None,
        where=streak.where,
    )
    if name := streak.dependency:
        how = "and gave no result" if streak.error == NO_RESULT else f"({streak.error})"
        summary = f"{delay} {jobs} failed in calls to {name} {how}."
        return dependency_finding(name, status, summary, evidence)
    if streak.error == NO_RESULT:
        summary = f"{delay} {counted(streak.jobs, 'job')} returned without calling done()."
        advice = "Look for an early return or a swallowed error, starting with the last deploy."
        return Finding("no_result", status, summary, advice, None, evidence)
    where = f" at {streak.where}" if streak.where else ""
    summary = f"{delay} {jobs} failed with {streak.error}{where}."
    return failing_finding(streak.error, status, summary, evidence)


def _bad_worker(s: Situation, streak: Streak) -> Finding:
    how = f"{streak.error} in {streak.dependency}" if streak.dependency else streak.error
    return Finding(
        "bad_worker",
        "warning",
        f"Worker {streak.name} has failed {counted(streak.jobs, 'different job')} in "
        f"{say_duration(s.now - streak.since)} ({how}), while the other workers finished "
        f"{streak.others_passed:,}.",
        f"Restart {streak.name}, and compare its code and settings with the others.",
        streak.name,
        s.evidence(
            failed_jobs=streak.jobs,
            error=streak.error,
            others_succeeded=streak.others_passed,
            others_failed=streak.others_failed,
        ),
    )
