"""The statements that every ping and heartbeat makes, compiled once and run by the driver itself.

Through SQLAlchemy's execution each would cost about as much as the rest of the request.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as given
from sqlalchemy.dialects import sqlite

from headway.store.cron_tables import crons, hearing, runs
from headway.store.database import Store


def _in_state(state: str) -> sa.ColumnElement[bool]:
    return runs.c.state == sa.literal_column(f"'{state}'")


def _newest(state: str) -> sa.Select[Any]:
    those = (runs.c.cron == given("of")) & _in_state(state)
    at = sa.select(sa.func.max(runs.c.started_at)).where(those).correlate(None).scalar_subquery()
    return sa.select(runs).where(those, runs.c.started_at == at)


_THE_CRON = crons.c.name == given("of")
_THE_RUN = (runs.c.cron == given("of")) & (runs.c.id == given("run"))
_STANDING = (
    runs.c.state,
    runs.c.fence,
    sa.select(crons.c.fence).where(_THE_CRON).scalar_subquery(),
)
_HEARD: dict[str, Any] = {
    "last_beat_at": given("now"),
    "progress": sa.func.coalesce(given("text"), runs.c.progress),
}

LOCK = sa.select(crons.c.fence, crons.c.registered).where(_THE_CRON).with_for_update()
RUN = sa.select(runs).where(_THE_RUN).with_for_update()
NEWEST = sa.union_all(*map(_newest, ("running", "succeeded", "failed", "timed_out")))
ADD = runs.insert().inline()
REPLACE = runs.update().where(_THE_RUN).values({c.name: given(c.name) for c in list(runs.c)[2:]})
STANDING = sa.select(*_STANDING).where(_THE_RUN)
BEAT = runs.update().where(_THE_RUN, _in_state("running")).values(_HEARD).returning(*_STANDING)
_IS_BREAK = sa.func.abs(hearing.c.at - given("now")) > given("gap")
PULSE = (
    hearing.update()
    .values(at=given("now"), since=sa.case((_IS_BREAK, given("now")), else_=hearing.c.since))
    .returning(hearing.c.id)
)


@cache
def _sql(statement: sa.ClauseElement, dialect: sa.Dialect) -> str:
    named = sqlite.dialect(paramstyle="named") if dialect.name == "sqlite" else dialect
    return str(statement.compile(dialect=named))


def execute(db: sa.Connection, statement: sa.ClauseElement, values: Mapping[str, Any]) -> list[Any]:
    driver: Any = db.connection.driver_connection
    try:
        cursor = driver.execute(_sql(statement, db.dialect), values)
        return [] if statement is ADD or statement is REPLACE else list(cursor.fetchall())
    except driver.Error as error:
        db.invalidate()
        raise sa.exc.DBAPIError(None, None, error) from error


def execute_alone(store: Store, statement: sa.ClauseElement, **values: object) -> list[Any]:
    """As a transaction in itself, which saves two trips to PostgreSQL."""
    if store.is_sqlite:
        with store.write(durable=False) if isinstance(statement, sa.Update) else store.read() as db:
            return execute(db, statement, values)
    with store.read() as db:
        driver: Any = db.connection.driver_connection
        driver.autocommit = True
        rows = execute(db, statement, values)  # On a fault the connection is thrown away.
        driver.autocommit = False
        return rows


def impatient(store: Store) -> Store | None:
    """A twin of a SQLite store that fails rather than wait for a lock, and never syncs the disk."""
    if not store.is_sqlite:
        return None
    twin = Store(store.engine.url.render_as_string())
    twin.close()
    pragmas = "PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0"
    sa.event.listen(twin.engine, "connect", lambda db, _: db.executescript(pragmas))
    return twin
