"""Writes incidents and their timelines. Each function is a part of its caller's transaction."""

from typing import Any

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.causes import row_of
from headway.model.incidents import EntryKind, OpenIncident, Problem, Withheld
from headway.store.incidents.tables import entries, incidents

MAX_TEXT = 2000
IS_OPEN = incidents.c.resolved_at.is_(None)
decode_problem = msgpack.Decoder(Problem).decode

_UNACKNOWLEDGED = {"acknowledged_at": None, "acknowledged_until": None, "acknowledged_by": None}


def storable(text: str) -> str:
    """Cut to length, and without NUL, which PostgreSQL refuses."""
    return text[:MAX_TEXT].replace("\0", "\ufffd")


def is_acknowledged(row: sa.Row[Any], now: float) -> bool:
    until = row.acknowledged_until
    return row.acknowledged_at is not None and (until is None or now < until)


def open_incidents(db: sa.Connection, now: float) -> dict[str, OpenIncident]:
    """By target, oldest first."""
    rows = sorted(db.execute(incidents.select().where(IS_OPEN)), key=lambda row: row.id)
    return {
        row.target: OpenIncident(
            row.id,
            row.target,
            decode_problem(row.body),
            row.opened_at,
            row.withheld,
            is_acknowledged(row, now),
            row.drill,
            row.accepted_at is not None,
        )
        for row in rows
    }


def open_id(db: sa.Connection, target: str) -> int | None:
    query = sa.select(incidents.c.id).where(IS_OPEN, incidents.c.target == target)
    found: int | None = db.scalar(query)
    return found


def add(
    db: sa.Connection, target: str, problem: Problem, now: float, drill: bool = False
) -> OpenIncident:
    values = {"target": target, "opened_at": now, "drill": drill, "body": msgpack.encode(problem)}
    incident_id = db.execute(incidents.insert().returning(incidents.c.id), values).scalar_one()
    return OpenIncident(incident_id, target, problem, now, drill=drill)


def set_problem(db: sa.Connection, incident_id: int, problem: Problem) -> None:
    _change(db, incident_id, body=msgpack.encode(problem))


def set_withheld(db: sa.Connection, incident_id: int, withheld: Withheld | None) -> None:
    _change(db, incident_id, withheld=withheld)


def set_real(db: sa.Connection, incident_id: int) -> None:
    _change(db, incident_id, drill=False)


def resolve(db: sa.Connection, incident_id: int, now: float) -> None:
    _change(db, incident_id, resolved_at=now)


def acknowledge(
    db: sa.Connection, incident_id: int, by: str | None, until: float | None, now: float
) -> bool:
    """Returns whether the incident was open."""
    query = sa.select(incidents.c.body).where(IS_OPEN, incidents.c.id == incident_id)
    if (body := db.scalar(query.with_for_update())) is None:
        return False
    _change(db, incident_id, acknowledged_at=now, acknowledged_until=until, acknowledged_by=by)
    if row_of(decode_problem(body).cause).needs_review:
        _change(db, incident_id, reviewed_at=now)
    return True


def row_by_id(db: sa.Connection, incident_id: int) -> sa.Row[Any]:
    return db.execute(incidents.select().where(incidents.c.id == incident_id)).one()


def latest_id(db: sa.Connection, target: str) -> int | None:
    query = sa.select(sa.func.max(incidents.c.id)).where(incidents.c.target == target)
    found: int | None = db.scalar(query)
    return found


def accept(db: sa.Connection, incident_id: int, now: float) -> None:
    _change(db, incident_id, accepted_at=now)


def unacknowledge(db: sa.Connection, incident_id: int) -> None:
    _change(db, incident_id, **_UNACKNOWLEDGED)


def reviews(db: sa.Connection) -> dict[str, float]:
    """For each queue, when its dead jobs were last acknowledged."""
    query = sa.select(incidents.c.target, incidents.c.reviewed_at)
    rows = db.execute(query.where(incidents.c.reviewed_at > 0).order_by(incidents.c.reviewed_at))
    return {row.target: row.reviewed_at for row in rows}


def acceptances(db: sa.Connection, since: float) -> dict[str, float]:
    """For each queue, when its trouble was last accepted as normal."""
    query = sa.select(incidents.c.target, incidents.c.accepted_at)
    rows = db.execute(
        query.where(incidents.c.accepted_at > since).order_by(incidents.c.accepted_at)
    )
    return {row.target: row.accepted_at for row in rows}


def add_entry(
    db: sa.Connection,
    incident_id: int,
    kind: EntryKind,
    text: str,
    now: float,
    problem: Problem | None = None,
) -> None:
    values = {"incident": incident_id, "at": now, "kind": kind, "text": storable(text)}
    about = {"status": problem.status, "cause": problem.cause} if problem else {}
    db.execute(entries.insert(), values | about)


def has_just_said(db: sa.Connection, incident_id: int, text: str, since: float) -> bool:
    query = sa.select(entries.c.text, entries.c.at).where(entries.c.incident == incident_id)
    last = db.execute(query.order_by(entries.c.id.desc()).limit(1)).first()
    return last is not None and last.text == storable(text) and last.at >= since


def last_entry(db: sa.Connection, incident_id: int, kind: EntryKind) -> str | None:
    query = sa.select(entries.c.text).where(
        entries.c.incident == incident_id, entries.c.kind == kind
    )
    text: str | None = db.scalar(query.order_by(entries.c.id.desc()).limit(1))
    return text


def _change(db: sa.Connection, incident_id: int, **values: object) -> None:
    db.execute(incidents.update().where(incidents.c.id == incident_id), values)
