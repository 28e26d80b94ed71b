"""The drills that are on. Each function is a part of its caller's transaction."""

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.drills import Drill
from headway.store.incidents.tables import drills


def standing(db: sa.Connection, now: float) -> list[Drill]:
    """The one renewed last comes last."""
    bodies = db.scalars(sa.select(drills.c.body).where(drills.c.until > now))
    found = (msgpack.decode(body, type=Drill) for body in bodies)
    return sorted(found, key=lambda drill: drill.renewed_at)


def put(db: sa.Connection, drill: Drill, now: float) -> None:
    db.execute(drills.delete().where((drills.c.id == drill.id) | (drills.c.until <= now)))
    body = msgpack.encode(drill)
    db.execute(drills.insert(), {"id": drill.id, "until": drill.until, "body": body})


def remove(db: sa.Connection, drill_id: str) -> None:
    db.execute(drills.delete().where(drills.c.id == drill_id))
