"""Finds the rows that are new at the top of an ordering, such as the latest to finish.

It compares overlapping pages and keeps no cursor, since a cursor would miss a row that commits
late or shares its second with the last one seen.
"""

import math
from collections import Counter

from headway.sources.sql.table import Condition, Row, Table

LEAST = 200
MOST = 20_000
MOST_BYTES = 6_000_000
"""Pages stop growing once the read has fetched this much, of whatever rows."""
ROW_BYTES = 200
OVERLAP_S = 2
OVERLAP_IDS = 100


class Newest:
    def __init__(self, role: str) -> None:
        self._role = role
        self._seen: Counter[object] = Counter()
        self._floor = self._top = -math.inf
        self._size, self._row_bytes = LEAST, ROW_BYTES
        self.page: list[Row] = []
        self.new: list[Row] = []
        self.complete = True
        """False if more rows were new than can be read."""

    @property
    def holds_all(self) -> bool:
        return self._floor == -math.inf

    def read(self, table: Table, where: list[Condition], now: float) -> None:
        column, size = table.columns[self._role], self._size
        overlap = OVERLAP_IDS if self._role == "id" else OVERLAP_S
        while True:
            size = min(size, self._room(table))
            before = table.database.received
            fetched = table.fetch(
                [*where, column.is_not(None)], [column.desc()], size, errors=False
            )
            self._row_bytes = (table.database.received - before) // max(
                1, len(fetched)
            ) or ROW_BYTES
            self.page = table.parse(fetched, now)
            places = [place for row in self.page if (place := self._place(row)) is not None]
            floor = min(places, default=math.inf) if len(fetched) == size else -math.inf
            self.new = self._unseen()
            is_largest = size >= self._room(table)
            if floor < self._top - overlap or not self.new or is_largest or floor == -math.inf:
                break
            size *= 4
        self.complete = floor <= self._top or not self.new
        self._seen = Counter(map(self._identity, self.page))
        # Not the very highest, which may be a stray row from the future.
        self._floor, self._top = floor, min(places[:5], default=-math.inf)
        self._size = min(MOST, LEAST + 2 * len(self.new))

    def skip_to_end(self) -> None:
        """The next read counts nothing as new."""
        self._floor, self._size = math.inf, LEAST

    def _room(self, table: Table) -> int:
        """Half of what is left, since another ordering may be read after this one."""
        left = MOST_BYTES - table.database.received
        return max(LEAST, min(MOST, left // 2 // self._row_bytes))

    def _unseen(self) -> list[Row]:
        seen, new = self._seen.copy(), []
        for row in self.page:
            identity = self._identity(row)
            seen[identity] -= 1
            if seen[identity] < 0 and (self._place(row) or -math.inf) > self._floor:
                new.append(row)
        return new

    def _place(self, row: Row) -> float | None:
        value = row.row_id if self._role == "id" else getattr(row, self._role)
        return None if value is None else float(value)

    def _identity(self, row: Row) -> object:
        key = row.row_id or row.key
        return (key, row.finished_at) if self._role == "finished_at" else key
