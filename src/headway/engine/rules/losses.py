"""Work is lost or done twice, with no failure: `broker_full`, `dropped` and `duplicated`."""

from collections.abc import Iterator

from headway.engine import policy
from headway.engine.baselines import losses
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.baselines import KnownLoss, SetAside
from headway.model.levels import Status
from headway.model.losses import DUPLICATED, BrokerTrouble, Drop, Duplicate, Hazard
from headway.model.status import Basis

_OVERHELD = "overheld"


class BrokerFull(TypedFinding, frozen=True):
    cause = "broker_full"
    role = "cause"
    answers = "what ails the broker"
    source: str
    trouble: BrokerTrouble

    @property
    def subject(self) -> str:
        return self.source


def broker_full(f: Features) -> Iterator[BrokerFull]:
    for trouble in sorted(f.facts.broker, key=lambda each: not each.is_acute):
        yield BrokerFull("critical" if trouble.is_acute else "warning", f.around.source, trouble)


class Dropped(TypedFinding, frozen=True):
    cause = "dropped"
    role = "cause"
    latest: Drop
    jobs: int
    share: float | None
    """Of the jobs that have lately left the queue; None if the others cannot be counted."""
    since: float

    @property
    def subject(self) -> str:
        return self.latest.reason

    @property
    def basis(self) -> Basis:
        return Basis(task=self.latest.task)

    def began(self, f: Features) -> float:
        return self.since

    def set_aside(self, aside: SetAside, f: Features) -> None:
        reason = self.latest.reason
        if reason in losses.NEVER_USUAL:
            aside.keys.add(losses.accept_key(reason, self.latest.task))
        else:
            aside.lost_shares[reason] = max(aside.lost_shares.get(reason, 0), self.share or 1)


def dropped(f: Features) -> Iterator[Dropped]:
    for reason, known in f.baseline.losses.items():
        if not (known.jobs and known.drop):
            continue
        drops = [each for s in f.window for each in s.flow.drops if each.reason == reason]
        if reason in losses.NEVER_USUAL:
            accepted = f.baseline.accepted
            drops = [d for d in drops if losses.accept_key(reason, d.task) not in accepted]
        if not drops:
            continue
        share = _share(f, known, sum(each.count for each in drops))
        if reason in losses.NEVER_USUAL or not _is_usual(known, share, reason == "revoked"):
            yield Dropped(_status(f, known, share), drops[-1], known.jobs, share, known.since)


def _share(f: Features, known: KnownLoss, lost: int) -> float | None:
    if f.sees.successes != "counted":
        return None
    others = sum(s.flow.completions or 0 for s in f.window if s.at >= known.since)
    # One or two jobs are no share of the moment in which they went.
    return lost / (lost + others + (known.calm_passes if lost < policy.MANY_JOBS else 0))


def _is_usual(known: KnownLoss, share: float | None, is_asked_for: bool) -> bool:
    if (share or 1) <= known.accepted_share or known.jobs <= losses.usual_jobs(known):
        return True
    if is_asked_for:
        # Somebody cancels these jobs on purpose. It is a fault only if it hits job after job.
        is_lasting = known.seen_at - known.since >= policy.LASTING_S
        return not (is_lasting and known.jobs >= policy.MANY_JOBS and (share or 0) > policy.HALF)
    if known.is_surprise or share is None:
        return False
    is_many = known.jobs >= policy.MANY_JOBS
    return share <= (policy.USUAL_LOST_SHARE if is_many else policy.UNKNOWN_SHARE)


def _status(f: Features, known: KnownLoss, share: float | None) -> Status:
    goes_on = f.now - known.seen_at < f.limits.wait.warn
    has_lasted = known.seen_at - known.since >= f.limits.wait.critical
    is_grave = f.latest.consumers == 0 or (share or 0) >= policy.CRITICAL_SHARE
    return "critical" if goes_on and has_lasted and is_grave else "warning"


class RanTwice(TypedFinding, frozen=True):
    cause = "duplicated"
    answers = "what runs twice"
    worst: Duplicate
    repeats: int
    since: float

    @property
    def subject(self) -> str:
        return self.worst.job_id

    @property
    def basis(self) -> Basis:
        return Basis(task=self.worst.task)

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys |= {losses.accept_key(each, self.worst.task) for each in (DUPLICATED, _OVERHELD)}


def ran_twice(f: Features) -> Iterator[RanTwice]:
    known = f.baseline.losses.get(DUPLICATED)
    if not (known and known.duplicate and known.jobs > losses.usual_jobs(known)):
        return
    if losses.accept_key(DUPLICATED, known.duplicate.task) not in f.baseline.accepted:
        yield RanTwice("warning", known.duplicate, known.jobs, known.since)


class WillRunTwice(TypedFinding, frozen=True):
    cause = "duplicated"
    answers = "what runs twice"
    hazard: Hazard

    @property
    def subject(self) -> str | None:
        return self.hazard.job_id

    @property
    def basis(self) -> Basis:
        return Basis(task=self.hazard.task)

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(losses.accept_key(_OVERHELD, self.hazard.task))


def will_run_twice(f: Features) -> Iterator[WillRunTwice]:
    for hazard in f.facts.hazards:
        if losses.accept_key(_OVERHELD, hazard.task) not in f.baseline.accepted:
            # A job that is only near the timeout may yet finish in time.
            yield WillRunTwice("warning", hazard, quiet=hazard.held_s < hazard.timeout_s)
