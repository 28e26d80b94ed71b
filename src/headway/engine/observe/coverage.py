"""Notices that some of a queue's workers do not report, from work that no report accounts for."""

import math
from collections import deque

from headway.engine import policy
from headway.model.processes import Counted
from headway.model.readings import QueueReading


class Coverage:
    def __init__(self) -> None:
        self._taken = self._reported = 0.0
        self._latest: deque[tuple[float, float]] = deque()
        """What has been taken so lately that its reports may be on their way."""
        self._waiting: int | None = None
        self._at = 0.0

    def is_partial(
        self, reading: QueueReading, counted: list[Counted], live: int, was: bool, now: float
    ) -> bool:
        """`live` counts the workers that report, and `was` is the previous answer."""
        if reading.workers is not None and len(reading.workers) <= live:
            return False
        taken, reported = self._compare(reading, counted)
        keep = math.exp((self._at - now) / policy.COVERAGE_MEMORY_S) if self._at < now else 0.0
        self._taken, self._reported, self._at = self._taken * keep, self._reported * keep, now
        self._reported += reported
        if taken:
            self._latest.append((now, taken))
        while self._latest and now - self._latest[0][0] >= policy.REPORT_LAG_S:
            self._taken += self._latest.popleft()[1]
        missing = self._taken - self._reported
        if was:
            is_enough = self._taken >= policy.COVERAGE_JOBS
            all_missing = missing + sum(jobs for _, jobs in self._latest)
            return not is_enough or all_missing > policy.COVERED_SHARE * self._taken
        return missing > policy.UNREPORTED_JOBS + policy.UNREPORTED_SHARE * self._taken

    def _compare(self, reading: QueueReading, counted: list[Counted]) -> tuple[float, float]:
        """The work that others say was taken since the last poll, and what workers say of it."""
        tallies = [each.tally for each in counted]
        # A worker that discards a job has taken it too.
        dropped = sum(each.count for tally in tallies for each in tally.dropped)
        waiting = (reading.pending.count or 0) + len(reading.held) + (reading.scheduled.count or 0)
        before, self._waiting = self._waiting, waiting
        if before is None:
            return 0, 0
        if reading.completions is not None and not reading.acks_only:
            return reading.completions, sum(tally.succeeded for tally in tallies)
        if reading.starts is not None and not reading.lag_s:
            return reading.starts, dropped + sum(tally.started for tally in tallies)
        if reading.acks_only and reading.completions is not None:
            return reading.completions, dropped + sum(
                tally.succeeded + tally.failed for tally in tallies
            )
        enqueued = sum(tally.enqueued for tally in tallies)
        if not (enqueued or self._taken or self._latest):
            return 0, 0
        return enqueued - (waiting - before), dropped + sum(tally.started for tally in tallies)
