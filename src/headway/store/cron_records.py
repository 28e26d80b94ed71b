"""The statements of the run ledger that concern one cron: what starts, beats and pings need.

A transaction that decides something about a cron begins with `lock`, and so has the cron to
itself. Only heartbeats and the sweep change a run without it, by conditional updates.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict

from headway.model.cron_runs import Cron, Run, State
from headway.store import cron_statements as sql
from headway.store.cron_tables import crons, hearing, runs
from headway.store.database import Store

Standing = tuple[State, int | None, int]
"""A run's state and fencing token, and its cron's newest token."""


class CronRecords:
    def __init__(self, store: Store, connection: sa.Connection) -> None:
        self._store = store
        self._connection = connection

    def _rows(self, statement: sa.ClauseElement, **values: object) -> list[Any]:
        return sql.execute(self._connection, statement, values)

    def lock(self, name: str) -> tuple[int, bool] | None:
        """Return the cron's newest token and whether it is registered; None if it has no row."""
        return next(iter(self._rows(sql.LOCK, of=name)), None)

    def cron(self, name: str) -> Cron | None:
        row = self._connection.execute(sa.select(crons).where(crons.c.name == name)).first()
        return Cron(*row) if row else None

    def add_crons(self, names: Sequence[str]) -> None:
        insert = self._store.insert(crons).on_conflict_do_nothing()
        self._connection.execute(insert, [asdict(Cron(name)) for name in names])

    def change_cron(self, name: str, **values: object) -> None:
        self._connection.execute(crons.update().where(crons.c.name == name).values(values))

    def count_registered(self) -> int:
        query = sa.select(sa.func.count()).where(crons.c.registered)
        return self._connection.execute(query).scalar_one()

    def run(self, name: str, run_id: str) -> Run | None:
        """The run, locked against the sweep until the transaction ends."""
        return next((Run(*row) for row in self._rows(sql.RUN, of=name, run=run_id)), None)

    def newest(self, name: str) -> list[Run]:
        """The latest run in each state that a ping can lead to."""
        return [Run(*row) for row in self._rows(sql.NEWEST, of=name)]

    def running(self, name: str) -> list[Run]:
        query = sa.select(runs).where(runs.c.cron == name, runs.c.state == "running")
        ordered = query.order_by(runs.c.id).with_for_update()
        return [Run(*row) for row in self._connection.execute(ordered)]

    def history(self, name: str, limit: int) -> list[Run]:
        query = sa.select(runs).where(runs.c.cron == name).order_by(runs.c.started_at.desc())
        return [Run(*row) for row in self._connection.execute(query.limit(limit))]

    def slot_taken(self, name: str, slot: float) -> bool:
        taken = sa.exists().where(runs.c.cron == name, runs.c.slot == slot)
        return bool(self._connection.scalar(sa.select(taken)))

    def drop(self, run: Run) -> None:
        self._connection.execute(runs.delete().where(runs.c.cron == run.cron, runs.c.id == run.id))

    def add(self, run: Run) -> None:
        self._rows(sql.ADD, **asdict(run))

    def replace(self, run: Run) -> None:
        self._rows(sql.REPLACE, of=run.cron, run=run.id, **asdict(run))

    def withdraw_missed(self, name: str, earliest: float, latest: float) -> None:
        self._connection.execute(
            runs.delete().where(
                runs.c.state == "missed",
                runs.c.cron == name,
                runs.c.started_at.between(earliest, latest),
            )
        )

    def listening(self) -> tuple[float, float] | None:
        """From when until when some server is known to have been listening."""
        row = self._connection.execute(sa.select(hearing.c.since, hearing.c.at)).first()
        return (row.since, row.at) if row else None

    def pulse(self, now: float, longest_gap: float, *, interrupted: bool) -> None:
        """Note that a server is listening. A new store has had no outage."""
        if interrupted:  # The clock may have stepped back, and a dead run would outlive the step.
            ahead = runs.update().where(runs.c.state == "running", runs.c.last_beat_at > now + 1)
            self._connection.execute(ahead.values(last_beat_at=now))
        if not self._rows(sql.PULSE, now=now, gap=-1.0 if interrupted else longest_gap):
            insert = self._store.insert(hearing).values(id=1, since=0.0, at=now)
            self._connection.execute(insert.on_conflict_do_nothing())


@contextmanager
def reading(store: Store) -> Iterator[CronRecords]:
    with store.read() as connection:
        yield CronRecords(store, connection)


@contextmanager
def writing(store: Store) -> Iterator[CronRecords]:
    with store.write() as connection:
        if not connection.in_transaction():
            connection.begin()  # Or it would not commit what the driver alone has run.
        yield CronRecords(store, connection)


def standing(store: Store, name: str, run_id: str) -> Standing | None:
    return next(iter(sql.execute_alone(store, sql.STANDING, of=name, run=run_id)), None)


def beat(store: Store, name: str, run_id: str, progress: str | None, now: float) -> Standing | None:
    rows = sql.execute_alone(store, sql.BEAT, of=name, run=run_id, text=progress, now=now)
    return rows[0] if rows else standing(store, name, run_id)
