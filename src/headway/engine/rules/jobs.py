"""Single jobs in trouble: `poison`, `orphaned` and `dead_jobs`."""

from collections import defaultdict
from collections.abc import Iterator

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.levels import worst
from headway.model.readings import Job
from headway.model.samples import UNKNOWN_ERROR, Orphan, Suspect
from headway.model.status import Basis

MAX_NAMED = 3


class Poison(TypedFinding, frozen=True):
    cause = "poison"
    suspect: Suspect
    others_pass: bool

    @property
    def subject(self) -> str | None:
        return self.suspect.job.id

    @property
    def basis(self) -> Basis:
        job = self.suspect.job
        return Basis(dependency=job.dependency, attempts=job.attempts, kills=self.suspect.kills)


class LoneJobFailsInCalls(Poison, frozen=True):
    """With no other job to compare, the service is the likelier culprit."""

    cause = "dependency"

    @property
    def subject(self) -> str | None:
        return self.suspect.job.dependency


class Epidemic(TypedFinding, frozen=True):
    cause = "failing"
    jobs: int
    example: Job

    @property
    def subject(self) -> str | None:
        return self.example.error or UNKNOWN_ERROR


class EpidemicInCalls(Epidemic, frozen=True):
    cause = "dependency"

    @property
    def subject(self) -> str | None:
        return self.example.dependency


def poisonous(f: Features) -> list[Suspect]:
    return [
        suspect
        for suspect in f.facts.suspects
        if suspect.kills >= policy.POISON_KILLS
        or (
            suspect.job.attempts > f.limits.max_attempts
            and suspect.strikes + suspect.kills >= policy.POISON_STRIKES
        )
    ]


def poison(f: Features) -> Iterator[Poison | Epidemic]:
    alike: dict[str, list[Suspect]] = defaultdict(list)
    for suspect in poisonous(f):
        alike[suspect.job.dependency or suspect.job.error or ""].append(suspect)
    for group in alike.values():
        if len(group) >= policy.EPIDEMIC_JOBS and not group[0].kills:
            job = group[0].job
            yield (EpidemicInCalls if job.dependency else Epidemic)("warning", len(group), job)
            continue
        for suspect in group[:MAX_NAMED]:
            others_pass = (f.facts.succeeded_at or 0) > suspect.first_failed_at
            is_own = others_pass or suspect.kills >= policy.POISON_KILLS
            kind = Poison if is_own or not suspect.job.dependency else LoneJobFailsInCalls
            yield kind("warning", suspect, others_pass)


class GoingRound(TypedFinding, frozen=True):
    cause = "poison"
    redeliveries: int
    acks: int
    span_s: float


def going_round(f: Features) -> Iterator[GoingRound]:
    """Poison with no name: far more redeliveries than there are messages to explain them."""
    if f.sees.reports or f.latest.unacked is None:
        return
    samples = f.trend.since(f.now - f.spans.sustained - f.latest.lag_s)
    if not (again := sum(sample.flow.redeliveries or 0 for sample in samples)):
        return
    acks = sum(sample.flow.completions or 0 for sample in samples)
    held = max((sample.unacked or 0) + (sample.pending.count or 0) for sample in samples)
    if again > f.limits.max_attempts * (acks + held + 1):
        yield GoingRound("warning", again, acks, f.now - samples[0].at)


class Orphaned(TypedFinding, frozen=True):
    cause = "orphaned"
    first: Orphan
    orphans: list[Orphan]

    @property
    def subject(self) -> str:
        return self.first.job.id


def orphaned(f: Features) -> Iterator[Orphaned]:
    # A job that is requeued at once, as brokers do for a lost child, is not worth a word.
    orphans = [orphan for orphan in f.facts.orphans if f.now - orphan.since >= f.spans.silence]
    if not orphans:
        return
    # The job that was running tells more than those that were only prefetched.
    first = min(orphans, key=lambda orphan: orphan.job.state != "running")
    levels = [
        (f.limits.run if orphan.job.state == "running" else f.limits.wait).level(f.age(orphan.job))
        for orphan in orphans
        if not orphan.lost
    ]
    yield Orphaned(worst(["warning", *levels]), first, orphans)


class DeadJobs(TypedFinding, frozen=True):
    cause = "dead_jobs"
    latest: Job
    count: int

    @property
    def subject(self) -> str:
        return self.latest.id


def dead_jobs(f: Features) -> Iterator[DeadJobs]:
    if (dead := f.facts.dead) and (dead[0].since or f.now) > f.reviewed_at:
        count = max(len(dead), sum(sample.flow.deaths for sample in f.window))
        yield DeadJobs("warning", dead[0], count)
