"""Reads the rows of one part: all of them if they are few, else a count and both ends."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from headway.model.figures import Quality
from headway.sources.sql.parts import Part
from headway.sources.sql.table import Condition, Row, untyped

PAGE = 1000
END = 100
COUNT_CAP = 10_000
BUDGET = 4000
"""After this many rows of one status, pages and ends are a tenth of the size. After twice as
many, or BUDGET_BYTES of all statuses, only the first and the last row of a queue are read."""
BUDGET_BYTES = 3_000_000
ERROR_BYTES = 600_000
"""After this much of one status, or BUDGET_BYTES of all, rows are read without their errors."""


class Slice(NamedTuple):
    """Rows of one queue and one state. Any that were not read lie between `first` and `last`."""

    queue: str
    state: str
    first: list[Row]
    last: Sequence[Row] = ()
    """From the far end inward."""
    unread: int = 0
    count_is: Quality = "exact"
    is_promoted: bool = False


class Slicer:
    def __init__(self, part: Part, now: float) -> None:
        assert part.state
        self._table = table = part.table
        self._state, self._status, self._now = part.state, part.where, now
        self._is_promoted = part.is_promoted
        self._nearly = part.where if part.nearly is None else part.nearly
        # With a limit and no order, PostgreSQL would rather scan the table than use an index.
        self._by_index = [table.columns[role] for role in table.waiting_order]
        self._fetched, self._received_before = 0, table.database.received

    def slices(self) -> Iterator[Slice]:
        return (each._replace(is_promoted=self._is_promoted) for each in self._slices())

    def _slices(self) -> Iterator[Slice]:
        table = self._table
        if (count := self._count([self._status], self._by_index, PAGE)) < PAGE:
            yield from self._whole([self._status]) if count else ()
        elif table.has("queue"):
            yield from self._queue_by_queue()
        else:
            yield from self._long(table.name, [self._status])

    def _queue_by_queue(self) -> Iterator[Slice]:
        """Pages in the order of the queues' names, so that a long queue hides no short one."""
        table, queue = self._table, self._table.columns["queue"]
        yield from self._long(table.name, [self._status, queue.is_(None)])
        after: Condition = queue.is_not(None)
        while True:
            edge = table.select(queue).where(self._status, after).order_by(queue)
            is_spent = self._fetched >= 2 * BUDGET or table.database.received >= BUDGET_BYTES
            page, size = (self._outermost, PAGE) if is_spent else (self._whole, self._thrifty(PAGE))
            found = table.database.rows(edge.limit(1).offset(size))
            if not found:
                yield from page([self._status, after])
                return
            name = found[0][0]
            yield from page([self._status, after, queue < untyped(name)])
            this = table.equals("queue", name)
            yield from self._long(table.queue_name(name), [self._status, this])
            after = queue > untyped(name)

    def _whole(self, where: list[Condition]) -> Iterator[Slice]:
        by_queue: dict[str, list[Row]] = {}
        for row in self._read(where, self._by_index, PAGE):
            by_queue.setdefault(row.queue, []).append(row)
        return (Slice(queue, self._state, rows) for queue, rows in by_queue.items())

    def _outermost(self, where: list[Condition]) -> Iterator[Slice]:
        table = self._table
        groups, order = [table.columns["queue"]], self._by_index
        is_dated = self._state not in ("running", "dead") and table.has("run_at")
        if is_dated:  # Rows with no due time sort apart from the others.
            groups.append(table.columns["run_at"].is_(None))
        elif self._state in ("running", "dead"):
            order = self._by_time()
        ends: dict[tuple[str, bool, int], list[Row]] = {}
        for values, _, size in sorted(
            table.fetch_outermost(where, groups, order), key=itemgetter(1)
        ):
            for row in table.parse([values], self._now):
                ends.setdefault((row.queue, is_dated and not row.run_at, size), []).append(row)
        for (queue, _, size), rows in ends.items():
            yield Slice(queue, self._state, rows[:1], rows[1:], max(0, size - len(rows)))

    def _by_time(self) -> list[Any]:
        role = self._table.first_of("finished_at" if self._state == "dead" else "started_at")
        return [self._table.columns[role]]

    def _long(self, queue: str, where: list[Condition]) -> Iterator[Slice]:
        table = self._table
        for part, order in self._parts(where):
            if not (count := self._count(part, order, COUNT_CAP + 1)):
                continue
            count_is: Quality = "exact"
            if count > COUNT_CAP:
                simpler = (self._nearly if each is self._status else each for each in part)
                query = table.select(sa.text("1")).where(*simpler)
                planned = table.database.planned_rows(query) or 0
                count, count_is = (planned, "estimate") if planned > count else (count, "at_least")
            end = self._thrifty(END)
            if count <= 2 * end:
                yield Slice(queue, self._state, self._read(part, order, count))
                continue
            first = self._read(part, order, end)
            last = self._read(part, [column.desc() for column in order], end)
            count -= table.count_canaries(queue, part, self._now)
            yield Slice(queue, self._state, first, last, count - len(first) - len(last), count_is)

    def _parts(self, where: list[Condition]) -> Iterator[tuple[list[Condition], list[Any]]]:
        """Conditions and the order to read in, such that future rows hide no due one."""
        table = self._table
        if self._state in ("running", "dead"):
            yield where, self._by_time()
            return
        if not table.has("run_at"):
            yield where, self._by_index
            return
        run_at = table.columns["run_at"]
        # To use the index, PostgreSQL needs the null column in the order and MySQL out of it.
        mysql = table.database.backend == "mysql"
        yield [*where, run_at.is_(None)], self._by_index[-1:] if mysql else self._by_index
        dated = [*where, run_at.is_not(None)]
        values = table.database.rows(table.select(run_at).where(*dated).order_by(run_at).limit(END))
        examples = [v for (v,) in values if 0 < (table.instant("run_at", v, self._now) or 0) < 1e11]
        if examples:
            now = table.as_time("run_at", examples[-1], self._now)
            yield [*where, run_at <= now], self._by_index
            yield [*where, run_at > now], self._by_index
        elif values:
            yield dated, self._by_index

    def _read(self, where: list[Condition], order: list[Any], limit: int) -> list[Row]:
        received = self._table.database.received
        errors = received < min(BUDGET_BYTES, self._received_before + ERROR_BYTES)
        fetched = self._table.fetch(where, order, limit, errors)
        self._fetched += len(fetched)
        return self._table.parse(fetched, self._now)

    def _thrifty(self, size: int) -> int:
        return size if self._fetched < BUDGET else size // 10

    def _count(self, where: list[Condition], order: list[Any], cap: int) -> int:
        some = self._table.select(sa.literal_column("1").label("one")).where(*where)
        capped = some.order_by(*order).limit(cap).subquery()
        query = sa.select(sa.func.count()).select_from(capped)
        return int(self._table.database.rows(query)[0][0])
