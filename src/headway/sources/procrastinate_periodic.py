"""Procrastinate's periodic tasks.

procrastinate_periodic_defers   for each, the last slot that a worker has deferred, and its job

Their cron expressions are only in the application's code, so none has a due time here.
"""

from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from headway.model.durations import DAY_S
from headway.model.scheduler_news import Event, Listing, RunNews, SchedulerReading
from headway.sources.sql.database import Database
from headway.sources.sql.library import LibraryTable
from headway.sources.sql.table import untyped

MAX_TASKS = 1000
MAX_FOLLOWED = 2000
RETIRED_S = 40 * DAY_S
"""The row of a task that has left the code stays for ever."""
_TABLE = "procrastinate_periodic_defers"
_ENDS: dict[str, Event] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "cancelled": "skipped",
    "aborted": "skipped",
}


class PeriodicTasks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._checked: tuple[LibraryTable, bool] | None = None
        self._slots: dict[str, int] = {}
        """By key, the last slot that was seen."""
        self._followed: dict[int, RunNews] = {}
        """By id, the last news of each job that is not over."""

    def read(
        self, table: LibraryTable, orphans: set[str], has_workers: bool, now: float
    ) -> SchedulerReading | None:
        """None if this account may not read them."""
        if not self._may_read(table):
            return None
        defers = table.beside(_TABLE, "task_name", "periodic_id", "defer_timestamp", "job_id")
        query = sa.select(defers).where(defers.c.defer_timestamp > int(now - RETIRED_S))
        rows = self._database.rows(query.order_by(*defers.c).limit(MAX_TASKS))
        entries, slots, sent, followed = [], {}, [], dict(self._followed)
        for task, periodic_id, slot, job_id in rows:
            key = f"{task}.{periodic_id}"[:255] if periodic_id else task
            slots[key] = slot
            entries.append(Listing(key, task=task, words="Periodic", opaque=True))
            if self._slots.get(key) != slot:
                news = RunNews(
                    "", key, f"slot-{slot}", "sent", slot, slot, job_id=job_id and str(job_id)
                )
                sent.append((job_id, news))
                followed |= {job_id: news} if job_id else {}
        jobs = self._jobs(table, sorted(followed)[-MAX_FOLLOWED:])
        runs = [_in_queue(news, jobs.get(job_id)) for job_id, news in sent]
        still = {}
        for job_id, job in jobs.items():
            last = followed[job_id]
            news = _news(_in_queue(last, job), job, str(job_id) in orphans, now)
            if news.event == "started" or (news.event, news.attempt) != (last.event, last.attempt):
                runs.append(news)
            if job.status not in _ENDS:
                still[job_id] = news
        self._slots, self._followed = slots, still
        return SchedulerReading("Procrastinate", tuple(entries), tuple(runs), has_workers)

    def _may_read(self, table: LibraryTable) -> bool:
        if not self._checked or self._checked[0] is not table:
            allowed = sa.func.has_table_privilege(
                sa.func.to_regclass(table.spelt(_TABLE)), "SELECT"
            )
            self._checked = table, bool(self._database.rows(sa.select(allowed))[0][0])
        return self._checked[1]

    def _jobs(self, table: LibraryTable, ids: list[int]) -> dict[int, Any]:
        if not ids:
            return {}
        jobs = table.beside(table.name, "id", "queue_name", "status", "attempts", "scheduled_at")
        events = table.beside("procrastinate_events", "job_id", "type", "at")
        its = events.c.job_id == jobs.c.id
        last = sa.func.max(events.c.at)
        started = sa.select(last.filter(events.c.type == untyped("started"))).where(its)
        # That of "scheduled" is the time that it is scheduled for.
        changed = sa.select(last.filter(events.c.type != untyped("scheduled"))).where(its)
        times = {
            "ready_at": jobs.c.scheduled_at,
            "started_at": started.scalar_subquery(),
            "changed_at": changed.scalar_subquery(),
        }
        epochs = (sa.cast(sa.extract("epoch", at), sa.Double).label(n) for n, at in times.items())
        query = sa.select(jobs, *epochs).where(jobs.c.id.in_(ids))
        return {row.id: row for row in self._database.rows(query)}


def _in_queue(news: RunNews, job: Any) -> RunNews:
    return replace(news, queue=job.queue_name) if job else news


def _news(last: RunNews, job: Any, is_orphan: bool, now: float) -> RunNews:
    """`attempts` counts those that have ended."""
    changed_at = job.changed_at or now
    news = replace(last, started_at=job.started_at, delay_s=0.0)
    if job.status in _ENDS:
        reason = f"it was {job.status}" if _ENDS[job.status] == "skipped" else None
        attempt = max(1, job.attempts)
        return replace(news, event=_ENDS[job.status], at=changed_at, attempt=attempt, reason=reason)
    if job.status != "todo":
        event: Event = "interrupted" if is_orphan else "started"
        return replace(news, event=event, at=now, attempt=job.attempts + 1)
    if not job.attempts:
        return last
    delay_s = max(0.0, (job.ready_at or 0) - changed_at)
    return replace(news, event="retrying", at=changed_at, attempt=job.attempts, delay_s=delay_s)
