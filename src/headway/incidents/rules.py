"""When an incident opens, changes and resolves. All pure, so history can be replayed."""

from msgspec import Struct
from msgspec.structs import replace

from headway.model.causes import row_of
from headway.model.incidents import Event, OpenIncident, Problem


class Holds(Struct, frozen=True):
    """For how long something must be seen without a break before it is believed."""

    worse: float = 0.0
    """A problem that is new."""
    better: float = 0.0
    """A recovery, a lower level, or the return of an earlier cause."""
    settle: float = 0.0
    """After a restart or a break in the assessments, verdicts are too kind for this long."""
    gap: float = float("inf")
    """Assessments that are further apart have a break between them."""
    aftermath: float = 0.0
    """For how long a backlog that grows is put down to the fault that came before it."""


class Assessment(Struct, frozen=True):
    """One look at a target."""

    target: str
    problem: Problem | None = None
    holds: Holds = Holds()
    known: bool = True
    """False if the target cannot be read: it is then neither better nor worse."""
    critical_after: float | None = None
    """A problem that lasts this long is for the channels of critical level too."""
    ending: str = "It is well again."
    """What to say if this assessment resolves an incident."""
    lingers: bool = False
    """Something is left that would not be sent by itself, but keeps a sent incident open."""


class TargetState(Struct, frozen=True):
    """What the rules remember of a target. `problem` is that of its open incident."""

    problem: Problem | None = None
    acknowledged: bool = False
    accepted: bool = False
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


def advance(
    state: TargetState, assessment: Assessment, now: float
) -> tuple[TargetState, Event | None]:
    if not assessment.known:
        return replace(state, seen_at=None), None
    state = _heard(state, assessment.holds, now)
    old, new = state.problem, assessment.problem
    if old and not old.quiet and _is_aftermath(state, old, assessment, now):
        absent_since = _first(state.absent_since, now)
        return replace(state, well_since=None, other_since=None, absent_since=absent_since), None
    if old and new and _is_unrelated(state, old, new):
        clean = TargetState(seen_at=now, trusted_from=state.trusted_from)
        return replace(clean, troubled_since=now, other_since=now), "resolved"
    if new is None or (new.quiet and old and not old.quiet):
        return _well(state, assessment.holds, now)
    state = replace(state, well_since=None, troubled_since=_first(state.troubled_since, now))
    problem = _aged(state, new, assessment.critical_after, now)
    if old and _is_same(old, problem, state.acknowledged):
        return replace(state, problem=problem, other_since=None, absent_since=None), None
    state = replace(
        state,
        other_since=_first(state.other_since, now),
        absent_since=_first(state.absent_since, now),
    )
    if not _is_believed(state, problem, assessment.holds, now):
        return state, None
    return replace(
        state,
        problem=problem,
        acknowledged=state.acknowledged and old is not None and _is_easing(old, problem),
        topics=state.topics | {each.topic for each in (old, problem) if each},
        other_since=None,
        absent_since=None,
    ), "changed" if old else "opened"


def resumed(state: TargetState, incident: OpenIncident | None) -> TargetState:
    """The store has the last word on what is open, and a state only holds the clocks."""
    if incident is None:
        return state if state.problem is None else TargetState()
    if state.problem is None:
        state = TargetState(troubled_since=incident.opened_at)
    return replace(
        state,
        problem=incident.problem,
        acknowledged=incident.acknowledged,
        accepted=incident.accepted,
    )


def gravity(problem: Problem) -> tuple[bool, bool]:
    return not problem.quiet, problem.level == "critical"


def _is_unrelated(state: TargetState, old: Problem, new: Problem) -> bool:
    """A fault must not seem to have begun when something else was first shown."""
    if not old.quiet or new.quiet or old.topic == new.topic:
        return False
    is_of_one_job = row_of(old.cause).family == "other" or old.basis.limit == "run"
    return is_of_one_job or state.well_since is not None


def _is_aftermath(state: TargetState, old: Problem, assessment: Assessment, now: float) -> bool:
    """An incident keeps its main cause while the backlog that it left is worked off."""
    new = assessment.problem
    if new is None or new.quiet:
        return assessment.lingers and not state.accepted and not row_of(old.cause).needs_review
    if row_of(new.cause).family != "slowness" or row_of(old.cause).family == "other":
        return False
    # Just after a restart, the wait may be all that can be seen of the old fault.
    if new.cause == old.cause or (gravity(new) > gravity(old) and now >= state.trusted_from):
        return False
    # If the backlog goes on growing, the workers have not come back in full.
    return new.cause == "late" or now - _first(state.absent_since, now) < assessment.holds.aftermath


def _first(since: float | None, now: float) -> float:
    return now if since is None else since


def _heard(state: TargetState, holds: Holds, now: float) -> TargetState:
    """Time in which nothing was seen counts towards no hold."""
    if state.seen_at is not None and 0 <= now - state.seen_at <= holds.gap:
        return replace(state, seen_at=now)
    return replace(
        state,
        seen_at=now,
        trusted_from=now + holds.settle,
        well_since=None,
        other_since=None,
        absent_since=None,
    )


def _has_lasted(state: TargetState, since: float | None, holds: Holds, now: float) -> bool:
    return now - max(_first(since, now), state.trusted_from) >= holds.better


def _well(state: TargetState, holds: Holds, now: float) -> tuple[TargetState, Event | None]:
    clean = TargetState(seen_at=now, trusted_from=state.trusted_from)
    if state.problem is None:
        return clean, None
    reviewed = state.acknowledged and row_of(state.problem.cause).needs_review
    if reviewed or state.accepted or _has_lasted(state, state.well_since, holds, now):
        return clean, "resolved"
    return replace(
        state,
        well_since=_first(state.well_since, now),
        absent_since=_first(state.absent_since, now),
        other_since=None,
    ), None


def _aged(
    state: TargetState, problem: Problem, critical_after: float | None, now: float
) -> Problem:
    if critical_after is None:
        return problem
    was_critical = state.problem is not None and state.problem.level == "critical"
    is_old = now - _first(state.troubled_since, now) >= critical_after
    return replace(problem, level="critical") if was_critical or is_old else problem


def _is_same(old: Problem, new: Problem, acknowledged: bool) -> bool:
    if acknowledged and row_of(old.cause).needs_review and old.subject != new.subject:
        return False
    return old.topic == new.topic and gravity(old) == gravity(new)


def _is_easing(old: Problem, new: Problem) -> bool:
    return new.quiet or (old.topic == new.topic and gravity(new) < gravity(old))


def _is_believed(state: TargetState, new: Problem, holds: Holds, now: float) -> bool:
    old = state.problem
    if old and gravity(new) > gravity(old) and (not old.quiet or old.topic == new.topic):
        return True
    if now - _first(state.other_since, now) < holds.worse:
        return False
    if old is None or gravity(new) > gravity(old):
        return True
    # Quick to rise and slow to fall, so that what flips back and forth is told once.
    is_again = new.cause == old.cause and row_of(new.cause).needs_review
    is_news = is_again or new.topic not in state.topics
    if gravity(new) == gravity(old) and is_news:
        return True
    return _has_lasted(state, state.absent_since, holds, now)
