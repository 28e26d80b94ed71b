"""The statements of the run ledger that concern one cron: what starts, beats and pings need.

A transaction that decides something about a cron begins with `lock`, and so has the cron to
itself. Only heartbeats and the sweep change a run without it, by conditional updates.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import bindparam as given

from headway.model.cron_runs import Cron, Run, State
from headway.store.cron_tables import crons, hearing, runs
from headway.store.database import Store

_THE_CRON = crons.c.name == given("of")
_OF_CRON = runs.c.cron == given("of")
_THE_RUN = _OF_CRON & (runs.c.id == given("run"))


def _in_state(state: State) -> sa.ColumnElement[bool]:
    return runs.c.state == sa.literal_column(f"'{state}'")


def _newest(state: State) -> sa.Select[Any]:
    newest = sa.select(sa.func.max(runs.c.started_at)).where(_OF_CRON, _in_state(state))
    at = newest.correlate(None).scalar_subquery()
    return sa.select(runs).where(_OF_CRON, _in_state(state), runs.c.started_at == at)


_NEWEST_FENCE = sa.select(crons.c.fence).where(_THE_CRON).scalar_subquery()
_STANDING = (runs.c.state, runs.c.fence, _NEWEST_FENCE)
_SET_RUN: dict[str, Any] = {column.name: given(column.name) for column in runs.columns}

_STATEMENTS: dict[str, sa.ClauseElement] = {
    "lock": sa.select(crons.c.fence, crons.c.registered).where(_THE_CRON).with_for_update(),
    "run": sa.select(runs).where(_THE_RUN).with_for_update(),
    "add": runs.insert().values(_SET_RUN).inline(),
    "standing": sa.select(*_STANDING).where(_THE_RUN),
    "beat": runs.update()
    .where(_THE_RUN, _in_state("running"))
    .values(last_beat_at=given("now"), progress=sa.func.coalesce(given("text"), runs.c.progress))
    .returning(*_STANDING),
    "newest": sa.union_all(
        _newest("running"), _newest("succeeded"), _newest("failed"), _newest("timed_out")
    ),
}
_COMPILED = {
    dialect.name: {name: str(sql.compile(dialect=dialect)) for name, sql in _STATEMENTS.items()}
    for dialect in (
        sa.make_url("sqlite://").get_dialect()(paramstyle="named"),
        sa.make_url("postgresql+psycopg://").get_dialect()(paramstyle="pyformat"),
    )
}

Standing = tuple[State, int | None, int]
"""A run's state and fencing token, and its cron's newest token."""


class CronRecords:
    def __init__(self, store: Store, connection: sa.Connection) -> None:
        self._store = store
        self._connection = connection
        self._compiled = _COMPILED[connection.dialect.name]

    def _rows(self, statement: str, **values: object) -> list[Any]:
        result = self._connection.exec_driver_sql(self._compiled[statement], values)
        return list(result) if result.returns_rows else []

    def lock(self, name: str) -> tuple[int, bool] | None:
        """Return the cron's newest token and whether it is registered; None if it has no row."""
        return next(iter(self._rows("lock", of=name)), None)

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
        return next((Run(*row) for row in self._rows("run", of=name, run=run_id)), None)

    def newest(self, name: str) -> list[Run]:
        """The latest run in each state that a ping can lead to."""
        return [Run(*row) for row in self._rows("newest", of=name)]

    def running(self, name: str) -> list[Run]:
        query = sa.select(runs).where(runs.c.cron == name, _in_state("running"))
        ordered = query.order_by(runs.c.id).with_for_update()
        return [Run(*row) for row in self._connection.execute(ordered)]

    def history(self, name: str, limit: int) -> list[Run]:
        query = sa.select(runs).where(runs.c.cron == name).order_by(runs.c.started_at.desc())
        return [Run(*row) for row in self._connection.execute(query.limit(limit))]

    def slot_taken(self, name: str, slot: float) -> bool:
        taken = sa.exists().where(runs.c.cron == name, runs.c.slot == slot)
        return bool(self._connection.scalar(sa.select(taken)))

    def add(self, run: Run) -> None:
        self._rows("add", **asdict(run))

    def save(self, run: Run) -> None:
        self._connection.execute(self._store.upsert(runs), asdict(run))

    def withdraw_missed(self, name: str, earliest: float, latest: float) -> None:
        self._connection.execute(
            runs.delete().where(
                _in_state("missed"),
                runs.c.cron == name,
                runs.c.started_at.between(earliest, latest),
            )
        )

    def standing(self, name: str, run_id: str) -> Standing | None:
        return next(iter(self._rows("standing", of=name, run=run_id)), None)

    def beat(self, name: str, run_id: str, progress: str | None, now: float) -> Standing | None:
        rows = self._rows("beat", of=name, run=run_id, text=progress, now=now)
        return rows[0] if rows else self.standing(name, run_id)

    def listening(self) -> tuple[float, float] | None:
        """From when until when some server is known to have been listening."""
        row = self._connection.execute(sa.select(hearing.c.since, hearing.c.at)).first()
        return (row.since, row.at) if row else None

    def pulse(self, now: float, longest_gap: float, *, interrupted: bool) -> None:
        """Note that a server is listening. A new store has had no outage."""
        broken = sa.true() if interrupted else hearing.c.at < now - longest_gap
        insert = self._store.insert(hearing).values(id=1, since=0.0, at=now)
        changes = {"at": now, "since": sa.case((broken, now), else_=hearing.c.since)}
        self._connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=changes))


@contextmanager
def reading(store: Store) -> Iterator[CronRecords]:
    with store.read() as connection:
        yield CronRecords(store, connection)


@contextmanager
def writing(store: Store) -> Iterator[CronRecords]:
    with store.write() as connection:
        yield CronRecords(store, connection)
