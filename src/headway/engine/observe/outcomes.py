"""Which jobs passed and failed since the last poll, from SDK reports or from a source alone."""

from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from msgspec import Struct, structs

from headway.engine import policy
from headway.model.error_text import error_type, service_named_in
from headway.model.limits import Limits
from headway.model.processes import Counted
from headway.model.readings import Job, QueueReading
from headway.model.samples import NO_RESULT, ErrorFlow, Scope, add_errors


class Failed(Struct, frozen=True):
    job: Job
    at: float
    count: int = 1
    """Failed attempts."""
    jobs: float = 1.0
    """How many different jobs it stands for, where only a sample is listed."""
    where: str | None = None
    expected: bool = False
    release: str | None = None


@dataclass
class Outcomes:
    passes: Counter[tuple[Scope, str]] = field(default_factory=Counter)
    failed: list[Failed] = field(default_factory=list)
    expected: list[Failed] = field(default_factory=list)
    """The failures that are only counted. They are not in `failed`."""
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
    if not counted.tally.failures:
        return []
    kinds = Counter[tuple[str, str | None]]()
    for failure in counted.tally.failures:
        kinds[failure.error, failure.task] += failure.count
    # A list that is cut short favours rare kinds, so the failures left out are of common ones.
    common = {kind for kind, n in kinds.items() if n >= policy.HALF * max(kinds.values())}
    left_out = max(0, counted.tally.failed - kinds.total())
    scale = 1 + left_out / max(1, sum(kinds[kind] for kind in common))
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
            ref=failure.ref,
        )
        jobs = scale if (failure.error, failure.task) in common else 1.0
        found.append(
            Failed(job, at, failure.count, jobs, failure.where, failure.expected, counted.release)
        )
    return found


def _without_result(counted: Counted) -> Failed:
    """Jobs that returned without done(). They may have swallowed a dependency's error."""
    jobs = counted.tally.succeeded - counted.tally.done
    calls = counted.tally.dependencies.items()
    swallowed = next((name for name, (_, errors) in calls if errors >= jobs), None)
    job = Job("", "running", worker=counted.worker, error=NO_RESULT, dependency=swallowed)
    return Failed(job, counted.at, count=jobs, jobs=jobs)


def set_expected_apart(outcomes: Outcomes, limits: Limits) -> None:
    """A job that ends in an expected error has come to its end as it should."""
    failed, outcomes.failed = outcomes.failed, []
    for each in failed:
        if not (each.expected or _is_expected(each.job, limits)):
            outcomes.failed.append(each)
            continue
        outcomes.expected.append(structs.replace(each, expected=True))
        if each.job.state == "dead":
            outcomes.recovered.add(each.job.id)


def _is_expected(job: Job, limits: Limits) -> bool:
    if not (job.error and (limits.expected_errors or limits.tasks)):
        return False
    globs = (*limits.expected_errors, *(limits.of_task(job.task).expected_errors or ()))
    kind = error_type(job.error)
    names = job.error, kind, kind.rpartition(".")[2]
    return any(fnmatchcase(name, glob) for glob in globs for name in names)


def error_flows(attempts: Outcomes, deaths: Outcomes) -> tuple[ErrorFlow, ...]:
    """A worker knows how an attempt failed, but only its table may know that it was the last."""
    failed = [each for each in (*attempts.failed, *attempts.expected) if each.job.id]
    if deaths is attempts:
        return add_errors(map(_error_flow, failed)) if failed else ()
    dead = {e.job.id: e for e in (*deaths.failed, *deaths.expected) if e.job.state == "dead"}
    flows = [structs.replace(_error_flow(each), attempts={}, retried=0) for each in dead.values()]
    for each in failed:
        flow = structs.replace(_error_flow(each), died=0, died_at=None, job_id="")
        flows.append(structs.replace(flow, retried=0) if each.job.id in dead else flow)
    return add_errors(flows) if flows else ()


def _error_flow(failed: Failed) -> ErrorFlow:
    job, jobs = failed.job, round(failed.jobs)
    last = max(failed_attempts(job), failed.count)
    numbers = range(last - failed.count + 1, min(last, policy.MOST_USUAL_ATTEMPTS) + 1)
    is_dead = job.state == "dead"
    return ErrorFlow(
        job.error,
        job.task,
        failed.where,
        job.dependency,
        failed.expected,
        attempts=dict.fromkeys(numbers, jobs),
        retried=jobs if last == failed.count and (last > 1 or not is_dead) else 0,
        died=jobs if is_dead else 0,
        died_at=failed.at if is_dead else None,
        job_id=job.id if is_dead else "",
    )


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
    for task, done in reading.tasks.items():
        outcomes.passes["task", task] = done.succeeded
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
