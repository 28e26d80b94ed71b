"""Any jobs table. A read is one read-only transaction of bounded queries:

statuses     the values of the status column that are in use
slices       for each that is not done: its rows, or per queue a capped count and both ends
newest done  the latest rows to finish, for completions and run times
newest rows  the latest rows to be added, for arrivals
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from typing import ClassVar

import sqlalchemy as sa

from headway.model.readings import Reading
from headway.sources.base import Source, SourceSettings, Unreadable
from headway.sources.sql.database import Database, TooSlow
from headway.sources.sql.discovery import find_tables
from headway.sources.sql.newest import Newest
from headway.sources.sql.queue import Rows, SqlQueue, WholeTable
from headway.sources.sql.settings import SqlSettings, value_key
from headway.sources.sql.slices import Slicer
from headway.sources.sql.table import Table

SLOW_S = 0.5
HISTORY = 50_000
"""How many finished rows the first read looks through for queues that are idle."""


class SqlSource(Source):
    settings_type: ClassVar[type[SourceSettings]] = SqlSettings
    table_type: ClassVar[type[Table]] = Table

    def __init__(self, settings: SqlSettings, timeout: float) -> None:
        self._settings, self._states = settings, settings.states.by_value()
        self._database = Database(settings.url, timeout)
        self._slow_s = min(SLOW_S, timeout / 4)
        self._queues: dict[str, SqlQueue] = {}
        self._table: Table | None = None
        self._last: float | None = None
        self._indexes = ""
        self._recalled: set[object] = set()

    @classmethod
    def discover(cls, url: str, timeout: float) -> Sequence[SourceSettings]:
        with closing(Database(url, timeout)) as database:
            return find_tables(database, url)

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        for name in named:
            self._queue(name)
        last, self._last = self._last, None
        found: dict[str, Rows] = defaultdict(Rows)
        try:
            with self._database.snapshot():
                # After any failure the table is looked up again: it may have been migrated.
                table = self._table if self._table and last else self._open_table()
                began = time.monotonic()
                statuses = table.statuses()
                whole = self._fetch(table, statuses, found, now, last)
                self._fetch_more(table)
                took = time.monotonic() - began
        except TooSlow as error:
            advice = f". If the table is large, add: {self._indexes}" if self._indexes else ""
            raise Unreadable(f"{error}{advice}", error.hop) from None
        if statuses and not any(value_key(status) in self._states for status in statuses):
            # To call such a table empty would hide every fault in it.
            values = ", ".join(f'"{str(status)[:40]}"' for status in statuses)
            raise Unreadable(f"no row has a known status, only {values}: map them in `states`")
        self._last = now
        for name in found if table.has("queue") else [table.name]:
            self._queue(name)
        queues = (queue.read(found[name], whole) for name, queue in sorted(self._queues.items()))
        return Reading(tuple(queues), tuple(self._notes(statuses, took if last else 0.0)))

    def close(self) -> None:
        self._database.close()

    def _fetch_more(self, table: Table) -> None:
        """For a library that has other tables too. It is part of the same transaction."""

    def _open_table(self) -> Table:
        table = self._table = self.table_type(self._database, self._settings, self.canary_rows)
        self._indexes = table.index_advice()
        self.cost_advice = (
            f"Reading the table is slow. Unless it has such indexes, add: {self._indexes}"
        )
        self._done: dict[object, Newest] = {}
        self._added = Newest("id" if table.has_serial_id else "enqueued_at")
        return table

    def _fetch(
        self,
        table: Table,
        statuses: list[object],
        found: dict[str, Rows],
        now: float,
        last: float | None,
    ) -> WholeTable:
        pages = []
        for status in statuses:
            state = self._states.get(value_key(status))
            if state == "done":
                pages.append(self._fetch_done(table.of_done(), status, now, first=not last))
            elif state:
                for each in Slicer(table, status, state, now).slices():
                    found[each.queue].slices.append(each)
        for page in pages:
            for row in page.page:
                found[row.queue].done.append(row)
            for row in page.new:
                found[row.queue].newly_done.append(row)
        if not last:
            self._added.skip_to_end()
        self._added.read(table, [], now)
        for row in self._added.new:
            found[row.queue].newly_added.append(row)
        # With no finishing time to sort by, a row may finish anywhere in the table.
        sound = all(p.complete and (table.has("finished_at") or p.holds_all) for p in pages)
        keeps_done = any(page.page for page in pages)
        return WholeTable(
            table,
            now,
            last,
            keeps_done=keeps_done,
            counts_done=bool(last and keeps_done and sound),
            counts_added=bool(last and self._added.complete),
        )

    def _fetch_done(self, table: Table, status: object, now: float, first: bool) -> Newest:
        newest = self._done.setdefault(status, Newest(table.first_of("finished_at")))
        if first:
            newest.skip_to_end()
        if status not in self._recalled:
            self._recalled.add(status)  # Tried once only: a read can do without it.
            self._recall(table, status, now)
        newest.read(table, [table.equals("status", status)], now)
        return newest

    def _recall(self, table: Table, status: object, now: float) -> None:
        """Find the queues that have only finished rows, and when each was last served."""
        roles = ("queue", "started_at", "finished_at")
        order = table.columns[table.first_of("finished_at")]
        canaries = [~table.equals("id", row.id) for row in self.canary_rows.out.values()]
        rows = (
            table.select(*map(table.value, roles))
            .where(table.equals("status", status), order.is_not(None), *canaries)
            .order_by(order.desc())
            .limit(HISTORY)
            .subquery()
        )
        latest = sa.select(rows.c[0], sa.func.max(rows.c[1]), sa.func.max(rows.c[2]))
        for name, started, finished in self._database.rows(latest.group_by(rows.c[0])):
            queue = self._queue(table.queue_name(name))
            ended = table.instant("finished_at", finished, now)
            queue.started.note([table.instant("started_at", started, now) or ended], now)
            queue.succeeded.note([ended], now)

    def _queue(self, name: str) -> SqlQueue:
        if name not in self._queues:
            self._queues[name] = SqlQueue(name)
        return self._queues[name]

    def _notes(self, statuses: list[object], took: float) -> Iterator[str]:
        if unmapped := [str(s)[:40] for s in statuses if value_key(s) not in self._states]:
            values = ", ".join(f'"{value}"' for value in unmapped)
            yield f"Rows with the status {values} are not counted. If they should be, set `states`."
        if took > self._slow_s:
            yield self.cost_advice
