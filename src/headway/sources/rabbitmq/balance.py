"""Counts the messages that left a queue unacknowledged. RabbitMQ has no counter for those.

What was published, less what was acknowledged, less what the queue holds, is missing. Each of the
three trails the truth by up to the lag. So each is taken from that much earlier or later, whichever
makes the loss smaller, and the count is a lower bound.
"""

import math
from collections import deque
from typing import NamedTuple

from headway.model.durations import say_duration
from headway.model.losses import Drop
from headway.sources.rabbitmq.listing import Row

AT_CAP = 0.9


class _Totals(NamedTuple):
    at: float
    published: int
    settled: int
    held: int
    unanswered: int
    """Delivered, and neither acknowledged nor still held."""


class Balance:
    def __init__(self, lag_s: float) -> None:
        self._lag_s = lag_s
        self._totals: deque[_Totals] = deque()
        self._floor = math.inf
        """At most so many were missing before those that have yet to be told of."""
        self._least = -math.inf
        self._unanswered = self._lost = 0
        """The former as it was at the floor, and the messages that have been lost since."""
        self.untold = 0

    def note(self, row: Row, now: float) -> None:
        stats, lag_s, unacked = row.message_stats, self._lag_s, row.messages_unacknowledged
        held, unanswered = (
            (row.messages_ready or 0) + unacked,
            stats.taken - stats.settled - unacked,
        )
        new = _Totals(now, stats.publish, stats.settled, held, unanswered)
        if not self._totals:
            if (row.idle_at or now) < now - lag_s:  # Nothing trails in a queue that has been idle.
                self._lower_floor(new.published - new.settled - held, new)
            elif not new.published:
                self._lower_floor(0, new)
        self._totals.append(new)
        if not (middle := self._latest(now - lag_s)):
            return
        early = self._latest(middle.at - lag_s)
        self._lower_floor(new.published - (early.settled if early else 0) - middle.held, middle)
        if early:
            # Two reads must agree, in case a count was later than usual.
            before, self._least = self._least, early.published - new.settled - middle.held
            if (least := min(before, self._least)) > self._floor:
                self.untold += int(least - self._floor)
                self._floor = least
            while self._totals[0] is not early:
                self._totals.popleft()

    def tell(self, row: Row) -> Drop:
        """The `untold` messages, with the likeliest reason."""
        count, self.untold = self.untold, 0
        self._lost += count
        if 2 * (self._totals[-1].unanswered - self._unanswered) >= self._lost:
            return Drop("rejected", count)
        length, ttl = row.limit("max-length"), row.limit("message-ttl")
        if length is not None and max(each.held for each in self._totals) >= AT_CAP * length:
            return Drop("length_cap", count, detail=f"max-length is {length:,}")
        if ttl is not None:
            return Drop("expired", count, detail=f"message-ttl is {say_duration(ttl / 1000)}")
        if (size := row.limit("max-length-bytes")) is not None:
            return Drop("length_cap", count, detail=f"max-length-bytes is {size:,}")
        return Drop("deleted", count, detail="purged, or past their own expiration")

    def _latest(self, until: float) -> _Totals | None:
        return next((each for each in reversed(self._totals) if each.at <= until), None)

    def _lower_floor(self, most: int, at: _Totals) -> None:
        if most <= self._floor:
            self._floor, self._unanswered, self._lost = most, at.unanswered, 0
