"""What people, pages and remedies may ask of incidents. It works on any server of a store."""

import glob
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from headway.incidents import acceptance, silence_targets
from headway.model.acceptance import AcceptRequest
from headway.model.durations import DAY_S, parse_duration, say_duration
from headway.model.incidents import (
    AckRequest,
    Counts,
    EntryKind,
    IncidentDetail,
    IncidentPage,
    Problem,
    Silence,
    SilenceRequest,
    StuckChannel,
)
from headway.model.limits import Limits
from headway.model.settings import UnusableInput
from headway.store.database import Store
from headway.store.incidents import deliveries, records, silences
from headway.store.incidents import pruning as incident_pruning
from headway.store.incidents import views as incident_views
from headway.store.incidents.views import IncidentQuery
from headway.store.queues import baselines

MAX_SILENCES = 1000
FURTHEST_START_S = 366 * DAY_S
REPEAT_S = 60.0
"""The same request within this time is a second click."""
OVERTAKEN_S = 5.0


class Prospect(NamedTuple):
    """What accepting an incident as normal would do, and what stands against it."""

    effect: str
    obstacle: str | None


class IncidentActions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def page(self, query: IncidentQuery, now: float) -> IncidentPage:
        with self._store.read() as db:
            return incident_views.page(db, query, now)

    def detail(self, incident_id: int, now: float) -> IncidentDetail | None:
        with self._store.read() as db:
            return incident_views.detail(db, incident_id, now)

    def counts(self) -> Counts:
        with self._store.read() as db:
            return incident_views.counts(db)

    def stuck_channels(self) -> list[StuckChannel]:
        with self._store.read() as db:
            return deliveries.stuck(db)

    def problem(self, incident_id: int) -> Problem:
        """For an incident that exists."""
        with self._store.read() as db:
            return records.decode_problem(records.row_by_id(db, incident_id).body)

    def note(self, target: str, kind: EntryKind, text: str, now: float) -> bool:
        """Add a line to the timeline of the target's open incident. False if it has none."""
        with self._store.write() as db:
            if incident_id := records.open_id(db, records.storable(target)):
                records.add_entry(db, incident_id, kind, text, now)
        return incident_id is not None

    def acknowledge(self, incident_id: int, request: AckRequest, now: float) -> bool:
        """Returns whether the incident was open. Raises UnusableInput."""
        seconds = None if request.duration is None else _seconds(request.duration)
        what = f"Acknowledged for {say_duration(seconds)}" if seconds else "Acknowledged"
        with self._store.write() as db:
            if not records.acknowledge(db, incident_id, request.by, seconds and now + seconds, now):
                return False
            _say_once(
                db, incident_id, "acknowledged", signed(what, request.by, request.reason), now
            )
        return True

    def unacknowledge(self, incident_id: int, now: float) -> None:
        """For an incident that exists. Its channels are reminded of it at once."""
        with self._store.write() as db:
            row = records.row_by_id(db, incident_id)
            if row.resolved_at is None and records.is_acknowledged(row, now):
                records.unacknowledge(db, incident_id)
                _say_once(db, incident_id, "unacknowledged", "The acknowledgement was ended.", now)

    def prospect(self, incident_id: int, limits: Limits, now: float) -> Prospect:
        """For an incident that exists. `limits` are those of its target."""
        with self._store.read() as db:
            row = records.row_by_id(db, incident_id)
            is_latest = records.latest_id(db, row.target) == incident_id
        problem = records.decode_problem(row.body)
        baseline = baselines.load(self._store, row.target)
        aside = baseline.set_aside if baseline else None
        case = acceptance.Candidate(
            row.target, problem, row.resolved_at, row.drill, is_latest, aside
        )
        return Prospect(acceptance.effect(problem), acceptance.obstacle(case, limits, now))

    def accept(self, incident_id: int, request: AcceptRequest, now: float) -> None:
        """The leader finds it in the store, and has the queue's baseline learn it."""
        with self._store.write() as db:
            records.accept(db, incident_id, now)
            text = signed("Accepted as normal", request.by, request.reason)
            _say_once(db, incident_id, "accepted", text, now)

    def silence(
        self,
        request: SilenceRequest,
        now: float,
        only: str | None = None,
        known: Collection[str] = (),
    ) -> Silence:
        """For the request's glob, or for `only` that very target. Raises UnusableInput.

        `known` has all the targets that are watched.
        """
        if only and request.target:
            raise UnusableInput("target: leave it out, as the incident has its own")
        target = glob.escape(only) if only else silence_targets.checked(request.target or "", known)
        starts_at, ends_at = _span(request, now)
        with self._store.write() as db:
            silences.take_turn(self._store, db)
            standing = silences.standing(db, now)
            if same := next((s for s in standing if _repeats(s, target, request, starts_at)), None):
                made = silences.extend(db, same, ends_at)
            elif len(standing) >= MAX_SILENCES:
                raise UnusableInput(f"there are {MAX_SILENCES:,} silences already; end some")
            else:
                made = silences.add(db, target, (starts_at, ends_at), request.reason, request.by)
        return with_matches(made, [only] if only else known)

    def silences(self, now: float) -> list[Silence]:
        with self._store.read() as db:
            return silences.standing(db, now)

    def end_silence(self, silence_id: int, now: float) -> Silence | None:
        with self._store.write() as db:
            return silences.remove(db, silence_id, now)

    def prune(self, now: float) -> None:
        with self._store.write() as db:
            incident_pruning.prune(db, now)


def signed(what: str, by: str | None, reason: str | None) -> str:
    return what + (f" by {by}" if by else "") + (f": {reason}" if reason else ".")


def with_matches(silence: Silence, known: Collection[str]) -> Silence:
    matches = silence_targets.fitting(silence.target, known)
    warning = None if matches else silence_targets.warning(silence.target, known)
    return replace(silence, matches=matches, warning=warning)


def _repeats(silence: Silence, target: str, request: SilenceRequest, starts_at: float) -> bool:
    is_same = (silence.target, silence.by, silence.reason) == (target, request.by, request.reason)
    # Of two requests at once, the later may have been stored first.
    after = starts_at - silence.starts_at.timestamp()
    return is_same and -OVERTAKEN_S < after < REPEAT_S and starts_at <= silence.ends_at.timestamp()


def _say_once(db: sa.Connection, incident_id: int, kind: EntryKind, text: str, now: float) -> None:
    if not records.has_just_said(db, incident_id, text, now - REPEAT_S):
        records.add_entry(db, incident_id, kind, text, now)


def _span(request: SilenceRequest, now: float) -> tuple[float, float]:
    if request.duration is None:
        raise UnusableInput('for: is required, such as "2h"')
    starts_at = request.starts_at.timestamp() if request.starts_at else now
    ends_at = starts_at + _seconds(request.duration)
    if ends_at <= now:
        raise UnusableInput("starts_at: that silence would be over already")
    if starts_at > now + FURTHEST_START_S:
        raise UnusableInput("starts_at: must be within a year")
    return starts_at, ends_at


def _seconds(duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError as error:
        raise UnusableInput(f"for: {error}") from None
