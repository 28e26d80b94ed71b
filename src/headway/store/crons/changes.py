"""Which crons have changed since a reader last looked, through whichever server.

Triggers note each change to a cron, its hosts or its runs, except one that leaves a run running.
They only add rows, so writers never wait for each other here. A note's mark is a counter on
SQLite. On PostgreSQL it is the transaction's id, and those may be committed in any order.
"""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from headway.store.crons.tables import changes
from headway.store.database import Store

KEPT = 20_000
_DROPPED = ""
"""In place of a cron's name: the notes up to this mark are gone."""

_NEWEST = sa.select(sa.func.coalesce(sa.func.max(changes.c.mark), 0))
_OLDEST = changes.select().order_by(changes.c.mark, changes.c.cron).limit(1)
_SNAPSHOT = sa.text("SELECT txid_current_snapshot()::text")
_NEWS = sa.select(changes.c.cron).where(
    changes.c.mark.between(given("first"), given("last"))
    | changes.c.mark.in_(given("pending", expanding=True))
)


class Position(NamedTuple):
    """All marks below `next` have been seen, except those that are pending."""

    next: int
    pending: tuple[int, ...] = ()

    @property
    def first_unseen(self) -> int:
        return min((self.next, *self.pending))


def _position(db: sa.Connection) -> Position:
    if db.dialect.name == "sqlite":
        return Position(db.execute(_NEWEST).scalar_one() + 1)
    _, following, going = db.execute(_SNAPSHOT).scalar_one().split(":")
    return Position(int(following), tuple(int(each) for each in going.split(",") if each))


def since(db: sa.Connection, seen: Position | None) -> tuple[set[str] | None, Position]:
    """The names, or None if any cron may have changed. Read the crons after this, not before."""
    position = _position(db)
    if seen is None or position.next < seen.next:
        return None, position
    if position == seen:
        return set(), position
    marks = {"first": seen.next, "last": position.next - 1, "pending": list(seen.pending)}
    names = set(db.scalars(_NEWS, marks))
    oldest = db.execute(_OLDEST).first()
    has_gap = oldest and oldest.cron == _DROPPED and seen.first_unseen <= oldest.mark
    return None if has_gap else names, position


def trim(store: Store) -> None:
    with store.write(durable=False) as db:
        settled = changes.c.mark < _position(db).first_unseen
        newest_first = sa.select(changes.c.mark).where(settled).order_by(changes.c.mark.desc())
        if (mark := db.scalar(newest_first.offset(KEPT).limit(1))) is not None:
            db.execute(changes.delete().where(changes.c.mark <= mark))
            db.execute(changes.insert(), {"mark": mark, "cron": _DROPPED})
