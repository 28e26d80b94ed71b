"""The failed jobs of queue libraries whose own way to retry one is a change to a single row."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from headway.model.canary import CanaryRows
from headway.model.quarantine import DeadJob
from headway.sources import source_type
from headway.sources.sql.library import LibrarySettings, LibrarySource
from headway.sources.sql.table import Condition, Table, untyped
from headway.writers.base import DeadJobs, InTheWay, OutOfReach
from headway.writers.sql.database import WritableDatabase
from headway.writers.sql.values import is_an_id


class Recipe(NamedTuple):
    failed: str
    """The status of a dead job."""
    values: dict[str, object]
    """What a release sets, by column. A version that lacks one of them is left alone."""
    waits_from: str
    """The column that is set to the present."""
    arguments: str
    unique_while_waiting: str = ""


RECIPES = {
    "django-tasks": Recipe(
        "FAILED",
        {
            "status": "READY",
            "worker_ids": "[]",  # It counts the attempts. It came with the status READY.
            **dict.fromkeys(("started_at", "finished_at")),
            **dict.fromkeys(("exception_class_path", "traceback"), ""),
        },
        "enqueued_at",
        "args_kwargs",
    ),
    "procrastinate": Recipe(
        "failed",
        {"status": "todo", "attempts": 0, "abort_requested": False},
        "scheduled_at",
        "args",
        unique_while_waiting="queueing_lock",
    ),
}


class LibraryDeadJobs(DeadJobs):
    def __init__(self, settings: LibrarySettings, timeout: float) -> None:
        source = source_type(settings.kind)
        assert issubclass(source, LibrarySource)
        self._table_type, self._settings = source.table_type, source.as_table(settings)
        self._recipe = RECIPES[settings.kind]
        self._database = WritableDatabase(settings.url, timeout)
        self._table: Table | None = None

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        with self._using(self._database.snapshot()) as table:
            order = table.columns["finished_at"].desc()
            rows = table.parse(table.fetch(self._where(table, queue, job_id), [order], limit), 0)
        return [
            DeadJob(row.id, row.finished_at, row.attempts or None, row.task, row.error)
            for row in rows
            if row.id
        ]

    def arguments(self, queue: str, job_id: str) -> str | None:
        with self._using(self._database.snapshot()) as table:
            query = table.select(sa.cast(table.own[self._recipe.arguments], sa.Text))
            rows = self._database.rows(query.where(*self._where(table, queue, job_id)))
        return str(rows[0][0]) if rows else None

    def release(self, queue: str, job_id: str, now: float) -> bool:
        """Of two updates at once, the second finds the row no longer failed."""
        recipe = self._recipe
        with self._using(self._database.change()) as table:
            assert isinstance(table.source, sa.TableClause)
            where = self._where(table, queue, job_id)
            if recipe.unique_while_waiting and self._has_waiting_twin(table, where):
                raise InTheWay(f"a waiting job has the {recipe.unique_while_waiting} of {job_id}")
            values = {**recipe.values, recipe.waits_from: self._time(table, now)}
            update = table.source.update().where(*where)
            changes = {name: untyped(value) for name, value in values.items()}
            return self._database.connection.execute(update.values(changes)).rowcount == 1

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _using(self, transaction: AbstractContextManager[None]) -> Iterator[Table]:
        with transaction:
            if not self._table:
                table = self._table_type(self._database, self._settings, CanaryRows())
                if missing := self._recipe.values.keys() - table.types.keys():
                    raise OutOfReach(f'this version is too old, and has no column "{min(missing)}"')
                self._table = table
            yield self._table

    def _where(self, table: Table, queue: str, job_id: str | None) -> list[Condition]:
        where = [table.equals("status", self._recipe.failed), table.equals("queue", queue)]
        if job_id is not None:
            is_possible = is_an_id(job_id, table.types[table.names["id"]])
            where.append(table.equals("id", job_id) if is_possible else sa.false())
        return where

    def _has_waiting_twin(self, table: Table, where: list[Condition]) -> bool:
        name, twin = self._recipe.unique_while_waiting, table.source.alias("twin")
        waits = twin.c.status == untyped(self._recipe.values["status"])
        exists = sa.exists().where(twin.c[name] == table.own[name], waits)
        return bool(self._database.rows(table.select(table.own["id"]).where(*where, exists)))

    def _time(self, table: Table, now: float) -> str:
        """Only PostgreSQL keeps a zone with these times."""
        if self._database.backend == "postgresql":
            return datetime.fromtimestamp(now, UTC).isoformat()
        return f"{datetime.fromtimestamp(now, table.zone_of('enqueued_at')):%Y-%m-%d %H:%M:%S.%f}"
