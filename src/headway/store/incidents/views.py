"""Reads incidents for people: lists, timelines, deliveries and counts."""

from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from msgspec import Meta, Struct
from msgspec.structs import asdict

from headway.model.incidents import (
    Counts,
    Delivery,
    Entry,
    Incident,
    IncidentDetail,
    IncidentPage,
    Moment,
    Silence,
)
from headway.store.incidents import silences
from headway.store.incidents.records import IS_OPEN, decode_problem, is_acknowledged, storable
from headway.store.incidents.silences import moment
from headway.store.incidents.tables import entries, incidents, members, outbox

MAX_LISTED = 1000
MAX_ID = 2**31 - 1

_TOLD = members.join(
    outbox, (outbox.c.thread == members.c.thread) & (outbox.c.channel == members.c.channel)
)
_FAILED = (
    sa.select(sa.func.count())
    .select_from(_TOLD)
    .where(members.c.incident == incidents.c.id, outbox.c.state == "failed")
    .scalar_subquery()
)
_INCIDENTS = sa.select(incidents, _FAILED.label("failed"))


class IncidentQuery(Struct, frozen=True, forbid_unknown_fields=True):
    target: str | None = None
    state: Literal["open", "resolved"] | None = None
    since: Moment | None = None
    """With `until`, a span at some time in which the incident was open."""
    until: Moment | None = None
    before: Annotated[int, Meta(ge=1, le=MAX_ID)] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LISTED)] = 100


def page(db: sa.Connection, wanted: IncidentQuery, now: float) -> IncidentPage:
    query = _INCIDENTS.order_by(incidents.c.id.desc()).limit(wanted.limit + 1)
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
    standing = silences.standing(db, now)
    found = [_incident(row, standing, now) for row in db.execute(query)]
    more = len(found) > wanted.limit
    return IncidentPage(found[: wanted.limit], found[-2].id if more else None)


def detail(db: sa.Connection, incident_id: int, now: float) -> IncidentDetail | None:
    """With its latest MAX_LISTED entries and deliveries, oldest first."""
    row = db.execute(_INCIDENTS.where(incidents.c.id == incident_id)).first()
    if row is None:
        return None
    lines = entries.select().where(entries.c.incident == incident_id).order_by(entries.c.id.desc())
    sent = sa.select(outbox).select_from(_TOLD).where(members.c.incident == incident_id)
    sent = sent.order_by(outbox.c.seq.desc())
    return IncidentDetail(
        **asdict(_incident(row, silences.standing(db, now), now)),
        timeline=[
            Entry(moment(line.at), line.kind, line.text, line.status, line.cause)
            for line in reversed(db.execute(lines.limit(MAX_LISTED)).all())
        ],
        deliveries=[_delivery(r) for r in reversed(db.execute(sent.limit(MAX_LISTED)).all())],
    )


def counts(db: sa.Connection) -> Counts:
    wanted = [IS_OPEN, outbox.c.state == "pending", outbox.c.state == "failed"]
    return Counts(*(db.execute(sa.select(sa.func.count()).where(w)).scalar_one() for w in wanted))


def _incident(row: sa.Row[Any], standing: list[Silence], now: float) -> Incident:
    problem, is_open = decode_problem(row.body), row.resolved_at is None
    silence = silences.covering(standing, row.target, now) if is_open else None
    acknowledged = is_acknowledged(row, row.resolved_at or now)
    return Incident(
        id=row.id,
        target=row.target,
        state="open" if is_open else "resolved",
        status=problem.status,
        cause=problem.cause,
        subject=problem.subject,
        summary=problem.summary,
        advice=problem.advice,
        evidence=problem.evidence,
        opened_at=moment(row.opened_at),
        resolved_at=_optional(row.resolved_at),
        acknowledged_at=_optional(row.acknowledged_at) if acknowledged else None,
        acknowledged_until=_optional(row.acknowledged_until) if acknowledged else None,
        acknowledged_by=row.acknowledged_by if acknowledged else None,
        accepted_at=_optional(row.accepted_at),
        silenced_until=silence.ends_at if silence else None,
        withheld=row.withheld,
        drill=row.drill,
        failed_deliveries=row.failed,
    )


def _delivery(row: sa.Row[Any]) -> Delivery:
    return Delivery(
        id=row.id,
        channel=row.channel,
        incident_id=row.thread,
        event=row.event,
        state=row.state,
        attempts=row.attempts,
        created_at=moment(row.created_at),
        finished_at=_optional(row.finished_at),
        next_attempt_at=moment(row.due_at) if row.state == "pending" else None,
        error=row.error,
    )


def _optional(instant: float | None) -> datetime | None:
    return None if instant is None else moment(instant)
