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

from headway.model.cron_runs import Cron, Declared, Host, Run, State
from headway.store.crons import hosts as expected
from headway.store.crons.tables import BRIEF_RUNS, THE_RUN, crons, hearing, hosts, runs
from headway.store.database import Store


def _newest(state: str) -> sa.Select[Any]:
    those = (runs.c.cron == given("of")) & (runs.c.state == state)
    at = sa.select(sa.func.max(runs.c.started_at)).where(those).correlate(None).scalar_subquery()
    return sa.select(runs).where(those, runs.c.started_at == at)


# Every ping or beat makes these, and they cost more to build than to run.
_THE_CRON = crons.c.name == given("of")
_LOCK = sa.select(crons.c.fence, crons.c.registered).where(_THE_CRON).with_for_update()
_DECLARED = sa.select(crons.c.declared).where(_THE_CRON)
_RUN = sa.select(runs).where(THE_RUN).with_for_update()
_NEWEST = sa.union_all(*map(_newest, ("running", "succeeded", "failed", "timed_out")))
_RUN_AND_FENCE = BRIEF_RUNS.add_columns(
    sa.select(crons.c.fence).where(_THE_CRON).scalar_subquery()
).where(THE_RUN)
_HAS_NOT_REPORTED = runs.c.late_state.is_(None) & runs.c.exit_code.is_(None) & ~runs.c.ended_itself
_MAY_BE_ALIVE = (runs.c.state == "running") | ((runs.c.state == "killed") & _HAS_NOT_REPORTED)
_BEAT = (
    runs.update()
    .where(THE_RUN, _MAY_BE_ALIVE)
    .values(
        last_beat_at=given("now"),
        progress=sa.func.coalesce(given("text"), runs.c.progress),
        output=sa.func.coalesce(given("tail"), runs.c.output),
    )
)
_NOW = given("now", type_=sa.Double)
_IS_BREAK = sa.func.abs(hearing.c.at - _NOW) > given("gap", type_=sa.Double)
_PULSE = hearing.update().values(at=_NOW, since=sa.case((_IS_BREAK, _NOW), else_=hearing.c.since))
_HOSTS = sa.select(hosts).where(hosts.c.cron == given("of")).order_by(hosts.c.name)
_THE_HOST = _HOSTS.where(hosts.c.name == given("on"))


def _on(host: str | None) -> sa.ColumnElement[bool]:
    """None stands for any host."""
    return sa.true() if host is None else runs.c.host == host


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

    def declared(self, name: str) -> Declared | None:
        found: Declared | None = self._connection.scalar(_DECLARED, {"of": name})
        return found

    def awaiting_retry(self, name: str) -> list[Run]:
        """The runs of `headway.cron` blocks whose tasks are to be tried again."""
        query = BRIEF_RUNS.where(runs.c.cron == name, runs.c.state == "running")
        found = self._runs(query.where(runs.c.steps.is_not(None)))
        return [run for run in found if run.is_waiting and not run.is_scheduled]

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

    def claimants(self, name: str, newest: int, host: str | None) -> list[Run]:
        """The runs that may hold the cron: those running, and the newest if it was killed."""
        query = sa.select(runs).where(
            runs.c.cron == name,
            runs.c.dead_after.is_not(None),
            runs.c.fence.is_not(None),  # A scheduler's run has none.
            _MAY_BE_ALIVE,
            _on(host),
            (runs.c.state == "running") | (runs.c.fence == newest),
        )
        return self._runs(query.order_by(runs.c.id).with_for_update())

    def newest_fence_on(self, name: str, host: str) -> int:
        query = sa.select(sa.func.max(runs.c.fence)).where(runs.c.cron == name, _on(host))
        return self._connection.scalar(query) or 0

    def heard_after(self, name: str, instant: float, host: str | None) -> list[Run]:
        """The runs that beat, and are running or have a beat or an end after that instant."""
        times = (runs.c.last_beat_at, runs.c.finished_at, runs.c.late_at)
        later = sa.or_(runs.c.state == "running", *(at > instant for at in times))
        query = BRIEF_RUNS.where(runs.c.cron == name, runs.c.dead_after.is_not(None), later)
        query = query.where(runs.c.state != "skipped", _on(host))
        found = self._runs(query.order_by(runs.c.started_at))
        return [run for run in found if not run.is_scheduled]

    def note_overlap(self, run: Run, other: Run) -> None:
        update = runs.update().where(THE_RUN).values(overlapped=other.id)
        self._connection.execute(update, {"of": run.cron, "run": run.id})

    def history(
        self,
        name: str,
        limit: int,
        state: State | None = None,
        host: str | None = None,
        before: tuple[float, str] | None = None,
    ) -> list[Run]:
        """Newest first. `before` is a start and an id, as runs may share a start."""
        query = sa.select(runs).where(runs.c.cron == name, _on(host))
        if state:
            query = query.where(runs.c.state == state)
        if before:
            query = query.where(sa.tuple_(runs.c.started_at, runs.c.id) < before)
        return self._runs(query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit))

    def count_states(self, name: str, host: str | None) -> dict[str, int]:
        query = sa.select(runs.c.state, sa.func.count()).where(runs.c.cron == name, _on(host))
        return {row[0]: row[1] for row in self._connection.execute(query.group_by(runs.c.state))}

    def hosts(self, name: str) -> list[Host]:
        return [Host(*row) for row in self._connection.execute(_HOSTS, {"of": name})]

    def host(self, name: str, host: str) -> Host | None:
        row = self._connection.execute(_THE_HOST, {"of": name, "on": host}).first()
        return Host(*row) if row else None

    def keep_host(self, host: Host) -> None:
        insert = self._store.insert(hosts).values(asdict(host))
        changes = {"started_at": host.started_at, "judged_until": host.judged_until}
        self._connection.execute(
            insert.on_conflict_do_update(index_elements=["cron", "name"], set_=changes)
        )

    def forget_hosts(self, gone: Sequence[Host]) -> None:
        expected.forget(self._connection, gone)

    def run_and_fence(self, name: str, run_id: str) -> tuple[Run, int] | None:
        """The run, without its output, and its cron's newest token."""
        row = self._connection.execute(_RUN_AND_FENCE, {"of": name, "run": run_id}).first()
        return (Run(*row[:-1]), row[-1]) if row else None

    def beat(
        self, name: str, run_id: str, progress: str | None, output: str | None, now: float
    ) -> None:
        values = {"of": name, "run": run_id, "text": progress, "tail": output, "now": now}
        self._connection.execute(_BEAT, values)

    def slot_taken(self, name: str, slot: float, host: str | None) -> bool:
        taken = sa.exists().where(runs.c.cron == name, runs.c.slot == slot, _on(host))
        return bool(self._connection.scalar(sa.select(taken)))

    def drop(self, run: Run) -> None:
        self._connection.execute(runs.delete().where(runs.c.cron == run.cron, runs.c.id == run.id))

    def add(self, run: Run) -> None:
        self._connection.execute(runs.insert(), asdict(run))

    def replace(self, run: Run) -> None:
        values = {"of": run.cron, "run": run.id, **asdict(run)}
        del values["cron"], values["id"]
        self._connection.execute(runs.update().where(THE_RUN), values)

    def withdraw_missed(
        self, name: str, earliest: float, latest: float, host: str | None = None
    ) -> None:
        self._connection.execute(
            runs.delete().where(
                runs.c.state == "missed",
                runs.c.cron == name,
                runs.c.started_at.between(earliest, latest),
                _on(host) | ~runs.c.per_host,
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
        values = {"now": now, "gap": -1.0 if interrupted else longest_gap}
        if not self._connection.execute(_PULSE, values).rowcount:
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
