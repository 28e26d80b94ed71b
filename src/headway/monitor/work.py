"""Stores what the engine says that jobs have done, and keeps it rolled up and bounded."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from headway.engine.engine import Outputs
from headway.model.targets import Target
from headway.model.task_figures import figures_of
from headway.model.work import Work
from headway.monitor.table_deaths import TableDeaths
from headway.store.database import Store
from headway.store.packing import pack
from headway.store.work import failure_log, present, task_history
from headway.store.work.present import Present
from headway.store.work.task_history import MINUTE

PEAK_RATIO = 1.25
PRESENT_BYTES_A_SECOND = 2000
"""A source with very many waiting and running jobs has their list stored less often."""


class WorkRows(NamedTuple):
    at: float = 0.0
    poll: bytes = b""
    failures: failure_log.Rows = failure_log.Rows([], [])
    present: Mapping[str, bytes] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.poll or self.present)


class WorkRecorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._minute = 0.0
        self._highest: dict[str, int] = {}
        self._present: dict[str, tuple[float, bytes]] = {}
        self._deaths = TableDeaths()
        self._was_thinned = threading.Event()

    def rows(self, out: Outputs, now: float) -> WorkRows:
        """Call it once for each step, and give the result to `add` until that is committed."""
        by_source: dict[str, dict[str, Work]] = defaultdict(dict)
        for queue_id, work in out.work.items():
            by_source[Target.parse(queue_id).source][queue_id] = work
        poll, bodies = {}, {}
        if self._minute != now // MINUTE:
            self._minute, self._highest = now // MINUTE, {}
        for source in {*by_source, *(each.source.name for each in out.verdicts)}:
            for queue_id, work in by_source[source].items():
                if tasks := figures_of(work, with_backlog=self._is_peak(queue_id, work)):
                    poll[queue_id] = tasks
            if body := self._changed_present(source, by_source[source], now):
                bodies[source] = body
        failures = failure_log.rows(self._deaths.joined(out.work, now))
        return WorkRows(now, pack(poll) if poll or failures.failures else b"", failures, bodies)

    def add(self, db: sa.Connection, rows: WorkRows) -> None:
        if rows.poll and task_history.add_poll(self._store, db, rows.at, rows.poll):
            failure_log.add(self._store, db, rows.failures)
        present.save(self._store, db, rows.present)
        if self._was_thinned.is_set():
            self._was_thinned.clear()
            failure_log.forget_kinds(db)

    def tidy(self, now: float) -> float:
        """On a thread of its own. Returns how long to rest, which is until a minute has ended."""
        task_history.roll_up(self._store, now)
        if failure_log.thin(self._store, now):
            self._was_thinned.set()
        return MINUTE - now % MINUTE + 1

    def _is_peak(self, queue_id: str, work: Work) -> bool:
        """A chart shows each minute's highest backlog, so one that does not grow is noted once."""
        backlog = sum(work.pending.values())
        if is_peak := backlog > PEAK_RATIO * self._highest.get(queue_id, 0):
            self._highest[queue_id] = backlog
        return is_peak

    def _changed_present(self, source: str, works: dict[str, Work], now: float) -> bytes | None:
        stored_at, stored = self._present.get(source, (0.0, b""))
        if 0 <= now - stored_at < len(stored) / PRESENT_BYTES_A_SECOND:
            return None
        body = pack(
            {
                queue_id: Present(work.pending, work.pending_is_estimate, work.running)
                for queue_id, work in works.items()
                if work.pending or work.running
            }
        )
        if body == stored:
            return None
        self._present[source] = now, body
        return body
