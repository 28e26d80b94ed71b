"""The restarts that have been run. Each is written down before it starts."""

from typing import NamedTuple

import sqlalchemy as sa

from headway.store.database import Store
from headway.store.incidents.tables import restarts


class Past(NamedTuple):
    number: int
    """Of the target's latest restart; 0 if it has had none."""
    times: list[float]
    """Of its latest restarts, newest first."""
    shared_at: float | None
    """When the same command last ran for another target."""


def past(db: sa.Connection, target: str, command: int, most: int) -> Past:
    own = restarts.select().where(restarts.c.target == target).order_by(restarts.c.number.desc())
    rows = db.execute(own.limit(most)).all()
    shared = sa.select(sa.func.max(restarts.c.at)).where(
        restarts.c.command == command, restarts.c.target != target
    )
    return Past(rows[0].number if rows else 0, [row.at for row in rows], db.scalar(shared))


def claim(
    store: Store, db: sa.Connection, target: str, number: int, command: int, now: float
) -> bool:
    """False if another server has taken that number first."""
    insert = store.insert(restarts).values(target=target, number=number, at=now, command=command)
    claimed = db.execute(insert.on_conflict_do_nothing().returning(restarts.c.number))
    return claimed.first() is not None
