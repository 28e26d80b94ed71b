"""Follows one consumer group from read to read."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headway.model.figures import EMPTY, Figure, Quality, combine
from headway.model.losses import Drop
from headway.model.readings import Job, QueueReading
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import StreamEnd
from headway.sources.redis.link import Reply, text
from headway.sources.sampling import CLOCK_SLACK_S, Latest, aged, ahead, front_of, listed
from headway.sources.streams.ids import place_of, time_of
from headway.sources.streams.released import Released
from headway.sources.streams.trimming import Position, Trimming, closes_gaps

Fields = dict[bytes, Any]

MAX_COUNTED = 1000
"""How many entries are counted one by one where Redis has no `lag`."""
MAX_CONSUMERS = 1000
ALIVE_S = 60.0
"""Consumers stay listed for ever, so only one that has been heard from this lately counts."""
BLIND_SPOT = (
    "Redis does not show an entry that fails and is acknowledged, one that is deleted while the "
    "group moves or holds it, or one that is handled twice."
)


class Before(NamedTuple):
    delivered: bytes
    added: int | None
    read: int | None
    pending: int | None
    """None if it was only a lower bound."""
    unacked: int


class Group:
    def __init__(self, link: BudgetedLink, name: str, stream: str) -> None:
        self._link, self.name, self.stream = link, name, stream
        self.exists = self.ever_existed = self.is_busy = False
        self._before: Before | None = None
        self._excess: int | None = None
        """By how much `lag` was too high when it could last be checked."""
        self._waiting: tuple[float, Quality] | None = None
        self._started, self._acked = Latest(), Latest()
        self._trimming = Trimming()
        self._released = Released()

    def ask(self, key: bytes, stream: Fields, group: Fields, size: int) -> None:
        self.exists = self.ever_existed = True
        self._stream, self._group = _without_payloads(stream), group
        ask, name, after = self._link.ask, group[b"name"], place_of(group[b"last-delivered-id"])
        count = size if group.get(b"lag") is not None else MAX_COUNTED * size // 100
        self._unacked = self._consumers = Reply(())
        # Where nothing was ever removed, `lag` is right and only the first id is needed.
        is_intact = group.get(b"lag") is not None and stream[b"entries-added"] == stream[b"length"]
        singly = 1 if is_intact else count // 4 + 1
        self._next = StreamEnd(key, count, singly).between(f"{after[0]}-{after[1] + 1}", "+")
        last = stream.get(b"last-generated-id")
        if last is None or after < place_of(last):
            self._link.ask_end(self._next)
        else:
            self._next.is_exhausted = True
        if group[b"pending"]:
            self._unacked = ask("XPENDING", key, name, "-", "+", 2 * size)
        if 0 < group[b"consumers"] <= MAX_CONSUMERS:
            self._consumers = ask("XINFO", "CONSUMERS", key, name)
        self._asked_at = time.time()

    def read(self, now: float, last: float | None) -> QueueReading:
        before, self._before = self._before, None
        if not self.exists:
            self._trimming, self._waiting = Trimming(), None
            lost = (before.pending or 0) if before and last else 0
            drops = (Drop("deleted", lost, detail="the stream or group is gone"),) if lost else ()
            return QueueReading(
                self.name, EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, workers=(), drops=drops
            )
        ids, self._next.entries = [entry[0] for entry in self._next.entries], []
        group, consumers = self._group, [fields(each) for each in self._consumers.value]
        moved = before is None or before.delivered != group[b"last-delivered-id"]
        if (closes := closes_gaps(self._link.info)) and moved:
            self._excess = 0
        pending, jobs = self._pending(ids, moved, now), self._running()
        count = None if pending.count_is == "at_least" else pending.count
        self._before = after = Before(
            group[b"last-delivered-id"],
            self._stream.get(b"entries-added"),
            group.get(b"entries-read"),
            count,
            group[b"pending"],
        )
        trimmed = self._trimming.take(self._position(ids), closes)
        arrivals, starts, acks = (
            _flow(before, after, self._trimming.passed_over) if before and last else (None,) * 3
        )
        owned = self._owned(consumers)
        released, dead, ownerless = self._released.take(
            self._unacked.value, after.unacked - owned, now
        )
        pending = combine(pending, released) if released.count else pending
        if moved and after.delivered != b"0-0":
            self._started.note([self._delivered_at(jobs, consumers), before and last], now)
        self._acked.note([now] if acks else [], now)
        self.is_busy = bool(pending.count or jobs)
        whole: Quality = "exact" if len(jobs) >= owned else "at_least"
        return QueueReading(
            self.name,
            pending=pending,
            running=aged(owned, (job.since for job in jobs), now, oldest_is=whole),
            retrying=EMPTY,
            scheduled=EMPTY,
            dead=dead,
            jobs=listed([*jobs, *ownerless]),
            arrivals=arrivals,
            starts=starts,
            completions=acks,
            acks_only=True,
            drops=(Drop("length_cap", trimmed, detail="trimmed from the stream"),)
            if trimmed
            else (),
            notes=(BLIND_SPOT,),
            front=front_of(pending, self._released.first or after.delivered),
            started_at=self._started.at,
            succeeded_at=self._acked.at,
            workers=self._workers(consumers, pending, owned),
            ahead_s=ahead([time_of(self._stream.get(b"last-generated-id", b"0-0"))], now),
        )

    def notes(self) -> Iterator[str]:
        if not self.exists:
            yield f'There is no stream and consumer group "{self.name}".'
        elif self._is_overtaken() and (read := self._group.get(b"entries-read")) is not None:
            removed = self._stream[b"entries-added"] - self._stream[b"length"]
            if removed > read:
                yield f'Entries were trimmed from the stream before "{self.name}" had read them.'

    def _is_overtaken(self) -> bool:
        """All that the stream still holds is undelivered."""
        first = self._stream.get(b"first-entry")
        return first is not None and place_of(first[0]) > place_of(
            self._group[b"last-delivered-id"]
        )

    def _position(self, ids: list[bytes]) -> Position:
        """Only from what was read at one moment: the `ids` came a round trip later."""
        stream, group = self._stream, self._group
        delivered, newest = group[b"last-delivered-id"], stream.get(b"last-generated-id")
        if self._is_overtaken() or not stream[b"length"]:
            waiting, is_exact = stream[b"length"], newest is not None
        elif newest is None or place_of(delivered) >= place_of(newest):
            waiting, is_exact = 0, newest is not None
        elif stream.get(b"entries-added") == stream[b"length"] and group.get(b"lag") is not None:
            waiting, is_exact = group[b"lag"], True
        else:
            waiting, is_exact = sum(place_of(each) <= place_of(newest) for each in ids), False
        added, read = stream.get(b"entries-added"), group.get(b"entries-read")
        return Position(delivered, added, read, waiting, is_exact)

    def _pending(self, ids: list[bytes], moved: bool, now: float) -> Figure:
        count, count_is = self._count(len(ids))
        if not ids and (self._next.is_exhausted or (count, count_is) == (0, "exact")):
            self._waiting = None
            return EMPTY
        if not ids:  # The budget had no room for the first entry.
            self._waiting = None if moved else self._waiting
            known, oldest_is = self._waiting or (None, "unknown")
            return aged(count, [known], now, count_is, oldest_is)
        # Trimming takes the oldest entries away from a group that stands still: keep their age.
        added_at = time_of(ids[0])
        first: tuple[float, Quality] = (added_at, "exact") if added_at else (now, "at_least")
        since, oldest_is = self._waiting = first if moved else self._waiting or first
        return aged(count, [since], now, count_is, oldest_is)

    def _count(self, seen: int) -> tuple[int, Quality]:
        """`lag` is null after XDEL or for a group made mid-stream, and too high after a trim."""
        lag, length = self._group.get(b"lag"), self._stream[b"length"]
        if self._next.is_exhausted or self._is_overtaken():
            count = seen if self._next.is_exhausted else length
            # On a busy stream the two were read at different moments, so only a lull proves it.
            if lag is not None and (not seen or count == length):
                self._excess = max(0, lag - count)
            return count, "exact"
        if lag is None:
            return seen, "at_least"
        if lag - (self._excess or 0) < seen:  # The server has put it right meanwhile.
            self._excess = None
        sure = self._excess == 0 or self._stream[b"entries-added"] == length
        return max(seen, min(lag - (self._excess or 0), length)), "exact" if sure else "estimate"

    def _running(self) -> list[Job]:
        return [
            Job(text(entry), "running", self._ago(idle_ms), deliveries, worker=text(consumer))
            for entry, consumer, idle_ms, deliveries in self._unacked.value
            if idle_ms >= 0
        ]

    def _owned(self, consumers: list[Fields]) -> int:
        """How many of the unacknowledged entries a consumer has. XNACK leaves one with none."""
        total, read = self._group[b"pending"], self._unacked.value
        released = sum(idle_ms < 0 for _, _, idle_ms, _ in read)
        if released and len(read) < total and len(consumers) == self._group[b"consumers"]:
            released = max(released, total - sum(each[b"pending"] for each in consumers))
        return max(0, int(total - released))

    def _ago(self, idle_ms: int) -> float:
        return self._asked_at - idle_ms / 1000

    def _delivered_at(self, jobs: list[Job], consumers: list[Fields]) -> float | None:
        at = max((job.since or 0 for job in jobs), default=0)
        # Before Redis 7.2, `idle` itself runs from the last delivery.
        spans = [each[b"inactive" if b"inactive" in each else b"idle"] for each in consumers]
        active_at = max((self._ago(span) for span in spans if span >= 0), default=0)
        return (active_at if active_at > at + CLOCK_SLACK_S else at) or None

    def _workers(
        self, consumers: list[Fields], pending: Figure, owned: int
    ) -> tuple[str, ...] | None:
        """One that waits for an entry, or works on one, is as silent as one that has died."""
        alive = tuple(text(each[b"name"]) for each in consumers if each[b"idle"] < ALIVE_S * 1000)
        listed_all = len(consumers) == self._group[b"consumers"]
        nobody = listed_all and pending.count and not owned
        return alive if alive or nobody else None


def fields(reply: Sequence[Any]) -> Fields:
    return dict(zip(reply[::2], reply[1::2], strict=True))


def _without_payloads(stream: Fields) -> Fields:
    """Or a stream's first and last entries would be kept until the next read."""
    first = stream.get(b"first-entry")
    return stream | {b"first-entry": first and first[:1], b"last-entry": None}


def _flow(
    before: Before, after: Before, passed_over: int
) -> tuple[int | None, int | None, int | None]:
    """Arrivals, deliveries and acknowledgements."""
    arrivals, starts = _rise(before.added, after.added), _rise(before.read, after.read)
    if before.delivered == after.delivered:
        starts = 0
    elif place_of(after.delivered) < place_of(before.delivered):
        return None, None, None  # The group has been set back, or made anew.
    elif starts is None and arrivals is not None and before.pending is not None:
        starts = _rise(after.pending, before.pending + arrivals)
    elif starts is not None:
        starts = max(0, starts - passed_over)
    acks = None if starts is None else max(0, starts + before.unacked - after.unacked)
    return arrivals, starts, acks


def _rise(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None or after < before else after - before
