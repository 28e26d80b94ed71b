"""Procrastinate, from version 3.1 on.

procrastinate_jobs      a job's status, attempts and due time, and no other time
procrastinate_events    when each job was deferred, started and ended
procrastinate_workers   heartbeats, with no word of the queues that a worker serves
"""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from headway.model.readings import MAX_LISTED, QueueReading, Reading
from headway.sources.base import Unreadable
from headway.sources.procrastinate_periodic import PeriodicTasks
from headway.sources.sql.library import LibrarySettings, LibrarySource, LibraryTable
from headway.sources.sql.parts import Part
from headway.sources.sql.settings import Columns, States
from headway.sources.sql.slices import END
from headway.sources.sql.table import Condition, Row, Table, untyped

STALLED = timedelta(seconds=30)
"""A worker beats every 10 s, and Procrastinate itself gives it up after this long."""
_IN_LINE = 5000
"""The first job of each lock is looked for among so many of the oldest unfinished ones."""
_LATEST_EVENTS = 5000


class Jobs(LibraryTable):
    blind_spots = (
        "A stalled job that is retried while its first worker lives runs twice, which is not seen.",
    )

    def adapt(self) -> None:
        if "worker_id" not in self.real_columns:
            raise Unreadable("unrecognised procrastinate version: Headway reads 3.1 and later")
        self.tables += ["procrastinate_events", "procrastinate_workers"]
        self.derived = {
            "enqueued_at": self._time_of(sa.func.min, "deferred"),
            "started_at": self._time_of(sa.func.max, "started"),
            "finished_at": self._time_of(sa.func.max, "succeeded", "failed", "deferred_for_retry"),
            # The column counts the attempts that have ended.
            "attempts": sa.literal_column("attempts + (status = 'doing')::int"),
        }
        jobs = self.spelt(self.name)
        # A job also waits for an earlier one with its lock, even while that is in back-off.
        self.is_held_back = sa.literal_column(
            "lock IS NOT NULL AND ("
            f"lock IN (SELECT lock FROM {jobs} WHERE status = 'doing' AND lock IS NOT NULL) "
            "OR id IN (SELECT id FROM (SELECT id, lock, "
            "row_number() OVER (PARTITION BY lock ORDER BY priority DESC, id) AS place "
            f"FROM (SELECT id, lock, priority FROM {jobs} WHERE status IN ('todo', 'doing') "
            f"ORDER BY id LIMIT {_IN_LINE}) oldest) line WHERE place > 1))"
        )

    def part(self, state: str | None, where: Condition, status: object = None) -> Part:
        """Jobs that have ended are sorted by the event that has their status as its type."""
        if state not in ("done", "dropped"):
            return super().part(state, where, status)
        events = self._events().alias("ends")
        is_its_end = (events.c.job_id == self.columns["id"]) & _is(events, str(status))
        ended = self.variant(self.source.join(events, is_its_end), finished_at=events.c.at)
        return Part(state, ended, where, status)

    def index_advice(self) -> str:
        return (
            "CREATE INDEX CONCURRENTLY procrastinate_headway_waiting ON "
            f"{self.spelt(self.name)} (status, queue_name, scheduled_at, id); "
            "CREATE INDEX CONCURRENTLY procrastinate_headway_ends ON "
            f"{self.spelt(self.name)} (status, queue_name, id); "
            "CREATE INDEX CONCURRENTLY procrastinate_headway_done ON "
            f"{self.spelt('procrastinate_events')} (type, at);"
        )

    def lately_failed(self, now: float) -> list[Row]:
        events = self.beside("procrastinate_events", "id", "job_id", "type")
        latest = sa.select(events).order_by(events.c.id.desc()).limit(_LATEST_EVENTS).subquery()
        failures = sa.select(latest.c.job_id).where(_is(latest, "failed"))
        ids = failures.order_by(latest.c.id.desc()).limit(END)
        where = [self.columns["id"].in_(ids), self.equals("status", "failed")]
        return self.parse(self.fetch(where, [], END), now)

    def _events(self) -> sa.TableClause:
        return self.beside("procrastinate_events", "job_id", "type", "at")

    def _time_of(self, which: Any, *types: str) -> sa.ColumnElement[Any]:
        """As a filter, so that the planner can take no way but the index on the job."""
        events = self._events().alias()
        time = which(events.c.at).filter(sa.or_(*(_is(events, each) for each in types)))
        return sa.select(time).where(events.c.job_id == self.columns["id"]).scalar_subquery()


def _is(events: sa.FromClause, kind: str) -> sa.ColumnElement[bool]:
    return events.c.type == untyped(kind)


class ProcrastinateSource(LibrarySource):
    kind = "procrastinate"
    table_name = "procrastinate_jobs"
    table_type = Jobs
    family = ("procrastinate_",)
    # The order of ids stands in for that of times, which no index on this table can give.
    columns = Columns(
        queue="queue_name",
        enqueued_at="id",
        run_at="scheduled_at",
        started_at="id",
        finished_at="id",
        error="",
        task="task_name",
    )
    states = States(
        pending="todo",
        running=("doing", "aborting"),
        done="succeeded",
        dead="failed",
        dropped=("cancelled", "aborted"),
    )

    def __init__(self, settings: LibrarySettings, timeout: float) -> None:
        super().__init__(settings, timeout)
        self._periodic = PeriodicTasks(self._database)

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        reading = super().read(now, named)
        queues = tuple(map(self._with_workers, reading.queues))
        return replace(reading, queues=queues, schedules=self._schedules)

    def _fetch_more(self, table: Table, now: float) -> None:
        assert isinstance(table, Jobs)
        workers = table.beside("procrastinate_workers", "id", "last_heartbeat")
        live = sa.select(workers.c.id).where(workers.c.last_heartbeat > sa.func.now() - STALLED)
        self._has_workers = bool(self._database.rows(live.limit(1)))
        is_abandoned = sa.func.coalesce(sa.literal_column("worker_id"), -1).not_in(live)
        query = table.select(table.columns["id"]).where(
            table.equals("status", "doing"), is_abandoned
        )
        self._orphans = {str(row[0]) for row in self._database.rows(query.limit(20 * MAX_LISTED))}
        self._schedules = self._periodic.read(table, self._orphans, self._has_workers, now)
        self._add_latest_dead(table, now)

    def _add_latest_dead(self, table: Jobs, now: float) -> None:
        """Many dead jobs are sampled by their ids, and an old job may be the last to have died."""
        sampled = [
            (rows.slices, place)
            for rows in self._found.values()
            for place, each in enumerate(rows.slices)
            if each.state == "dead" and each.unread
        ]
        latest = table.lately_failed(now) if sampled else []
        for slices, place in sampled:
            dead = slices[place]
            read = {row.id for row in (*dead.first, *dead.last)}
            more = [row for row in latest if row.queue == dead.queue and row.id not in read]
            slices[place] = dead._replace(last=[*more, *dead.last], unread=dead.unread - len(more))

    def _with_workers(self, queue: QueueReading) -> QueueReading:
        jobs = tuple(replace(job, orphaned=job.id in self._orphans) for job in queue.jobs)
        return replace(queue, jobs=jobs, workers=None if self._has_workers else ())
