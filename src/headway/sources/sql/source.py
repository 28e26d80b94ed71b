"""Any jobs table. A read is one read-only transaction of bounded queries:

access       whether the account sees all rows, and whether a standby keeps up
parts        the values of the status column that are in use, and the conditions
slices       for each part that has not ended: its rows, or per queue a capped count and both ends
newest ends  the latest rows to finish or to be dropped
newest rows  the latest rows to be added, for arrivals
missing      which rows of the previous read have been deleted
locks        whether the rows that were left waiting are held back by other jobs
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from headway.model.readings import Reading
from headway.sources.base import Source, SourceSettings, Unreadable
from headway.sources.sql.access import Access
from headway.sources.sql.database import Database, TooSlow
from headway.sources.sql.drops import MAX_LOOKED_UP, reason_for
from headway.sources.sql.found import Rows, WholeTable
from headway.sources.sql.locks import LOCKED, held_back
from headway.sources.sql.newest import Newest
from headway.sources.sql.parts import Part
from headway.sources.sql.queue import SqlQueue
from headway.sources.sql.settings import SqlSettings
from headway.sources.sql.slices import Slicer
from headway.sources.sql.table import Table
from headway.sources.sql.zones import LocalZone

SLOW_S = 0.5
HISTORY = 50_000
"""How many finished rows the first read looks through for queues that are idle."""


class SqlSource(Source):
    settings_type: ClassVar[type[SourceSettings]] = SqlSettings
    table_type: ClassVar[type[Table]] = Table
    writes_utc: ClassVar[bool] = False
    """Unless it is told otherwise, whatever the server's zone."""

    def __init__(self, settings: SqlSettings, timeout: float) -> None:
        self._settings = settings
        self._database = Database(settings.url, timeout)
        self._access = Access(self._database)
        self._zone = None if settings.timezone else LocalZone(not self.writes_utc)
        self._slow_s = min(SLOW_S, timeout / 4)
        self._queues: dict[str, SqlQueue] = {}
        self._table: Table | None = None
        self._last: float | None = None
        self._indexes = ""
        self._recalled: set[object] = set()
        self._kept_older = False
        self._found: dict[str, Rows] = {}

    @classmethod
    def discover(cls, url: str, timeout: float) -> Sequence[SourceSettings]:
        """The libraries' tables too, so that one connection does for all."""
        from headway.sources.sql.discovery.search import search  # It imports their sources.

        return search(url, timeout)

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        for name in named:
            self._queue(name)
        last, self._last = self._last, None
        found: dict[str, Rows] = defaultdict(Rows)
        try:
            with self._database.snapshot():
                # After any failure the table is looked up again: it may have been migrated.
                table = self._table if self._table and last else self._open_table()
                self._access.check(table, now, is_new=not last)
                began = time.monotonic()
                if self._zone and not last:
                    self._zone.look(table, now)
                parts = table.parts(now)
                whole = self._fetch(table, parts, found, now, last)
                if self._zone and last and self._zone.learn(table, self._added.new, last, now):
                    # No time that was read so far compares with those to come.
                    self._queues = {name: SqlQueue(name) for name in self._queues}
                    self._recalled.clear()
                    found.clear()
                    whole = self._fetch(table, table.parts(now), found, now, None)
                self._found = found
                locked = held_back(table, found, now)
                self._fetch_more(table, now)
                took = time.monotonic() - began
        except TooSlow as error:
            advice = f". If the table is large, add: {self._indexes}" if self._indexes else ""
            raise Unreadable(f"{error}{advice}", error.hop) from None
        unmapped = ", ".join(_quoted(part.status) for part in parts if not part.state)
        if unmapped and all(part.state in (None, "dropped") for part in parts):
            # To call such a table empty would hide every fault in it.
            raise Unreadable(f"no row has a known status, only {unmapped}: map them in `states`")
        self._last = now
        for name in found if table.has("queue") else [table.name]:
            self._queue(name)
        queues = [queue.read(found[name], whole) for name, queue in sorted(self._queues.items())]
        queues = [
            replace(q, throttled=True, notes=(LOCKED, *q.notes)) if q.name in locked else q
            for q in queues
        ]
        if lag_s := self._access.lag_s:
            queues = [replace(queue, lag_s=lag_s) for queue in queues]
        return Reading(tuple(queues), tuple(self._notes(unmapped, took if last else 0.0)))

    def close(self) -> None:
        self._database.close()

    def _fetch_more(self, table: Table, now: float) -> None:
        """For a library that has other tables too. It is part of the same transaction."""

    def _open_table(self) -> Table:
        table = self._table = self.table_type(self._database, self._settings, self.canary_rows)
        self._indexes = table.index_advice()
        self.cost_advice = (
            f"Reading the table is slow. Unless it has such indexes, add: {self._indexes}"
        )
        self._ended: dict[object, Newest] = {}
        self._added = Newest(_adding_order(table))
        return table

    def _fetch(
        self,
        table: Table,
        parts: list[Part],
        found: dict[str, Rows],
        now: float,
        last: float | None,
    ) -> WholeTable:
        pages = []
        # With no finishing time to sort by, a row may finish anywhere in the table.
        is_sound = True
        for part in parts:
            if part.state == "done":
                pages.append(page := self._fetch_done(part, now, first=not last))
                is_sound &= page.complete and (part.table.has("finished_at") or page.holds_all)
            elif part.state == "dropped":
                self._fetch_dropped(part, found, now, first=not last)
            elif part.state:
                for each in Slicer(part, now).slices():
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
        if last:
            self._look_for_missing(table, found)
        keeps_done = any(page.page for page in pages)
        was_emptied = self._kept_older and not keeps_done
        self._kept_older = any(len(page.page) > len(page.new) for page in pages)
        # A due time is no time of arrival.
        is_ordered = table.has_serial_id or table.has("enqueued_at")
        return WholeTable(
            table,
            now,
            last,
            keeps_done=keeps_done,
            keeps_older=self._kept_older,
            was_emptied=was_emptied,
            counts_done=bool(last and keeps_done and is_sound),
            counts_added=bool(last and self._added.complete and is_ordered),
        )

    def _fetch_done(self, part: Part, now: float, first: bool) -> Newest:
        if part.key not in self._recalled:
            self._recalled.add(part.key)  # Tried once only: a read can do without it.
            self._recall(part, now)
        return self._newest(part, part.table.first_of("finished_at"), now, first)

    def _fetch_dropped(self, part: Part, found: dict[str, Rows], now: float, first: bool) -> None:
        table, rows = part.table, []
        if table.has("finished_at"):
            rows += self._newest(part, "finished_at", now, first).new
            part = part._replace(where=part.where & table.columns["finished_at"].is_(None))
        if not table.dates_drops:
            rows += self._newest(part, _adding_order(table), now, first).new
        for row in rows:
            found[row.queue].newly_dropped.append((row, *reason_for(part.status)))

    def _newest(self, part: Part, role: str, now: float, first: bool) -> Newest:
        newest = self._ended.setdefault((part.key, role), Newest(role))
        if first:
            newest.skip_to_end()
        newest.read(part.table, [part.where], now)
        return newest

    def _look_for_missing(self, table: Table, found: dict[str, Rows]) -> None:
        missing = [
            (found[name], state, row)
            for name, queue in self._queues.items()
            for state, row in queue.missing(found[name])
        ]
        missing.sort(key=lambda each: each[1] != "running")
        del missing[MAX_LOOKED_UP:]
        if not (missing and table.can_look_up):
            return
        existing = table.existing(str(row.row_id) for _, _, row in missing)
        for rows, state, row in missing:
            if row.row_id in existing:
                rows.elsewhere.append(row)
            else:
                rows.gone.append((state, row))

    def _recall(self, part: Part, now: float) -> None:
        """Find the queues that have only finished rows, and when each was last served."""
        table, roles = part.table, ("queue", "started_at", "finished_at")
        order = table.columns[table.first_of("finished_at")]
        canaries = [~table.equals("id", row.id) for row in self.canary_rows.out.values()]
        rows = (
            table.select(*map(table.value, roles))
            .where(part.where, order.is_not(None), *canaries)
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

    def _notes(self, unmapped: str, took: float) -> Iterator[str]:
        if unmapped:
            yield (
                f"Rows with the status {unmapped} are not counted. If they should be, set `states`."
            )
        yield from self._access.notes()
        yield from self._zone.notes() if self._zone else ()
        if took > self._slow_s:
            yield self.cost_advice


def _adding_order(table: Table) -> str:
    return "id" if table.has_serial_id else table.first_of()


def _quoted(status: object) -> str:
    return "null" if status is None else f'"{str(status)[:40]}"'
