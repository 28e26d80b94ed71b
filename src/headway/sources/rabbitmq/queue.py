"""Turns the counts and counters of one family of queues into a reading."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from msgspec import structs

from headway.model.figures import EMPTY, UNKNOWN, Figure, Quality, figure
from headway.model.losses import Drop, Hazard
from headway.model.readings import MAX_LISTED, Job, QueueReading
from headway.sources.rabbitmq.ages import Oldest, Standstill
from headway.sources.rabbitmq.balance import Balance
from headway.sources.rabbitmq.consumers import Consumers
from headway.sources.rabbitmq.hazards import Overholding
from headway.sources.rabbitmq.layout import Family
from headway.sources.rabbitmq.listing import Counters, Row
from headway.sources.sampling import ahead, front_of

DEAD_LETTERED = "a rejection or expiry"
BACKLOG = 10
"""Fewer messages may be on their way through a busy queue, in the same number at every read."""
BLIND_SPOT = (
    "RabbitMQ does not show a message that is routed to no queue, one that is lost in a restart, "
    "or one long job among many short ones."
)
UNCOUNTED = (
    "RabbitMQ does not count this queue's deliveries, as with AMQP 1.0 or with statistics off. "
    "Rates and dropped messages are unknown, and a wait is estimated from the count."
)


class RabbitQueue:
    def __init__(self, name: str, lag_s: float, timeout_s: float | None = None) -> None:
        """`timeout_s` is the broker's `consumer_timeout`, if the settings give it."""
        self._name, self._lag_s, self._timeout_s = name, lag_s, timeout_s
        self.consumers: Consumers | None = None
        self.doubts = 0
        """How much depends on knowing its consumers: 0 if nothing does."""
        self._row: Row | None = None
        self._balance, self._overholding = Balance(lag_s), Overholding(lag_s)
        self._standstill = Standstill()
        self._absences = 0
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
        self._counters, self._balance = None, Balance(self._lag_s)

    def absent(self, now: float) -> QueueReading:
        """The queue has been deleted, or is yet to be declared."""
        self._ready, self._unacked, self._counters = Oldest(), Oldest(), Counters()
        self._balance, self._standstill = Balance(self._lag_s), Standstill()
        self._empty_at, self.doubts = now, 0
        # A listing of several pages can miss a queue once.
        self._absences += 1
        row = self._row if self._absences == 2 else None
        lost = row.messages_ready if row and row.consumers == 0 else 0
        drops = (Drop("deleted", lost, detail="the queue was deleted"),) if lost else ()
        return QueueReading(
            self._name, EMPTY, overdue=EMPTY, consumers=0, lag_s=self._lag_s, drops=drops
        )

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
        before, self._row, self._absences = self._row or row, row, 0
        has_counters, counted = counted, counted and not self._is_uncounted(row)
        if not counted:
            reading = self._without_flow(reading, before, row, now)
        pending = self._pending(before, row, bool(family.delays), counted, now)
        running = self._running(row, counted, now)
        drops = self._drops(family, row, now) if has_counters else ()
        self._note_doubts(row, running, has_counters, now)
        return structs.replace(
            reading,
            pending=pending,
            front=front_of(pending, row.message_stats.taken if counted else None),
            running=UNKNOWN if celery else running,
            retrying=UNKNOWN if dramatiq and delayed else later,
            scheduled=later if dramatiq else UNKNOWN,
            overdue=UNKNOWN if delayed else EMPTY,
            consumers=row.consumers,
            unacked=row.messages_unacknowledged,
            ahead_s=ahead([row.head_at], now),
            drops=drops,
            hazards=self._hazards(row, running, bool(reading.redeliveries)) if counted else (),
            notes=(BLIND_SPOT if counted else UNCOUNTED,),
        )

    def _is_uncounted(self, row: Row) -> bool:
        known, delivered = self.consumers, row.message_stats.deliver_get
        if row.consumers and known and known.some_uncounted and known.delivered == delivered:
            return True
        return bool(row.messages_unacknowledged and not delivered)

    def _note_doubts(self, row: Row, running: Figure, has_counters: bool, now: float) -> None:
        is_stuck = bool(running.oldest_s) or (bool(running.count) and running.oldest_s is None)
        is_unserved = now - (self._started_at or 0) > self._lag_s
        self.doubts = 4 * bool(self._balance.untold) + 2 * is_stuck + is_unserved
        if not (has_counters and row.consumers) or self._knows_consumers(row, now):
            self.doubts = 0

    def _knows_consumers(self, row: Row, now: float) -> bool:
        return self.consumers is not None and self.consumers.fits(row, now)

    def _drops(self, family: Family, row: Row, now: float) -> tuple[Drop, ...]:
        # What an uncounted consumer has taken is missing too.
        known = self.consumers
        if family.keeps_lost or (known and known.some_uncounted):
            self._balance = Balance(self._lag_s)
            return ()
        self._balance.note(row, now)
        if not self._balance.untold or (row.consumers and not self._knows_consumers(row, now)):
            return ()
        drop = self._balance.tell(row)
        if family.taken_from:
            drop = structs.replace(drop, detail=f"dead-lettered to {family.taken_from}")
        return (drop,)

    def _hazards(self, row: Row, running: Figure, redelivered: bool) -> tuple[Hazard, ...]:
        told = self.consumers.timeout_s if self.consumers else None
        own_s = (row.limit("consumer-timeout") or 0) / 1000
        timeout_s = told or own_s or self._timeout_s
        return self._overholding.take(running.oldest_s or 0.0, timeout_s, redelivered)

    def _without_flow(
        self, reading: QueueReading, before: Row, row: Row, now: float
    ) -> QueueReading:
        if _seems_to_move(before, row):
            self._started_at = now
        return structs.replace(
            reading,
            arrivals=reading.arrivals or None,
            starts=None,
            completions=None,
            redeliveries=None,
            started_at=self._started_at,
            succeeded_at=None,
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
            self._balance, self._standstill = Balance(self._lag_s), Standstill()
        elif before and now >= self._current_at:
            # A Celery worker takes future tasks even with its pool frozen, and acks as it starts.
            starts = new.settled if celery else max(0, new.taken)
            self._started_at = now if starts else self._started_at
            self._acked_at = now if new.settled else self._acked_at
            reading = structs.replace(
                reading,
                # Messages that come over AMQP 1.0 or as dead letters are not counted.
                arrivals=new.publish if after.publish or not after.taken else None,
                starts=starts,
                completions=new.settled,
                redeliveries=new.redeliver,
            )
        return structs.replace(reading, started_at=self._started_at, succeeded_at=self._acked_at)

    def _pending(self, before: Row, row: Row, fed_late: bool, counted: bool, now: float) -> Figure:
        ready, stats = row.messages_ready or 0, row.message_stats
        seen_at = self._ready.note(now, ready, stats.publish, stats.taken)
        moved = (
            stats.taken != before.message_stats.taken if counted else _seems_to_move(before, row)
        )
        still_at = self._standstill.note(now, ready, moved)
        if not ready:
            self._empty_at = now
            return EMPTY
        is_sure = counted or row.consumers == 0
        proofs = [row.idle_at, *([seen_at, still_at] if is_sure else [])]
        # The stamp may be that of a held message, or from before a delay or a replay.
        stamp = None if row.messages_unacknowledged or fed_late else row.head_at
        if stamp and stamp > self._empty_at - self._lag_s - 1:
            is_first = stamp <= (still_at or now) + self._lag_s
            if row.consumers == 0 and is_first and not row.option("max-priority"):
                return figure(ready, now - stamp)
            proofs.append(stamp + 1)  # It is cut to whole seconds.
        since = min(filter(None, proofs), default=None)
        guess = still_at if not is_sure and (ready >= BACKLOG or not row.consumers) else None
        if guess and guess < (since or now) - self._lag_s:
            return figure(ready, now - self._lag_s - guess, oldest_is="estimate")
        return self._figure(ready, since, now)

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


def _seems_to_move(before: Row, row: Row) -> bool:
    """By its counts alone."""
    has_fallen = (row.messages_ready or 0) < (before.messages_ready or 0)
    has_changed = row.messages_unacknowledged != before.messages_unacknowledged
    return row.consumers != 0 and (has_fallen or has_changed)


def _total(rows: Sequence[Row]) -> int | None:
    """All messages in these queues; None if there is no such queue, or one has no count."""
    if not rows or any(row.messages_ready is None or not row.is_up for row in rows):
        return None
    return sum((row.messages_ready or 0) + row.messages_unacknowledged for row in rows)
