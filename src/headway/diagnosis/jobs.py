"""Single jobs in trouble: `poison`, `orphaned` and `dead_jobs`."""

from collections import defaultdict
from collections.abc import Iterator

from headway.diagnosis.outages import dependency_finding, failing_finding
from headway.diagnosis.situation import Situation
from headway.model.durations import say_duration
from headway.model.levels import worst
from headway.model.readings import Job
from headway.model.samples import Suspect
from headway.model.status import Finding
from headway.model.wording import counted

MAX_NAMED = 3
EPIDEMIC = 5
"""So many jobs that keep failing in the same way have a cause in common."""
KILLS = 2


def poisonous(s: Situation) -> list[Suspect]:
    return [
        suspect
        for suspect in s.facts.suspects
        if suspect.kills >= KILLS
        or (suspect.job.attempts > s.limits.max_attempts and suspect.strikes + suspect.kills >= 2)
    ]


def poison(s: Situation) -> Iterator[Finding]:
    alike: dict[str, list[Suspect]] = defaultdict(list)
    for suspect in poisonous(s):
        alike[suspect.job.dependency or suspect.job.error or ""].append(suspect)
    for group in alike.values():
        if len(group) >= EPIDEMIC and not group[0].kills:
            yield _epidemic(s, group)
        else:
            yield from (_poison(s, suspect) for suspect in group[:MAX_NAMED])


def going_round(s: Situation) -> Iterator[Finding]:
    """Poison with no name: far more redeliveries than there are messages to explain them."""
    if s.facts.instrumented or s.latest.unacked is None:
        return
    samples = s.trend.since(s.now - s.limits.recent - s.latest.lag_s)
    if not (again := sum(sample.flow.redeliveries or 0 for sample in samples)):
        return
    acks = sum(sample.flow.completions or 0 for sample in samples)
    held = max((sample.unacked or 0) + (sample.pending.count or 0) for sample in samples)
    if again > s.limits.max_attempts * (acks + held + 1):
        yield Finding(
            "poison",
            "warning",
            f"Workers keep handing messages back: {again:,} redeliveries against "
            f"{counted(acks, 'acknowledgement')} in {say_duration(s.now - samples[0].at)}.",
            "Find the message in the workers' log. Reject it without requeueing, or give the "
            "queue a delivery limit.",
            None,
            s.evidence(redeliveries=again, acks=acks),
        )


def _named(job: Job) -> str:
    return f"{job.id} ({job.task})" if job.task else job.id


def _poison(s: Situation, suspect: Suspect) -> Finding:
    job = suspect.job
    evidence = s.evidence(
        attempts=job.attempts,
        max_attempts=s.limits.max_attempts,
        workers_killed=suspect.kills or None,
        error=job.error,
        task=job.task,
        dependency=job.dependency,
    )
    others_pass = (s.facts.succeeded_at or 0) > suspect.first_failed_at
    if suspect.kills >= KILLS:
        what = f"has killed its worker {counted(suspect.kills, 'time')}"
    else:
        what = f"keeps failing: {counted(job.attempts, 'attempt')}"
        what += f", the last with {job.error}" if job.error else ""
        if job.dependency and not others_pass:
            # With no other job to compare, the service is the likelier culprit.
            summary = f"Job {_named(job)} {what}, in a call to {job.dependency}."
            return dependency_finding(job.dependency, "warning", summary, evidence)
    return Finding(
        "poison",
        "warning",
        f"Job {_named(job)} {what}." + (" Other jobs succeed." if others_pass else ""),
        "Take this job out of the queue, and limit its attempts.",
        job.id,
        evidence,
    )


def _epidemic(s: Situation, group: list[Suspect]) -> Finding:
    job = group[0].job
    error = job.error or "an unknown error"
    evidence = s.evidence(failed_jobs=len(group), error=error, attempts=job.attempts)
    summary = f"At least {len(group)} different jobs keep failing with {error}"
    if job.dependency:
        summary += f" in calls to {job.dependency}."
        return dependency_finding(job.dependency, "warning", summary, evidence)
    return failing_finding(error, "warning", f"{summary}.", evidence)


def orphaned(s: Situation) -> Iterator[Finding]:
    # A job that is requeued at once, as brokers do for a lost child, is not worth a word.
    orphans = [orphan for orphan in s.facts.orphans if s.now - orphan.since >= s.limits.silence]
    if not orphans:
        return
    # The job that was running tells more than those that were only prefetched.
    first = min(orphans, key=lambda orphan: orphan.job.state != "running")
    job = first.job
    levels = [
        (s.limits.run if orphan.job.state == "running" else s.limits.wait).level(s.age(orphan.job))
        for orphan in orphans
        if not orphan.lost
    ]
    worker = f"its worker {job.worker}" if job.worker else "its worker"
    if first.lost:
        summary = (
            f"Job {_named(job)} is lost: {worker} went away {say_duration(s.now - first.since)} "
            "ago while running it, and the broker has no copy."
        )
        advice = "Enqueue it again if it is still needed, and find out why the worker died."
    else:
        state = "marked as running" if job.state == "running" else "reserved"
        summary = (
            f"Job {_named(job)} has been {state} for {say_duration(s.age(job))}, "
            f"but {worker} is gone."
        )
        advice = "Requeue it if it is safe to run twice, and find out why the worker died."
    if len(orphans) > 1:
        summary += f" {counted(len(orphans) - 1, 'more job')} went the same way."
    evidence = s.evidence(
        orphans=len(orphans),
        lost=sum(orphan.lost for orphan in orphans),
        age_s=s.age(job),
        worker=job.worker,
    )
    yield Finding("orphaned", worst(["warning", *levels]), summary, advice, job.id, evidence)


def dead_jobs(s: Situation) -> Iterator[Finding]:
    if not s.facts.dead:
        return
    job = s.facts.dead[0]
    count = max(len(s.facts.dead), sum(sample.flow.deaths for sample in s.window))
    error = f", with {job.error}" if job.error else ""
    when = f"{say_duration(s.age(job))} ago{error}"
    if count == 1:
        summary = f"Job {_named(job)} ran out of attempts {when}."
    else:
        summary = f"{count:,} jobs ran out of attempts. The latest was {_named(job)}, {when}."
    advice = f"Review {'it: it' if count == 1 else 'them: they'} will not run again."
    evidence = s.evidence(died=count, latest_s=s.age(job), error=job.error, task=job.task)
    yield Finding("dead_jobs", "warning", summary, advice, job.id, evidence)
