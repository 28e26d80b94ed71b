"""Any jobs table. Each change is one short transaction on one row, which is named by its id."""

import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import sqlalchemy as sa

from headway.model.canary import CanaryRow, CanaryRows
from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob, Order
from headway.plumbing.deadline import within
from headway.sources.sql.settings import SqlSettings, value_key
from headway.sources.sql.table import Condition, Row, Table, untyped
from headway.sources.sql.zones import LocalZone
from headway.writers.base import CanaryPosition, OutOfReach, Refused, Writer
from headway.writers.sql.database import WritableDatabase
from headway.writers.sql.values import Forms, Values, is_an_id

STORE_S = 1.0
"""How long an insert stays open, and with it SQLite's one lock, while its id is stored."""


class SqlWriter(Writer):
    progress_is_reported = True

    def __init__(self, settings: SqlSettings, timeout: float) -> None:
        self._settings, self._states = settings, settings.states.by_value()
        self._database = WritableDatabase(settings.url, timeout)
        self._forms: Forms | None = None
        self._zoned: tuple[Forms, Table] | None = None
        self._committed: dict[str, CanaryRow] = {}
        """The canaries that are known to have been in the table. Only those can finish."""
        self.canary_rows = CanaryRows()
        self._drills: dict[str, float | None] = {}
        """When each drill job was enqueued, as the table has it."""

    def send_canary(self, queue: str, now: float) -> None:
        with self._using(self._database.change()) as forms:
            forms.learn(now)
            at, given = CanaryRow("", now).enqueued_at, self._settings.canary_row or {}
            zoned = self._in_its_zone(forms, now).variant()
            # The row is known by this time, whichever zone is worked out later.
            zoned.zones = zoned.zones | {"enqueued_at": forms.table.zones["enqueued_at"]}
            values = forms.new_row(queue, at, given, "canary_row", zoned)
            row = CanaryRow(self._insert(forms, values), now)
            if not self._canary(forms.table, row, now):
                raise Refused("the table changes the time of a new row, so it cannot be followed")
            # Before the commit, so that no row is ever in the table and unknown.
            try:
                within(STORE_S, partial(self.canary_rows.add, queue, row))
            except TimeoutError:
                raise Refused("Headway's own store is too slow to note it") from None
        self._committed[queue] = row

    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        if not (canary := self.canary_rows.out.get(queue)):
            return None
        with self._using(self._database.snapshot()) as forms:
            found = self._canary(forms.table, canary, now)
        seen = partial(CanaryPosition, canary.id, canary.sent_at)
        if not found:  # Some tables delete a row that has finished.
            return seen("done") if self._committed.get(queue) == canary else None
        self._committed[queue] = canary
        row, status = found
        state = self._states.get(value_key(status))
        if state == "done":
            return seen("done", started_at=row.started_at, ended_at=row.finished_at)
        if state in ("retrying", "dead") or (state == "pending" and row.error and row.attempts):
            return seen("running", failed=True, error=f"it failed with {row.error or 'no error'}")
        return seen("waiting" if state == "pending" else "running", started_at=row.started_at)

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        if not (canary := self.canary_rows.out.get(queue)):
            return
        with self._using(self._database.change()) as forms:
            if self._canary(forms.table, canary, canary.sent_at):
                self._database.connection.execute(
                    forms.target.delete().where(_is(forms, canary.id))
                )
        self.canary_rows.remove(queue)

    def quarantine(self, order: Order, now: float) -> bool:
        with self._using(self._database.change()) as forms:
            forms.learn(now)
            row = self._lock(forms, order.queue, order.id, now, "pending", "retrying")
            # It has not run since its release. A claim that kills its worker may leave no trace.
            if not row or not (row.attempts or row.started_at or order.kills):
                return False
            ended = forms.time("finished_at", now, self._in_its_zone(forms, now))
            self._update(
                forms, order.id, forms.named(status=forms.status("dead"), finished_at=ended)
            )
            return True

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        with self._using(self._database.snapshot()) as forms:
            forms.learn(0)
            table = self._in_its_zone(forms, time.time()).part("dead", sa.true()).table
            where = [_in(table, forms.statuses("dead")), _on(table, queue)]
            where += [_has_id(forms, job_id)] if job_id else []
            order = table.columns[table.first_of("finished_at")].desc()
            rows = table.parse(table.fetch(where, [order], limit), 0)
        return [
            DeadJob(row.id, row.finished_at, row.attempts or None, row.task, row.error)
            for row in rows
            if row.id
        ]

    def arguments(self, queue: str, job_id: str) -> str | None:
        """The columns that Headway has no use for."""
        with self._using(self._database.snapshot()) as forms:
            rows = self._database.rows(sa.select(forms.target).where(_is(forms, job_id)))
        mapped = [name for role, name in forms.table.names.items() if role != "task"]
        pairs = [pair for row in rows for pair in row._mapping.items() if pair[0] not in mapped]
        return ", ".join(f"{name}={value!r}" for name, value in pairs) or None

    def release(self, queue: str, job_id: str, now: float) -> bool:
        with self._using(self._database.change()) as forms:
            forms.learn(now)
            if not self._lock(forms, queue, job_id, now, "dead"):
                return False
            # Its wait begins now. A whole second, since MySQL would round up into the future.
            due = "run_at" if forms.table.has("run_at") else "enqueued_at"
            table = self._in_its_zone(forms, now)
            values = forms.named(
                status=forms.status("pending"),
                attempts=0,
                started_at=None,
                finished_at=None,
                failed_at=None,
                **{due: forms.time(due, int(now), table)},
            )
            self._update(forms, job_id, values)
            return True

    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        with self._using(self._database.change()) as forms:
            forms.learn(now)
            values = forms.new_row(queue, now, job.row, "[drill]", self._in_its_zone(forms, now))
            row_id = self._insert(forms, values)
            [row] = forms.table.parse(forms.table.fetch([_has_id(forms, row_id)], [], 1), now)
        self._drills[row_id] = row.enqueued_at
        return row_id

    def hurry_drill(self, queue: str, job_id: str, now: float) -> None:
        with self._using(self._database.change()) as forms:
            forms.learn(now)
            row = self._lock(forms, queue, job_id, now, "pending", "retrying")
            if not row or row.enqueued_at != self._drills[job_id]:
                return
            zoned = self._in_its_zone(forms, now)
            [row] = zoned.parse(zoned.fetch([_has_id(forms, job_id)], [], 1), now)
            if (row.run_at or 0) > now + 1:
                due = forms.time("run_at", int(now), zoned)
                self._update(forms, job_id, forms.named(run_at=due))

    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        for job_id in job_ids:
            with self._using(self._database.change()) as forms:
                this = _has_id(forms, job_id)
                # SQLite gives the id of a row that the application has deleted to the next.
                for row in forms.table.parse(forms.table.fetch([this], [], 1), 0):
                    if row.enqueued_at == self._drills[job_id]:
                        delete = forms.target.delete().where(_is(forms, job_id))
                        self._database.connection.execute(delete)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _using(self, transaction: AbstractContextManager[None]) -> Iterator[Forms]:
        """After any failure the table is looked up again: it may have been migrated."""
        forms, self._forms = self._forms, None
        with transaction:
            forms = forms or Forms(Table(self._database, self._settings), self._settings)
            if forms.table.tests or not forms.table.has("status"):
                raise OutOfReach(
                    "Headway writes only to a table whose states are all in a status column"
                )
            if not forms.table.has("id"):
                raise OutOfReach("the table needs an id column or a primary key of one column")
            yield forms
        self._forms = forms

    def _in_its_zone(self, forms: Forms, now: float) -> Table:
        """As the source reads it. In the wrong zone, a released job could wait for hours."""
        if not (self._zoned and self._zoned[0] is forms):
            table = forms.table.variant()
            table.zones = dict(table.zones)
            if not self._settings.timezone:
                LocalZone(may_be_the_servers=True).look(table, now)
            self._zoned = forms, table
        return self._zoned[1]

    def _insert(self, forms: Forms, values: Values) -> str:
        insert, name = forms.target.insert().values(values), forms.table.names["id"]
        connection = self._database.connection
        if self._database.backend != "mysql":
            return str(connection.scalar(insert.returning(forms.target.c[name])))
        made = connection.execute(insert).lastrowid
        return str(values[name].value if name in values else made)

    def _update(self, forms: Forms, job_id: str, values: Values) -> None:
        update = forms.target.update().where(_is(forms, job_id)).values(values)
        self._database.connection.execute(update)

    def _canary(self, table: Table, canary: CanaryRow, now: float) -> tuple[Row, object] | None:
        """Its row and status, unless the id has gone to another row."""
        this = table.equals("id", canary.id)
        for row in table.parse(table.fetch([this], [], 1), now):
            if row.enqueued_at == canary.enqueued_at:
                statuses = self._database.rows(table.select(table.columns["status"]).where(this))
                return (row, statuses[0][0]) if statuses else None
        return None

    def _lock(self, forms: Forms, queue: str, job_id: str, now: float, *states: str) -> Row | None:
        """The row, if it is in one of those states. A worker may hold its lock while it runs."""
        table = forms.table
        where = [_has_id(forms, job_id), _on(table, queue), _in(table, forms.statuses(*states))]
        lock = table.select(table.columns["id"]).where(*where).with_for_update(skip_locked=True)
        if len(self._database.rows(lock)) != 1:
            return None
        return table.parse(table.fetch(where, [], 1), now)[0]


def _is(forms: Forms, row_id: str) -> Condition:
    return forms.target.c[forms.table.names["id"]] == untyped(row_id)


def _has_id(forms: Forms, job_id: str) -> Condition:
    kind = forms.columns[forms.table.names["id"]]["type"]
    return forms.table.equals("id", job_id) if is_an_id(job_id, kind) else sa.false()


def _in(table: Table, statuses: list[object]) -> Condition:
    return sa.or_(sa.false(), *(table.equals("status", status) for status in statuses))


def _on(table: Table, queue: str) -> Condition:
    if not table.has("queue"):
        return sa.true()
    names = [queue, None, ""] if queue == table.name else [queue]
    return sa.or_(*(table.equals("queue", name) for name in names))
