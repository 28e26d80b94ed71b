"""Spans of time in which nothing is sent about the targets that fit a glob."""

from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import sqlalchemy as sa

from headway.model.incidents import Silence
from headway.store.database import Store
from headway.store.incidents.tables import silences

_LOCK = 0x53494C45


def moment(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, UTC)


def standing(db: sa.Connection, now: float) -> list[Silence]:
    """Those in force and those to come, earliest first."""
    query = silences.select().where(silences.c.ends_at > now).order_by(silences.c.starts_at)
    return [_silence(row) for row in db.execute(query)]


def covering(found: Iterable[Silence], target: str, now: float) -> Silence | None:
    """Of the silences in force for a target, the one that ends last."""
    at = moment(now)
    in_force = (s for s in fitting(found, target) if s.starts_at <= at < s.ends_at)
    return max(in_force, key=lambda silence: silence.ends_at, default=None)


def fitting(found: Iterable[Silence], target: str) -> list[Silence]:
    return [s for s in found if s.target == target or fnmatchcase(target, s.target)]


def take_turn(store: Store, db: sa.Connection) -> None:
    """Until the transaction ends, no other adds a silence. SQLite has one writer anyway."""
    if not store.is_sqlite:
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))


def extend(db: sa.Connection, silence: Silence, ends_at: float) -> Silence:
    update = silences.update().where(silences.c.id == silence.id, silences.c.ends_at < ends_at)
    row = db.execute(update.values(ends_at=ends_at).returning(silences)).first()
    return _silence(row) if row else silence


def add(
    db: sa.Connection, target: str, span: tuple[float, float], reason: str | None, by: str | None
) -> Silence:
    values = {"target": target, "starts_at": span[0], "ends_at": span[1], "reason": reason}
    return _silence(
        db.execute(silences.insert().returning(silences), values | {"author": by}).one()
    )


def remove(db: sa.Connection, silence_id: int, now: float) -> Silence | None:
    delete = silences.delete().where(silences.c.id == silence_id, silences.c.ends_at > now)
    row = db.execute(delete.returning(silences)).first()
    return _silence(row) if row else None


def _silence(row: sa.Row[Any]) -> Silence:
    return Silence(
        id=row.id,
        target=row.target,
        starts_at=moment(row.starts_at),
        ends_at=moment(row.ends_at),
        reason=row.reason,
        by=row.author,
    )
