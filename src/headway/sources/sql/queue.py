"""Follows one queue of a table from read to read, and counts what has passed through it."""

from collections.abc import Iterator

from msgspec.structs import replace

from headway.model.figures import histogram
from headway.model.losses import Drop
from headway.model.readings import Job, QueueReading
from headway.sources.sampling import Latest, ahead, listed
from headway.sources.sql.drops import MAX_LOOKED_UP, Deletions, tally
from headway.sources.sql.found import Dropped, Rows, WholeTable
from headway.sources.sql.states import QueueStates
from headway.sources.sql.table import Row
from headway.sources.tasks import pending_tasks, task_flows

LATE_COMMIT_S = 60
UNFINISHED = ("running", "pending", "retrying", "scheduled")
DELETES = (
    "Finished jobs leave no row here, so a job that is deleted after it fell due looks like a "
    "success."
)


class SqlQueue:
    def __init__(self, name: str) -> None:
        self._name = name
        self.started, self.succeeded = Latest(), Latest()
        self._before: dict[str, list[Row]] = {state: [] for state in UNFINISHED}
        self._waiting = 0
        self._deletions = Deletions()
        self._deaths: dict[str, float | None] = {}
        self._latest_death = 0.0
        self._starts: set[tuple[object, float]] = set()
        self._deletes = False
        """The last job to finish left no row, so the next may come and go unseen."""

    @property
    def running(self) -> list[Row]:
        """As of the latest read."""
        return self._before["running"]

    def missing(self, found: Rows) -> list[tuple[str, Row]]:
        """The unfinished rows of the previous read that this one has not met, with their states."""
        keys = found.keys()
        return [
            (state, row)
            for state in UNFINISHED
            for row in self._before[state]
            if row.row_id and row.key not in keys
        ]

    def read(self, found: Rows, whole: WholeTable) -> QueueReading:
        now, states = whole.now, QueueStates(whole.table, found.slices, whole.now)
        unfinished = [row for rows in states.rows.values() for row in rows]
        rows = unfinished + found.done
        started = self._newly_started(unfinished + found.newly_done, whole)
        self.started.note((row.started_at for row in rows), now)
        self.succeeded.note((row.finished_at for row in found.done), now)
        waiting = sum(states.figures[state].count or 0 for state in UNFINISHED)
        lost = self._deletions.lost(found, whole, is_empty=not waiting)
        dropped = found.newly_dropped + lost
        deleted = bool(whole.last) and self._note_moves(states, found, whole, dropped)
        self._deletes = (self._deletes or deleted) and not found.newly_done
        counted = whole.counts_done and not self._deletes
        runs = [(row.task, _run(row)) for row in found.newly_done]
        arrivals = self._arrivals(states, found, whole)
        drops = tally(dropped) + self._unread_drops(lost, waiting)
        self._before, self._waiting = states.rows, waiting
        table, jobs = whole.table, states.jobs()
        never_keeps = not (table.has("status") or "done" in table.tests)
        return QueueReading(
            self._name,
            pending=states.figures["pending"],
            running=states.figures["running"],
            retrying=states.figures["retrying"],
            scheduled=states.figures["scheduled"],
            dead=states.figures["dead"],
            overdue=states.overdue,
            overdue_grace_s=table.promotion_s,
            jobs=listed(jobs if table.dates_deaths else self._dated_on_sight(jobs, whole)),
            arrivals=arrivals,
            starts=len(started) if counted and whole.table.has("started_at") else None,
            completions=len(found.newly_done) if counted else None,
            waits=histogram(wait for row in started if (wait := _wait(row)) is not None),
            runs=histogram(run_s for _, run_s in runs if run_s is not None),
            tasks=task_flows(runs if counted else ()),
            drops=drops,
            pending_tasks=pending_tasks(row.task for row in states.rows["pending"]),
            waiting_since=states.waiting_since(),
            front=states.front(),
            started_at=self.started.at,
            succeeded_at=self.succeeded.at,
            malformed=sum(row.malformed for row in unfinished),
            ahead_s=ahead([t for row in rows for t in (row.enqueued_at, row.started_at)], now),
            notes=(DELETES,) * (self._deletes or never_keeps) + table.blind_spots,
        )

    def _unread_drops(self, lost: list[Dropped], waiting: int) -> tuple[Drop, ...]:
        """If all that was read of a long queue is lost, so are the rows that lay between."""
        read = sum(len(self._before[state]) for state in UNFINISHED[1:])
        more = self._waiting - len(self._before["running"]) - waiting - len(lost)
        if not lost or len(lost) < min(read, MAX_LOOKED_UP) or more <= 0:
            return ()
        _, reason, detail = lost[-1]
        return (Drop(reason, more, detail=detail),)

    def _dated_on_sight(self, jobs: list[Job], whole: WholeTable) -> Iterator[Job]:
        """A death that is new since the previous read happened just now, whatever its row says."""
        before, latest = self._deaths, self._latest_death
        dead = [job for job in jobs if job.state == "dead"]
        self._latest_death = max([0.0, *(job.since or 0 for job in dead)])
        self._deaths = {}
        for job in dead:
            is_new = whole.last and job.id not in before and (job.since or 0) >= latest
            is_off = not (whole.last or 0) - LATE_COMMIT_S < (job.since or 0) < whole.now
            self._deaths[job.id] = whole.now if is_new and is_off else before.get(job.id)
        for job in jobs:
            at = self._deaths.get(job.id) if job.state == "dead" else None
            yield replace(job, since=at, failed_at=at) if at else job

    def _newly_started(self, rows: list[Row], whole: WholeTable) -> list[Row]:
        starts = {(row.key, row.started_at): row for row in rows if row.started_at}
        before, self._starts = self._starts, set(starts)
        if not whole.last:
            return []
        recent = whole.last - LATE_COMMIT_S
        return [row for start, row in starts.items() if start not in before and start[1] > recent]

    def _note_moves(
        self, states: QueueStates, found: Rows, whole: WholeTable, dropped: list[Dropped]
    ) -> bool:
        """Note progress that left no time behind. Returns whether finished rows were deleted."""
        now, before = whole.now, self._before
        pending = {row.key: row.attempts for row in states.rows["pending"]}
        left = {row.key for row, _, _ in dropped}
        present = found.keys() | left
        # Of a long queue only the front is sure to be read again.
        watched = before["pending"] if states.whole else before["pending"][:1]
        taken = [row for row in watched if pending.get(row.key) != row.attempts]
        taken = [row for row in taken if row.key not in left]
        gone = [row for state, row in found.gone if state == "running"]
        ran = before["running"] if states.whole else gone
        deleted = any(row.key not in present for row in ran + ([] if whole.keeps_done else taken))
        if not whole.table.has("started_at"):
            running = {row.key for row in before["running"]}
            if (
                taken
                or found.newly_done
                or any(r.key not in running for r in states.rows["running"])
            ):
                self.started.note([now], now)
        elif (deleted and taken) or self._has_tried(states):
            self.started.note([whole.last], now)
        if deleted or any(row.finished_at is None for row in found.newly_done):
            self.succeeded.note([now], now)
        return deleted

    def _has_tried(self, states: QueueStates) -> bool:
        """Whether a job has begun and failed since, in a table that then forgets the start."""
        before = {row.key: row.attempts for state in UNFINISHED[1:] for row in self._before[state]}
        return any(
            not row.started_at and (state == "dead" or row.attempts > before[row.key])
            for state in ("pending", "retrying", "dead")
            for row in states.rows[state]
            if row.key in before
        )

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
            if not (whole.table.retries_anew and row.attempts > bool(row.started_at))
        )
        due = (row.run_at for row in self._before["scheduled"] if row.run_at)
        return added + sum((whole.last or 0) < run_at <= now for run_at in due)


def _is_requeued(row: Row) -> bool:
    return bool(row.attempts and row.started_at and row.started_at < (row.enqueued_at or 0) - 1)


def _run(row: Row) -> float | None:
    return row.finished_at - row.started_at if row.finished_at and row.started_at else None


def _wait(row: Row) -> float | None:
    """None where a retry has left no trace of when this attempt became eligible."""
    if not (row.started_at and row.eligible_at) or (row.attempts > 1 and not row.run_at):
        return None
    return None if row.eligible_at > row.started_at + 1 else row.started_at - row.eligible_at
