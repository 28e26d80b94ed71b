"""Reads incidents for people: lists, timelines, deliveries and counts."""

from collections import Counter
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from msgspec import Meta, Struct
from msgspec.structs import asdict

from headway.model.incidents import (
    Companion,
    Counts,
    DeliveryState,
    Entry,
    Incident,
    IncidentDetail,
    IncidentPage,
    Moment,
    Silence,
)
from headway.store.incidents import deliveries, search, silences
from headway.store.incidents.records import IS_OPEN, decode_problem, is_acknowledged, storable
from headway.store.incidents.silences import moment
from headway.store.incidents.tables import entries, incidents, outbox

MAX_LISTED = 1000
MAX_ID = 2**31 - 1
MAX_SEARCHED = 10_000
"""How many incidents one page of a search looks at."""


class IncidentQuery(Struct, frozen=True, forbid_unknown_fields=True):
    target: str | None = None
    q: Annotated[str, Meta(max_length=300)] | None = None
    """Words that must all be in its target, cause, status, summary or labels, or be its id."""
    state: Literal["open", "resolved"] | None = None
    since: Moment | None = None
    """With `until`, a span at some time in which the incident was open."""
    until: Moment | None = None
    before: Annotated[int, Meta(ge=1, le=MAX_ID)] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LISTED)] = 100


def page(db: sa.Connection, wanted: IncidentQuery, now: float) -> IncidentPage:
    terms = search.terms_of(wanted.q or "")
    looked_at = MAX_SEARCHED if terms else wanted.limit
    query = incidents.select().order_by(incidents.c.id.desc()).limit(looked_at + 1)
    if wanted.target is not None:
        query = query.where(incidents.c.target == storable(wanted.target))
    if wanted.state:
        query = query.where(IS_OPEN if wanted.state == "open" else ~IS_OPEN)
    if wanted.since:
        query = query.where(IS_OPEN | (incidents.c.resolved_at >= wanted.since.timestamp()))
    if wanted.until:
        query = query.where(incidents.c.opened_at <= wanted.until.timestamp())
    if wanted.before:
        query = query.where(incidents.c.id < wanted.before)
    read = db.execute(query).all()
    fitting = (row for row in read[:looked_at] if not terms or _fits(terms, row))
    rows = list(islice(fitting, wanted.limit))
    last = rows[-1] if next(fitting, None) else read[-2] if len(read) > looked_at else None
    standing, tallies = silences.standing(db, now), deliveries.tallies(db, [r.id for r in rows])
    found = [_incident(row, tallies[row.id], standing, now) for row in rows]
    return IncidentPage(found, last.id if last else None)


def _fits(terms: list[str], row: sa.Row[Any]) -> bool:
    return search.fits(terms, row.id, row.target, decode_problem(row.body))


def detail(db: sa.Connection, incident_id: int, now: float) -> IncidentDetail | None:
    """With its latest MAX_LISTED entries and deliveries, oldest first."""
    row = db.execute(incidents.select().where(incidents.c.id == incident_id)).first()
    if row is None:
        return None
    lines = entries.select().where(entries.c.incident == incident_id).order_by(entries.c.id.desc())
    tally = deliveries.tallies(db, [incident_id])[incident_id]
    return IncidentDetail(
        **asdict(_incident(row, tally, silences.standing(db, now), now)),
        timeline=[
            Entry(moment(line.at), line.kind, line.text, line.status, line.cause)
            for line in reversed(db.execute(lines.limit(MAX_LISTED)).all())
        ],
        deliveries=deliveries.latest(db, incident_id, MAX_LISTED),
        sent_with=_companions(db, incident_id),
    )


def _companions(db: sa.Connection, incident_id: int) -> list[Companion]:
    """Those that are open first."""
    query = incidents.select().where(incidents.c.id.in_(deliveries.sent_with(incident_id)))
    rows = db.execute(query.order_by(~IS_OPEN, incidents.c.id).limit(MAX_LISTED))
    found = ((row, decode_problem(row.body)) for row in rows)
    return [Companion(row.id, row.target, _state(row), p.status, p.cause) for row, p in found]


def _state(row: sa.Row[Any]) -> Literal["open", "resolved"]:
    return "open" if row.resolved_at is None else "resolved"


def counts(db: sa.Connection) -> Counts:
    wanted = [IS_OPEN, outbox.c.state == "pending", outbox.c.state == "failed"]
    return Counts(*(db.execute(sa.select(sa.func.count()).where(w)).scalar_one() for w in wanted))


def _incident(
    row: sa.Row[Any], tally: Counter[DeliveryState], standing: list[Silence], now: float
) -> Incident:
    problem, is_open = decode_problem(row.body), row.resolved_at is None
    silence = silences.covering(standing, row.target, now) if is_open else None
    acknowledged = is_acknowledged(row, row.resolved_at or now)
    return Incident(
        id=row.id,
        target=row.target,
        state=_state(row),
        status=problem.status,
        cause=problem.cause,
        subject=problem.subject,
        summary=problem.summary if is_open else problem.dated_summary or problem.summary,
        advice=problem.advice,
        evidence=problem.evidence,
        as_of=_optional(problem.as_of),
        runbook=problem.runbook,
        labels=problem.labels,
        opened_at=moment(row.opened_at),
        resolved_at=_optional(row.resolved_at),
        acknowledged_at=_optional(row.acknowledged_at) if acknowledged else None,
        acknowledged_until=_optional(row.acknowledged_until) if acknowledged else None,
        acknowledged_by=row.acknowledged_by if acknowledged else None,
        accepted_at=_optional(row.accepted_at),
        silenced_until=silence.ends_at if silence else None,
        withheld=row.withheld,
        drill=row.drill,
        failed_deliveries=tally["failed"],
        pending_deliveries=tally["pending"],
        sent_deliveries=tally["delivered"],
    )


def _optional(instant: float | None) -> datetime | None:
    return None if instant is None else moment(instant)
