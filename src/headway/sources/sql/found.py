"""What one read has found in a table, before it is turned into figures."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from headway.model.losses import DropReason
from headway.sources.sql.slices import Slice
from headway.sources.sql.table import Row, Table

Dropped = tuple[Row, DropReason, str]
"""With a few words on how that is known."""
PROMPT_S = 15
"""An idle worker takes a job within this time."""


@dataclass
class Rows:
    """What one read found of one queue."""

    slices: list[Slice] = field(default_factory=list)
    done: list[Row] = field(default_factory=list)
    newly_done: list[Row] = field(default_factory=list)
    newly_added: list[Row] = field(default_factory=list)
    newly_dropped: list[Dropped] = field(default_factory=list)
    gone: list[tuple[str, Row]] = field(default_factory=list)
    """Rows of the previous read that are no longer in the table, with the state that they had."""
    elsewhere: list[Row] = field(default_factory=list)
    """Rows of the previous read that are in the table still, and were not read this time."""

    def keys(self) -> set[object]:
        """Of the rows that are known to be in the table."""
        return {row.key for row in self._all()}

    def left_waiting(self, now: float) -> list[Row]:
        """Those that an idle worker would have taken by now, the oldest first."""
        waiting = (each for each in self.slices if each.state in ("pending", "retrying"))
        rows = [row for each in waiting for row in (*each.first, *each.last)]
        rows = [row for row in rows if (row.eligible_at or now) < now - PROMPT_S]
        return sorted(rows, key=lambda row: row.eligible_at or now)

    def _all(self) -> Iterator[Row]:
        for each in self.slices:
            yield from each.first
            yield from each.last
        yield from (*self.done, *self.newly_added, *self.elsewhere)
        yield from (row for row, _, _ in self.newly_dropped)


@dataclass(frozen=True)
class WholeTable:
    """What holds for all queues in one read."""

    table: Table
    now: float
    last: float | None
    """The time of the previous read, if that worked."""
    keeps_done: bool
    keeps_older: bool
    """It has rows that had finished by the previous read."""
    was_emptied: bool
    """It had such rows at the previous read, and now has no finished row."""
    counts_done: bool
    counts_added: bool
