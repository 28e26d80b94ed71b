"""Turns the counts and counters of one family of queues into a reading."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from msgspec import structs

from headway.model.figures import EMPTY, UNKNOWN, Figure, Quality, figure
from headway.model.readings import MAX_LISTED, Job, QueueReading
from headway.sources.rabbitmq.ages import Oldest
from headway.sources.rabbitmq.layout import Family
from headway.sources.rabbitmq.listing import Counters, Row
from headway.sources.sampling import ahead, front_of

DEAD_LETTERED = "a rejection or expiry"


class RabbitQueue:
    def __init__(self, name: str, lag_s: float) -> None:
        self._name, self._lag_s = name, lag_s
        self._counters: Counters | None = None
        self._current_at = math.inf
        """From then on, counters that stand still show that nothing moves, and not just the lag."""
        self._ready, self._unacked = Oldest(), Oldest()
        self._empty_at = 0.0
        self._started_at: float | None = None
        self._acked_at: float | None = None
        self._dead: deque[Job] = deque(maxlen=MAX_LISTED)
        self._dead_count: int | None = None
        self._deaths = 0

    def interrupt(self) -> None:
        """A read has failed. What the counters did meanwhile cannot be put to one poll."""
        self._counters = None

    def absent(self, now: float) -> QueueReading:
        """The queue has been deleted, or is yet to be declared."""
        self._ready, self._unacked, self._counters = Oldest(), Oldest(), Counters()
        self._empty_at = now
        return QueueReading(self._name, EMPTY, overdue=EMPTY, consumers=0, lag_s=self._lag_s)

    def read(
        self, family: Family, rows: Mapping[str, Row], celery: bool, counted: bool, now: float
    ) -> QueueReading:
        """`counted` says that the broker keeps message counters."""
        dead = self._read_dead([rows[name] for name in family.dead], now)
        reading = QueueReading(self._name, dead=dead, jobs=tuple(self._dead), lag_s=self._lag_s)
        if family.work is None:
            return structs.replace(reading, pending=EMPTY)
        row = rows[family.work]
        if row.messages_ready is None or not row.is_up:
            self.interrupt()
            why = "has no counts for it" if row.is_up else f"gives its state as {row.state}"
            return structs.replace(reading, error=f"RabbitMQ {why}")
        delayed = _total([rows[name] for name in family.delays])
        # Dramatiq keeps retries and future jobs in one queue. Elsewhere it is mostly retries.
        later = UNKNOWN if delayed is None else figure(delayed, None)
        if delayed:
            later = structs.replace(later, count_is="estimate")
        dramatiq = family.is_dramatiq
        celery = celery and not dramatiq
        if counted:
            reading = self._with_flow(reading, row, celery, now)
        pending = self._pending(row, bool(family.delays), counted, now)
        return structs.replace(
            reading,
            pending=pending,
            front=front_of(pending, row.message_stats.taken if counted else None),
            running=UNKNOWN if celery else self._running(row, counted, now),
            retrying=UNKNOWN if dramatiq and delayed else later,
            scheduled=later if dramatiq else UNKNOWN,
            overdue=UNKNOWN if delayed else EMPTY,
            consumers=row.consumers,
            unacked=row.messages_unacknowledged,
            ahead_s=ahead([row.head_at], now),
        )

    def _with_flow(self, reading: QueueReading, row: Row, celery: bool, now: float) -> QueueReading:
        before, after = self._counters, row.message_stats
        self._counters = after
        pairs = zip(structs.astuple(before or after), structs.astuple(after), strict=True)
        new = Counters(*(total - earlier for earlier, total in pairs))
        reading = structs.replace(reading, acks_only=True)
        self._current_at = min(self._current_at, now if new != Counters() else now + self._lag_s)
        if min(structs.astuple(new)) < 0:  # The queue or its node has restarted.
            self._ready, self._unacked = Oldest(), Oldest()
        elif before and now >= self._current_at:
            # A Celery worker takes future tasks even with its pool frozen, and acks as it starts.
            starts = new.settled if celery else max(0, new.taken)
            self._started_at = now if starts else self._started_at
            self._acked_at = now if new.settled else self._acked_at
            reading = structs.replace(
                reading,
                arrivals=new.publish,
                starts=starts,
                completions=new.settled,
                redeliveries=new.redeliver,
            )
        return structs.replace(reading, started_at=self._started_at, succeeded_at=self._acked_at)

    def _pending(self, row: Row, fed_late: bool, counted: bool, now: float) -> Figure:
        ready, stats = row.messages_ready or 0, row.message_stats
        seen_at = self._ready.note(now, ready, stats.publish, stats.taken)
        if not ready:
            self._empty_at = now
            return EMPTY
        proofs = [row.idle_at, seen_at if counted or row.consumers == 0 else None]
        # The stamp may be that of a held message, or from before a delay or a replay.
        stamp = None if row.messages_unacknowledged or fed_late else row.head_at
        if stamp and stamp > self._empty_at - self._lag_s - 1:
            if row.consumers == 0 and not row.option("max-priority"):
                return figure(ready, now - stamp)
            proofs.append(stamp + 1)  # It is cut to whole seconds.
        return self._figure(ready, min(filter(None, proofs), default=None), now)

    def _running(self, row: Row, counted: bool, now: float) -> Figure:
        """Unacknowledged messages, which may be running or only prefetched."""
        unacked, stats = row.messages_unacknowledged, row.message_stats
        seen_at = self._unacked.note(now, unacked, stats.deliver_get, stats.settled)
        if not unacked:
            return EMPTY
        proofs = filter(None, [row.idle_at, seen_at if counted else None])
        return self._figure(unacked, min(proofs, default=None), now, "estimate")

    def _figure(
        self, count: int, since: float | None, now: float, count_is: Quality = "exact"
    ) -> Figure:
        age = None if since is None else now - self._lag_s - since
        return figure(count, age, count_is=count_is, oldest_is="at_least")

    def _read_dead(self, rows: Sequence[Row], now: float) -> Figure:
        """Dead letters can be counted but not seen, so each new one is given a number."""
        count = _total(rows)
        if count is None:
            return UNKNOWN
        new = 0 if self._dead_count is None else count - self._dead_count
        self._dead_count = count
        for number in range(self._deaths, self._deaths + new)[-MAX_LISTED:]:
            job_id = f"~{rows[0].name}-{number + 1}"
            self._dead.appendleft(Job(job_id, "dead", now, error=DEAD_LETTERED))
        self._deaths += max(0, new)
        while len(self._dead) > count:
            self._dead.pop()
        since = self._dead[-1].since if self._dead else now
        return figure(count, now - (since or now), oldest_is="at_least")


def _total(rows: Sequence[Row]) -> int | None:
    """All messages in these queues; None if there is no such queue, or one has no count."""
    if not rows or any(row.messages_ready is None or not row.is_up for row in rows):
        return None
    return sum((row.messages_ready or 0) + row.messages_unacknowledged for row in rows)
