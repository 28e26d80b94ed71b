"""The figures and jobs of each state, from the rows that were read of one queue."""

from collections import Counter
from typing import Literal

from headway.model.figures import EMPTY, UNKNOWN, Figure, Quality, combine
from headway.model.readings import Job
from headway.sources.sampling import CLOCK_SLACK_S, aged, estimate, front_of
from headway.sources.sql.slices import Slice
from headway.sources.sql.table import Row, Table
from headway.sources.tasks import waiting_since

_STATES = ("pending", "running", "retrying", "scheduled", "dead")
_LISTED: tuple[Literal["pending", "running", "retrying", "dead"], ...] = (
    "pending",
    "running",
    "retrying",
    "dead",
)


class QueueStates:
    def __init__(self, table: Table, slices: list[Slice], now: float) -> None:
        self._now = now
        self.rows: dict[str, list[Row]] = {state: [] for state in _STATES}
        self.whole = not any(each.unread for each in slices if each.state != "dead")
        self._parts: dict[str, list[Figure]] = {state: [] for state in _STATES}
        self.overdue = EMPTY
        for each in slices:
            self._add(each)
        self.figures = {state: combine(EMPTY, *parts) for state, parts in self._parts.items()}
        if not table.has("run_at"):
            self.figures["scheduled"] = UNKNOWN
        self.figures |= dict.fromkeys(table.unseen, UNKNOWN)

    def jobs(self) -> list[Job]:
        return [
            Job(
                row.id,
                state,
                since=self._past(_since(row, state)),
                attempts=max(row.attempts, 0 if state == "pending" else 1),
                task=row.task,
                error=row.error,
                failed_at=None if state == "running" else self._past(row.finished_at),
            )
            for state in _LISTED
            for row in self.rows[state]
            if row.id and (state != "pending" or row.attempts)
        ]

    def waiting_since(self) -> dict[str, float]:
        named = (row for row in self.rows["pending"] if row.task)
        return waiting_since((row.task, self._past(_since(row, "pending"))) for row in named)

    def front(self) -> str | None:
        pending = self.figures["pending"]
        if pending.oldest_is == "exact":
            return None
        dated = (
            (at, str(row.key)) for row in self.rows["pending"] if (at := _since(row, "pending"))
        )
        return front_of(pending, min(dated, default=None))

    def _add(self, part: Slice) -> None:
        ends = [[self._state(row, part.state) for row in end] for end in (part.first, part.last)]
        found: dict[str, list[Row]] = {}
        for row, state in zip([*part.first, *part.last], ends[0] + ends[1], strict=True):
            found.setdefault(state, []).append(row)
        unread = estimate(part.unread, *ends) if part.unread else Counter()
        count_is = "estimate" if part.unread and len(found) > 1 else part.count_is
        for state, rows in found.items():
            self.rows[state] += rows
            since = [_since(row, state) for row in rows]
            oldest_is = self._age_quality(part, state, since)
            count = len(rows) + unread[state]
            self._parts[state].append(aged(count, since, self._now, count_is, oldest_is))
            if part.is_promoted and state == "pending":
                self.overdue = combine(self.overdue, self._parts[state][-1])

    def _state(self, row: Row, state: str) -> str:
        if state == "blocked":
            return "scheduled"
        if state in ("running", "dead") or row.run_at is None:
            return state
        if row.run_at <= self._now:
            return "pending"
        if state == "retrying" or row.attempts:
            return "retrying"
        # Due on arrival, by a clock that is ahead of ours.
        at_once = row.enqueued_at and row.run_at <= row.enqueued_at + 0.01
        return "pending" if at_once else "scheduled"

    def _age_quality(self, part: Slice, state: str, since: list[float | None]) -> Quality:
        if state == "retrying":
            return "estimate"  # Tables keep the last start only: the enqueue time stands in.
        if not part.unread or state in ("running", "dead"):
            return "exact"
        # No unread row became eligible before the last of the first rows.
        edge = part.first[-1].run_at or part.first[-1].enqueued_at or 0.0
        oldest = min(filter(None, since), default=self._now)
        return "exact" if state == "pending" and oldest <= edge + CLOCK_SLACK_S else "at_least"

    def _past(self, instant: float | None) -> float | None:
        return instant and min(instant, self._now)


def _since(row: Row, state: str) -> float | None:
    if state == "pending":
        # With no due time, a job that has run before has waited since that attempt.
        retried = row.attempts and not row.run_at
        tried = (row.finished_at or row.started_at) if retried else None
        return max(filter(None, (row.eligible_at, tried)), default=None)
    if state == "running":
        return row.started_at
    return row.finished_at if state == "dead" else row.enqueued_at
