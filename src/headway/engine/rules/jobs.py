"""Single jobs in trouble: `poison`, `orphaned` and `dead_jobs`."""

from collections import defaultdict
from collections.abc import Iterator

from headway.engine import policy
from headway.engine.baselines import errors
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.baselines import SetAside
from headway.model.error_text import error_kind
from headway.model.levels import worst
from headway.model.readings import Job
from headway.model.samples import UNKNOWN_ERROR, Orphan, Suspect
from headway.model.status import Basis

MAX_NAMED = 3
_ORPHANS = "jobs are orphaned"


class Poison(TypedFinding, frozen=True):
    cause = "poison"
    role = "cause"
    suspect: Suspect
    others_pass: bool

    @property
    def blames_service(self) -> bool:
        """With no other job to compare, the service is the likelier culprit."""
        is_own = self.others_pass or self.suspect.kills >= policy.POISON_KILLS
        return bool(self.suspect.job.dependency) and not is_own

    @property
    def named_cause(self) -> str:
        return "dependency" if self.blames_service else "poison"

    @property
    def subject(self) -> str | None:
        return self.suspect.job.dependency if self.blames_service else self.suspect.job.id

    @property
    def basis(self) -> Basis:
        job = self.suspect.job
        return Basis(dependency=job.dependency, attempts=job.attempts, kills=self.suspect.kills)

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(errors.accept_key(self.suspect.job.error))


class Epidemic(TypedFinding, frozen=True):
    cause = "failing"
    jobs: int
    example: Job

    @property
    def named_cause(self) -> str:
        return "dependency" if self.example.dependency else "failing"

    @property
    def subject(self) -> str | None:
        return self.example.dependency or self.example.error or UNKNOWN_ERROR

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(errors.accept_key(self.example.error))


def poisonous(f: Features) -> list[Suspect]:
    return [suspect for suspect in f.facts.suspects if _is_poison(f, suspect)]


def _is_poison(f: Features, suspect: Suspect) -> bool:
    job, limits = suspect.job, f.limits
    if suspect.kills >= policy.POISON_KILLS:
        return True
    if suspect.strikes + suspect.kills < policy.POISON_STRIKES and not _fails_alone(f, job):
        return False
    if limits.max_attempts:
        return job.attempts > limits.max_attempts
    is_early = (
        job.attempts >= policy.EARLY_POISON_ATTEMPTS
        and f.now - suspect.first_failed_at >= policy.EARLY_POISON_S
        and (suspect.passes >= policy.CONVINCING_PASSES or f.sees.successes == "unseen")
    )
    if job.attempts <= limits.most_attempts and not is_early:
        return False
    return not errors.retries_are_usual(f.baseline, job, f.spans.lately + limits.wait.warn)


def _fails_alone(f: Features, job: Job) -> bool:
    """With no success in sight, any few retries look like an outage. A pile tells a real one."""
    pile = f.baseline.pile
    if f.sees.successes != "unseen" or pile is None or job.failed_at is None:
        return False
    return job.failed_at > max(pile.ended_at, f.facts.watched_since)


def poison(f: Features) -> Iterator[Poison | Epidemic]:
    alike: dict[str, list[Suspect]] = defaultdict(list)
    for suspect in poisonous(f):
        alike[suspect.job.dependency or error_kind(suspect.job.error)].append(suspect)
    for group in alike.values():
        if len(group) >= policy.EPIDEMIC_JOBS and not group[0].kills:
            is_quiet = all(_may_end_by_itself(f, suspect) for suspect in group)
            yield Epidemic("warning", len(group), group[0].job, quiet=is_quiet)
            continue
        for suspect in group[:MAX_NAMED]:
            others_pass = (f.facts.succeeded_at or 0) > suspect.first_failed_at
            # A job that kills its worker also sends back all that the worker held.
            is_killer = suspect.kills >= policy.POISON_KILLS
            status = worst(["warning", f.usual_wait_limit.level(f.recent_wait_s * is_killer)])
            yield Poison(status, suspect, others_pass, quiet=_may_end_by_itself(f, suspect))


def _may_end_by_itself(f: Features, suspect: Suspect) -> bool:
    """Many systems give a job more than five attempts, and are through with them in a minute."""
    if suspect.kills >= policy.POISON_KILLS or f.limits.max_attempts or not f.limits.wait.default:
        return False
    is_young = f.now - suspect.first_failed_at < f.limits.wait.critical
    return is_young and suspect.job.attempts <= policy.MOST_USUAL_ATTEMPTS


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
    if any(sample.flow.drops for sample in samples):
        return  # A delivery limit ends their rounds.
    acks = sum(sample.flow.completions or 0 for sample in samples)
    held = max((sample.unacked or 0) + (sample.pending.count or 0) for sample in samples)
    if again > f.limits.most_attempts * (acks + held + 1):
        yield GoingRound("warning", again, acks, f.now - samples[0].at)


class Orphaned(TypedFinding, frozen=True):
    cause = "orphaned"
    role = "cause"
    first: Orphan
    orphans: list[Orphan]

    @property
    def subject(self) -> str:
        return self.first.job.id

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(_ORPHANS)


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
    status = worst(["warning", *levels])
    # One that the broker still has is often taken up again by itself.
    may_return = not any(orphan.lost for orphan in orphans)
    is_young = f.now - min(orphan.since for orphan in orphans) < f.limits.wait.critical
    is_quiet = may_return and is_young and f.is_quiet_at(status)
    if _ORPHANS not in f.baseline.accepted or status == "critical":
        yield Orphaned(status, first, orphans, quiet=is_quiet)


class DeadJobs(TypedFinding, frozen=True):
    cause = "dead_jobs"
    latest: Job
    count: int
    is_new_error: bool = False

    @property
    def subject(self) -> str:
        return self.latest.id

    @property
    def basis(self) -> Basis:
        return Basis(task=self.latest.task)

    def began(self, f: Features) -> float | None:
        return self.latest.since if self.is_new_error else None

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(errors.accept_key(self.latest.error))


def dead_jobs(f: Features) -> Iterator[DeadJobs]:
    """Deaths of the usual kinds are left to the rule on shares, unless each one matters."""
    told = [job for job in f.facts.dead if errors.each_death_matters(f.limits, job)]
    if told and (told[0].since or f.now) > f.around.reviewed_at:
        flows = (each for sample in f.window for each in sample.flow.errors if not each.expected)
        died = sum(each.died for each in flows if errors.each_death_matters(f.limits, each))
        yield DeadJobs("warning", told[0], max(len(told), died))
    for known in f.baseline.errors.values():
        new = known.novelty
        if (
            not new
            or errors.each_death_matters(f.limits, new.latest)
            or (new.latest.since or 0) <= f.around.reviewed_at
        ):
            continue
        if f.limits.failures or f.limits.of_task(new.latest.task).failures:
            continue
        if not new.is_surprise:
            yield DeadJobs("warning", new.latest, new.jobs, quiet=True)
        elif new.jobs < policy.WIDE_JOBS:
            # It may be the first of many, which would be another cause and another message.
            is_alone = f.baseline.passed - new.passed_before >= policy.ISOLATED_PASSES
            is_clear = new.jobs == 1 and is_alone and f.now - new.since >= f.spans.sustained
            is_quiet = not is_clear and f.now - new.since < f.limits.wait.critical
            yield DeadJobs("warning", new.latest, new.jobs, True, quiet=is_quiet)
