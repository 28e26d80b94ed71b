"""pg-boss, from version 10 on.

job      one row a job, whatever its state
queue    the queues' names, their dead-letter queues and, in late versions, which are paused
"""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from headway.model.readings import Reading
from headway.sources.sql.library import LibrarySource, LibraryTable
from headway.sources.sql.lookup import column_types
from headway.sources.sql.settings import Columns, States
from headway.sources.sql.table import Table

_OWN = "__pgboss__"
_UNLESS_BLOCKED = "(CASE WHEN blocked THEN 'infinity'::timestamptz ELSE start_after END)"


class Jobs(LibraryTable):
    keeps_all = True
    blind_spots = (
        "A job that outlasts expireInSeconds is retried while it may still run, which is seen only "
        "as a failure. One that a singleton or throttle policy refuses leaves no row.",
    )

    def adapt(self) -> None:
        # The count rises when a retry starts, not when the attempt before it fails.
        self.derived["attempts"] = sa.literal_column("retry_count + (started_on IS NOT NULL)::int")
        # An error's message may quote the job's data.
        kind = "coalesce(output->>'code', output->>'name')"
        self.derived["error"] = sa.literal_column(f"CASE WHEN state <> 'completed' THEN {kind} END")
        if "blocked" in self.real_columns:  # It waits for another job.
            self.columns["run_at"] = sa.literal_column(_UNLESS_BLOCKED)
        self.derived["task"] = self.columns["queue"]  # A queue has one handler.
        self.derived["expires_at"] = self.own.get("keep_until", sa.null())
        key = "name, coalesce(singleton_key, '')"
        self.is_held_back = sa.literal_column(
            "policy IN ('singleton', 'stately', 'key_strict_fifo') AND "
            f"({key}) IN (SELECT {key} FROM {self.spelt(self.name)} WHERE state = 'active')"
        )
        self.tables.append("queue")
        wanted = ("name", "dead_letter", "paused_on")
        has = column_types(self.database, "queue", self.schema)
        self.queues = sa.select(self.beside("queue", *filter(has.__contains__, wanted)))

    def index_advice(self) -> str:
        advice = super().index_advice().replace(" CONCURRENTLY", "")  # It is partitioned.
        is_blockable = "blocked" in self.real_columns
        return advice.replace("start_after", _UNLESS_BLOCKED) if is_blockable else advice


class PgBossSource(LibrarySource):
    kind = "pg-boss"
    table_name, usual_schema = "job", "pgboss"
    table_type = Jobs
    companions = ("version", "subscription")
    columns = Columns(
        queue="name",
        status="state",
        enqueued_at="created_on",
        run_at="start_after",
        started_at="started_on",
        finished_at="completed_on",
        attempts="retry_count",
        error="output",
        task="",
    )
    states = States(
        pending="created", retrying="retry", running="active", done="completed", dead="failed"
    )

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        reading = super().read(now, named)
        paused = {row["name"] for row in self._listed if row.get("paused_on")}
        # Its jobs are copies of failed ones. Unless something serves it, they are no backlog.
        buried = {row.get("dead_letter") for row in self._listed}
        queues = (
            replace(queue, paused=queue.name in paused)
            for queue in reading.queues
            if not queue.name.startswith(_OWN) and (queue.name not in buried or queue.started_at)
        )
        return replace(reading, queues=tuple(queues))

    def _fetch_more(self, table: Table, now: float) -> None:
        assert isinstance(table, Jobs)
        self._listed: list[Any] = [row._mapping for row in self._database.rows(table.queues)]
        for row in self._listed:
            self._queue(row["name"])
