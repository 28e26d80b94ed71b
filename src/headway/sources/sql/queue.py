"""Follows one queue of a table from read to read, and counts what has passed through it."""

from dataclasses import dataclass, field

from headway.model.figures import EMPTY, histogram
from headway.model.readings import QueueReading
from headway.sources.sampling import Latest, ahead, listed
from headway.sources.sql.slices import Slice
from headway.sources.sql.states import QueueStates
from headway.sources.sql.table import Row, Table
from headway.sources.tasks import task_flows

LATE_COMMIT_S = 60


@dataclass
class Rows:
    """What one read found of one queue."""

    slices: list[Slice] = field(default_factory=list)
    done: list[Row] = field(default_factory=list)
    newly_done: list[Row] = field(default_factory=list)
    newly_added: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class WholeTable:
    """What holds for all queues in one read."""

    table: Table
    now: float
    last: float | None
    """The time of the previous read, if that worked."""
    keeps_done: bool
    counts_done: bool
    counts_added: bool


class SqlQueue:
    def __init__(self, name: str) -> None:
        self._name = name
        self.started, self.succeeded = Latest(), Latest()
        self._before: dict[str, list[Row]] = {"pending": [], "running": [], "scheduled": []}
        self._starts: set[tuple[object, float]] = set()
        self._deletes = False
        """The last job to finish left no row, so the next may come and go unseen."""

    def read(self, found: Rows, whole: WholeTable) -> QueueReading:
        now, states = whole.now, QueueStates(whole.table, found.slices, whole.now)
        unfinished = [row for rows in states.rows.values() for row in rows]
        rows = unfinished + found.done
        started = self._newly_started(unfinished + found.newly_done, whole)
        self.started.note((row.started_at for row in rows), now)
        self.succeeded.note((row.finished_at for row in found.done), now)
        deleted = bool(whole.last) and self._note_moves(states, found, whole)
        self._deletes = (self._deletes or deleted) and not found.newly_done
        counted = whole.counts_done and not self._deletes
        runs = [(row.task, _run(row)) for row in found.newly_done]
        arrivals = self._arrivals(states, found, whole)
        self._before = states.rows
        return QueueReading(
            self._name,
            pending=states.figures["pending"],
            running=states.figures["running"],
            retrying=states.figures["retrying"],
            scheduled=states.figures["scheduled"],
            dead=states.figures["dead"],
            overdue=EMPTY,
            jobs=listed(states.jobs()),
            arrivals=arrivals,
            starts=len(started) if counted and whole.table.has("started_at") else None,
            completions=len(found.newly_done) if counted else None,
            waits=histogram(wait for row in started if (wait := _wait(row)) is not None),
            runs=histogram(run_s for _, run_s in runs if run_s is not None),
            tasks=task_flows(runs if counted else ()),
            waiting_since=states.waiting_since(),
            front=states.front(),
            started_at=self.started.at,
            succeeded_at=self.succeeded.at,
            malformed=sum(row.malformed for row in unfinished),
            ahead_s=ahead([t for row in rows for t in (row.enqueued_at, row.started_at)], now),
        )

    def _newly_started(self, rows: list[Row], whole: WholeTable) -> list[Row]:
        starts = {(row.key, row.started_at): row for row in rows if row.started_at}
        before, self._starts = self._starts, set(starts)
        if not whole.last:
            return []
        recent = whole.last - LATE_COMMIT_S
        return [row for start, row in starts.items() if start not in before and start[1] > recent]

    def _note_moves(self, states: QueueStates, found: Rows, whole: WholeTable) -> bool:
        """Note progress that left no time behind. Returns whether finished rows were deleted."""
        now, before = whole.now, self._before
        pending = {row.key: row.attempts for row in states.rows["pending"]}
        present = {row.key for rows in (*states.rows.values(), found.done) for row in rows}
        # Of a long queue only the front is sure to be read again.
        watched = before["pending"] if states.whole else before["pending"][:1]
        taken = [row for row in watched if pending.get(row.key) != row.attempts]
        ran = before["running"] if states.whole else []
        deleted = any(row.key not in present for row in ran + ([] if whole.keeps_done else taken))
        if not whole.table.has("started_at"):
            running = {row.key for row in before["running"]}
            if (
                taken
                or found.newly_done
                or any(r.key not in running for r in states.rows["running"])
            ):
                self.started.note([now], now)
        elif deleted and taken:
            self.started.note([whole.last], now)
        if deleted or any(row.finished_at is None for row in found.newly_done):
            self.succeeded.note([now], now)
        return deleted

    def _arrivals(self, states: QueueStates, found: Rows, whole: WholeTable) -> int | None:
        """A job for later arrives when it falls due."""
        if not whole.counts_added:
            return None
        if not whole.keeps_done:
            # Rows may come and go unseen, unless they have had to wait behind others.
            waiting = {row.key for row in states.rows["pending"]}
            if states.whole and not any(row.key in waiting for row in self._before["pending"]):
                return None
        now = whole.now
        added = sum(
            (row.attempts > 0 or (row.run_at or 0) <= now) and not _is_requeued(row)
            for row in found.newly_added
        )
        return added + sum((row.run_at or 0) <= now for row in self._before["scheduled"])


def _is_requeued(row: Row) -> bool:
    return bool(row.attempts and row.started_at and row.started_at < (row.enqueued_at or 0) - 1)


def _run(row: Row) -> float | None:
    return row.finished_at - row.started_at if row.finished_at and row.started_at else None


def _wait(row: Row) -> float | None:
    """None where a retry has left no trace of when this attempt became eligible."""
    if not (row.started_at and row.eligible_at) or (row.attempts > 1 and not row.run_at):
        return None
    return None if row.eligible_at > row.started_at + 1 else row.started_at - row.eligible_at
