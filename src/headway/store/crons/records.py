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

from headway.model.cron_runs import Cron, Run
from headway.store.crons.tables import BRIEF_RUNS, THE_RUN, crons, hearing, runs
from headway.store.database import Store


def _newest(state: str) -> sa.Select[Any]:
    those = (runs.c.cron == given("of")) & (runs.c.state == state)
    at = sa.select(sa.func.max(runs.c.started_at)).where(those).correlate(None).scalar_subquery()
    return sa.select(runs).where(those, runs.c.started_at == at)


# Every ping or beat makes these, and they cost more to build than to run.
_THE_CRON = crons.c.name == given("of")
_LOCK = sa.select(crons.c.fence, crons.c.registered).where(_THE_CRON).with_for_update()
_RUN = sa.select(runs).where(THE_RUN).with_for_update()
_NEWEST = sa.union_all(*map(_newest, ("running", "succeeded", "failed", "timed_out")))
_RUN_AND_FENCE = BRIEF_RUNS.add_columns(
    sa.select(crons.c.fence).where(_THE_CRON).scalar_subquery()
).where(THE_RUN)
_HAS_NOT_REPORTED = runs.c.late_state.is_(None) & runs.c.exit_code.is_(None)
_MAY_BE_ALIVE = (runs.c.state == "running") | ((runs.c.state == "killed") & _HAS_NOT_REPORTED)
_BEAT = (
    runs.update()
    .where(THE_RUN, _MAY_BE_ALIVE)
    .values(last_beat_at=given("now"), progress=sa.func.coalesce(given("text"), runs.c.progress))
)


class CronRecords:
    def __init__(self, store: Store, connection: sa.Connection) -> None:
        self._store = store
        self._connection = connection

    def _runs(self, statement: sa.Executable, **values: object) -> list[Run]:
        return [Run(*row) for row in self._connection.execute(statement, values)]

    def lock(self, name: str) -> tuple[int, bool] | None:
        """Return the cron's newest token and whether it is registered; None if it has no row."""
        row = self._connection.execute(_LOCK, {"of": name}).first()
        return (row.fence, row.registered) if row else None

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
        return next(iter(self._runs(_RUN, of=name, run=run_id)), None)

    def newest(self, name: str) -> list[Run]:
        """The latest run in each state that a ping can lead to."""
        return self._runs(_NEWEST, of=name)

    def claimants(self, name: str, newest: int) -> list[Run]:
        """The runs that may hold the cron: those running, and the newest if it was killed."""
        query = sa.select(runs).where(
            runs.c.cron == name,
            runs.c.dead_after.is_not(None),
            _MAY_BE_ALIVE,
            (runs.c.state == "running") | (runs.c.fence == newest),
        )
        return self._runs(query.order_by(runs.c.id).with_for_update())

    def heard_after(self, name: str, instant: float) -> list[Run]:
        """The runs that beat, and are running or have a beat or an end after that instant."""
        times = (runs.c.last_beat_at, runs.c.finished_at, runs.c.late_at)
        later = sa.or_(runs.c.state == "running", *(at > instant for at in times))
        query = BRIEF_RUNS.where(runs.c.cron == name, runs.c.dead_after.is_not(None), later)
        return self._runs(query.where(runs.c.state != "skipped").order_by(runs.c.started_at))

    def note_overlap(self, run: Run, other: Run) -> None:
        update = runs.update().where(THE_RUN).values(overlapped=other.id)
        self._connection.execute(update, {"of": run.cron, "run": run.id})

    def history(self, name: str, limit: int) -> list[Run]:
        query = sa.select(runs).where(runs.c.cron == name).order_by(runs.c.started_at.desc())
        return self._runs(query.limit(limit))

    def run_and_fence(self, name: str, run_id: str) -> tuple[Run, int] | None:
        """The run, without its output, and its cron's newest token."""
        row = self._connection.execute(_RUN_AND_FENCE, {"of": name, "run": run_id}).first()
        return (Run(*row[:-1]), row[-1]) if row else None

    def beat(self, name: str, run_id: str, progress: str | None, now: float) -> None:
        self._connection.execute(_BEAT, {"of": name, "run": run_id, "text": progress, "now": now})

    def slot_taken(self, name: str, slot: float) -> bool:
        taken = sa.exists().where(runs.c.cron == name, runs.c.slot == slot)
        return bool(self._connection.scalar(sa.select(taken)))

    def drop(self, run: Run) -> None:
        self._connection.execute(runs.delete().where(runs.c.cron == run.cron, runs.c.id == run.id))

    def add(self, run: Run) -> None:
        self._connection.execute(runs.insert(), asdict(run))

    def replace(self, run: Run) -> None:
        values = {"of": run.cron, "run": run.id, **asdict(run)}
        del values["cron"], values["id"]
        self._connection.execute(runs.update().where(THE_RUN), values)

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
        is_break = sa.func.abs(hearing.c.at - now) > longest_gap
        since = now if interrupted else sa.case((is_break, now), else_=hearing.c.since)
        if not self._connection.execute(hearing.update().values(at=now, since=since)).rowcount:
            insert = self._store.insert(hearing).values(id=1, since=0.0, at=now)
            self._connection.execute(insert.on_conflict_do_nothing())


@contextmanager
def reading(store: Store) -> Iterator[CronRecords]:
    with store.read() as connection:
        yield CronRecords(store, connection)


@contextmanager
def writing(store: Store, *, durable: bool = True) -> Iterator[CronRecords]:
    with store.write(durable=durable) as connection:
        yield CronRecords(store, connection)
