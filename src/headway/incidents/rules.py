"""When an incident opens, changes and resolves. All pure, so history can be replayed."""

from msgspec import Struct
from msgspec.structs import replace

from headway.model.incidents import Event, Problem


class Holds(Struct, frozen=True):
    """For how long something must be seen without a break before it is believed."""

    worse: float = 0.0
    """A problem that is new."""
    better: float = 0.0
    """A recovery, a lower level, or the return of an earlier cause."""
    settle: float = 0.0
    """After a restart or a break in the readings, verdicts are too kind for this long."""
    gap: float = float("inf")
    """Readings that are further apart have a break between them."""


class Reading(Struct, frozen=True):
    """One look at a target."""

    target: str
    problem: Problem | None = None
    holds: Holds = Holds()
    known: bool = True
    """False if the target cannot be read: it is then neither better nor worse."""
    critical_after: float | None = None
    """A problem that lasts this long is for the channels of critical level too."""
    ending: str = "It is well again."
    """What to say if this reading resolves an incident."""


class Case(Struct, frozen=True):
    """What the rules remember of a target. `problem` is that of its open incident."""

    problem: Problem | None = None
    acknowledged: bool = False
    topics: frozenset[tuple[str, str | None]] = frozenset()
    """All that the incident has been about."""
    seen_at: float | None = None
    trusted_from: float = 0.0
    troubled_since: float | None = None
    well_since: float | None = None
    other_since: float | None = None
    """Since when there has been a problem, and not the incident's own."""
    absent_since: float | None = None
    """Since when the incident's own problem has not been seen."""


def advance(case: Case, reading: Reading, now: float) -> tuple[Case, Event | None]:
    if not reading.known:
        return replace(case, seen_at=None), None
    case = _heard(case, reading.holds, now)
    if reading.problem is None:
        return _well(case, reading.holds, now)
    case = replace(case, well_since=None, troubled_since=_first(case.troubled_since, now))
    problem, old = _aged(case, reading.problem, reading.critical_after, now), case.problem
    if old and _is_same(old, problem, case.acknowledged):
        return replace(case, problem=problem, other_since=None, absent_since=None), None
    case = replace(
        case, other_since=_first(case.other_since, now), absent_since=_first(case.absent_since, now)
    )
    if not _is_believed(case, problem, reading.holds, now):
        return case, None
    return replace(
        case,
        problem=problem,
        acknowledged=case.acknowledged and old is not None and _is_easing(old, problem),
        topics=case.topics | {each.topic for each in (old, problem) if each},
        other_since=None,
        absent_since=None,
    ), "changed" if old else "opened"


def gravity(problem: Problem) -> tuple[bool, bool]:
    return not problem.quiet, problem.level == "critical"


def _first(since: float | None, now: float) -> float:
    return now if since is None else since


def _heard(case: Case, holds: Holds, now: float) -> Case:
    """Time in which nothing was seen counts towards no hold."""
    if case.seen_at is not None and 0 <= now - case.seen_at <= holds.gap:
        return replace(case, seen_at=now)
    return replace(
        case,
        seen_at=now,
        trusted_from=now + holds.settle,
        well_since=None,
        other_since=None,
        absent_since=None,
    )


def _has_lasted(case: Case, since: float | None, holds: Holds, now: float) -> bool:
    return now - max(_first(since, now), case.trusted_from) >= holds.better


def _well(case: Case, holds: Holds, now: float) -> tuple[Case, Event | None]:
    clean = Case(seen_at=now, trusted_from=case.trusted_from)
    if case.problem is None:
        return clean, None
    reviewed = case.acknowledged and case.problem.cause == "dead_jobs"
    if reviewed or _has_lasted(case, case.well_since, holds, now):
        return clean, "resolved"
    return replace(
        case,
        well_since=_first(case.well_since, now),
        absent_since=_first(case.absent_since, now),
        other_since=None,
    ), None


def _aged(case: Case, problem: Problem, critical_after: float | None, now: float) -> Problem:
    if critical_after is None:
        return problem
    was_critical = case.problem is not None and case.problem.level == "critical"
    is_old = now - _first(case.troubled_since, now) >= critical_after
    return replace(problem, level="critical") if was_critical or is_old else problem


def _is_same(old: Problem, new: Problem, acknowledged: bool) -> bool:
    if acknowledged and old.cause == "dead_jobs" and old.subject != new.subject:
        return False
    return old.topic == new.topic and gravity(old) == gravity(new)


def _is_easing(old: Problem, new: Problem) -> bool:
    return new.quiet or (old.topic == new.topic and gravity(new) < gravity(old))


def _is_believed(case: Case, new: Problem, holds: Holds, now: float) -> bool:
    old = case.problem
    if old and not old.quiet and gravity(new) > gravity(old):
        return True
    if now - _first(case.other_since, now) < holds.worse:
        return False
    if old is None or gravity(new) > gravity(old):
        return True
    # Quick to rise and slow to fall, so that what flips back and forth is told once.
    is_news = new.topic not in case.topics or new.cause == old.cause == "dead_jobs"
    if gravity(new) == gravity(old) and is_news:
        return True
    return _has_lasted(case, case.absent_since, holds, now)
