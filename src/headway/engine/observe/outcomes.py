"""Which jobs passed and failed since the last poll, from SDK reports or from a source alone."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct, structs

from headway.engine import policy
from headway.model.error_text import service_named_in
from headway.model.processes import Counted
from headway.model.readings import Job, QueueReading
from headway.model.samples import NO_RESULT, Scope


class Failed(Struct, frozen=True):
    job: Job
    at: float
    count: int = 1
    """Failed attempts."""
    jobs: float = 1.0
    """How many different jobs it stands for, where only a sample is listed."""
    where: str | None = None


@dataclass
class Outcomes:
    passes: Counter[tuple[Scope, str]] = field(default_factory=Counter)
    failed: list[Failed] = field(default_factory=list)
    failures: int = 0
    recovered: set[str] = field(default_factory=set)
    dependency_errors: Counter[str] = field(default_factory=Counter)
    succeeded_at: float | None = None

    @property
    def passed(self) -> int:
        return self.passes["queue", ""]


def from_reports(counted: list[Counted], explicit: bool) -> Outcomes:
    outcomes = Outcomes()
    for each in counted:
        tally = each.tally
        if passed := tally.done if explicit else tally.succeeded:
            outcomes.passes["queue", ""] += passed
            outcomes.passes["worker", each.worker] += passed
            at = _ours(tally.succeeded_at, each)
            outcomes.succeeded_at = max(at, outcomes.succeeded_at or at)
        for task, (passes, _) in tally.tasks.items():
            outcomes.passes["task", task] += passes
        for name, (passes, errors) in tally.dependencies.items():
            outcomes.passes["dependency", name] += passes
            if errors:
                outcomes.dependency_errors[name] += errors
        outcomes.failures += tally.failed
        outcomes.failed += _reported_failures(each)
        outcomes.recovered.update(tally.recovered)
        if explicit and tally.succeeded > tally.done:
            outcomes.failed.append(_without_result(each))
    outcomes.failed.sort(key=lambda failed: failed.at)
    return outcomes


def _ours(instant: float | None, counted: Counted) -> float:
    return counted.at if instant is None else min(instant + counted.offset, counted.at)


def _reported_failures(counted: Counted) -> list[Failed]:
    listed = sum(failure.count for failure in counted.tally.failures)
    found = []
    for failure in counted.tally.failures:
        at = _ours(failure.at, counted)
        job = Job(
            failure.id,
            "dead" if failure.final else "retrying",
            since=at,
            attempts=failure.attempt,
            task=failure.task,
            worker=counted.worker,
            error=failure.error,
            failed_at=at,
            dependency=failure.dependency,
        )
        jobs = max(1.0, counted.tally.failed / max(1, listed))
        found.append(Failed(job, at, failure.count, jobs, failure.where))
    return found


def _without_result(counted: Counted) -> Failed:
    """Jobs that returned without done(). They may have swallowed a dependency's error."""
    jobs = counted.tally.succeeded - counted.tally.done
    calls = counted.tally.dependencies.items()
    swallowed = next((name for name, (_, errors) in calls if errors >= jobs), None)
    job = Job("", "running", worker=counted.worker, error=NO_RESULT, dependency=swallowed)
    return Failed(job, counted.at, count=jobs, jobs=jobs)


def failed_attempts(job: Job) -> int:
    if job.state == "running":
        return max(0, job.attempts - 1)
    return job.attempts if job.state == "pending" else max(1, job.attempts)


def from_source(
    reading: QueueReading, known: dict[str, Job] | None, since: float | None, now: float
) -> Outcomes:
    """Failures show as attempts that were not there before.

    `known` holds the jobs of the previous reading, and `since` is the time of the last sample.
    """
    outcomes = Outcomes(succeeded_at=reading.succeeded_at)
    succeeded = since is not None and (reading.succeeded_at or 0) > since
    outcomes.passes["queue", ""] = reading.completions or int(succeeded)
    for worker, passes in reading.completions_by_worker.items():
        outcomes.passes["worker", worker] = passes
    for job in (*reading.held, *reading.jobs):
        before = known.get(job.id) if known else None
        count = failed_attempts(job) - (failed_attempts(before) if before else 0)
        if before and job.state == "dead" and before.state != "dead":
            count = max(1, count)
        at = job.failed_at or (job.since if job.state == "dead" or since is None else None)
        if since is not None and before is None:
            # A job may enter a bounded list long after it failed.
            count *= known is not None if at is None else at > since - policy.STAMP_SLACK_S
        if count <= 0:
            continue
        job = structs.replace(job, dependency=job.dependency or service_named_in(job.error))
        outcomes.failed.append(Failed(job, min(at or now, now), count))
        if since is not None:
            outcomes.failures += count
            if job.dependency:
                outcomes.dependency_errors[job.dependency] += count
    outcomes.failed.sort(key=lambda failed: failed.at)
    return outcomes
