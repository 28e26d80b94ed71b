"""Which drops and duplicates a queue is used to. Each kind comes in spells, with calm between."""

from headway.engine import policy
from headway.model.baselines import Baseline, KnownLoss
from headway.model.losses import DUPLICATED, Drop, Duplicate
from headway.model.samples import Sample

NEVER_USUAL = ("unknown_task", "unreadable", "evicted")
"""Nobody means jobs to go in these ways, so only a user can call them normal."""


def accept_key(kind: str, task: str | None) -> str:
    return f"lost {kind} {task or ''}"


def note(baseline: Baseline, sample: Sample, horizon: float) -> None:
    for known in baseline.losses.values():
        if known.jobs and sample.at - known.seen_at > horizon:
            _end_spell(known)
    for drop in sample.flow.drops:
        _note(baseline, drop.reason, drop, drop.count, sample.at)
    for duplicate in sample.flow.duplicates:
        _note(baseline, DUPLICATED, duplicate, 1, sample.at)


def _note(baseline: Baseline, kind: str, what: Drop | Duplicate, jobs: int, now: float) -> None:
    if (known := baseline.losses.get(kind)) is None:
        is_surprise = baseline.passed >= policy.ERRORS_KNOWN_PASSES
        known = baseline.losses[kind] = KnownLoss(is_surprise=is_surprise)
    if not known.jobs:
        known.since, known.calm_passes = now, baseline.passed - known.passed_at_last
        known.passed_at_first = baseline.passed
    known.jobs, known.seen_at, known.passed_at_last = known.jobs + jobs, now, baseline.passed
    if isinstance(what, Drop):
        known.drop = what
    elif not known.duplicate or known.jobs == 1 or what.times >= known.duplicate.times:
        known.duplicate = what


def _end_spell(known: KnownLoss) -> None:
    # A time in which nothing at all got through was an outage, however often it recurs.
    if known.passed_at_last > known.passed_at_first or known.jobs < policy.WIDE_JOBS:
        known.spells = sorted([*known.spells, known.jobs])[-policy.RECURRING :]
    known.jobs, known.is_surprise = 0, False


def usual_jobs(known: KnownLoss) -> float:
    """How many jobs a spell may take, going by those that have recurred."""
    return policy.SPELL_MARGIN * known.spells[0] if len(known.spells) >= policy.RECURRING else 0


def accept(known: KnownLoss, share: float) -> None:
    known.is_surprise = False
    known.accepted_share = max(known.accepted_share, policy.ACCEPTED_MARGIN * share)
