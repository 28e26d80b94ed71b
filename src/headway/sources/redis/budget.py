"""A link on which one poll fetches a bounded number of bytes, however large the messages are.

Redis builds a whole reply in its memory before it sends any of it, so sizes must be known first.
That of a hash's field is. Of a list, sorted set or stream only the total is: where that fits the
budget the entries come in one reply, and otherwise one at a time.
"""

import heapq
import time
from dataclasses import dataclass
from typing import Any, TypeVar

from headway.sources.load import current_meter
from headway.sources.redis.cluster import BETWEEN_INFOS
from headway.sources.redis.condition import Condition
from headway.sources.redis.ends import End, StreamInfo
from headway.sources.redis.link import Link, Reply
from headway.sources.redis.node import Word

E = TypeVar("E", bound=End)

# What a poll may have spent after each kind of read. Each leaves room for the next kind.
WHOLE_BYTES = 2_500_000
SMALL_BYTES = 3_000_000
LARGE_BYTES = 4_500_000
MOST_BYTES = 6_500_000
SMALL_FIELDS_BYTES = 1_000_000
"""Small fields may have this much even after a message that took the whole budget."""
LARGE = 64_000
"""An entry of this size waits until the smaller ones have been read."""
SINGLY_S = 1.0
"""How long entries are read one at a time, which matters on a slow network."""
WEIGHED = 20_000
"""MEMORY USAGE is exact up to so many parts. A key with more is too large to risk anyway."""
_BYTE_S = 2e-9
"""What it costs Redis to send a byte."""
REFUSED_S = 300.0
"""Redis logs each refusal, so after one INFO is not tried for this long."""
_NO_INFO = (
    "This account may not run INFO, so Headway cannot see whether Redis is full or read-only."
)
_LEFT_OUT = (
    "To keep a poll under 8 MB, Headway reads fewer messages than usual, "
    "so some figures are estimates or unknown."
)


@dataclass(eq=False)
class Field:
    key: Word
    name: Word
    value: bytes | None = None
    """None if there is no such field, or it was not read."""
    is_unread: bool = False


@dataclass(eq=False)
class _Wanted:
    end: End
    length: Reply
    weight: Reply
    """The key's bytes; None if the server would not say."""

    @property
    def place(self) -> tuple[Word, type]:
        return self.end.key, StreamInfo if isinstance(self.end, StreamInfo) else End

    @property
    def mean(self) -> float:
        return float((self.weight.value or 0) / max(1, self.end.length))


class BudgetedLink(Link):
    def __init__(self, url: str, timeout: float) -> None:
        super().__init__(url, timeout)
        self._ends: list[_Wanted] = []
        self._fields: list[tuple[Field, Reply]] = []
        self._sizes: dict[Word, tuple[Reply, Reply]] = {}
        self._largest: dict[tuple[Word, type], int] = {}
        """The large entry that each key gave when it was last read one at a time."""
        self._turns: dict[Word, int] = {}
        """The poll in which that was, so that the keys take turns."""
        self._poll = 0
        self.condition = Condition()
        self.info = b""
        """The answer to INFO in this poll; empty if there was none."""
        self._asked_info: Reply | None = None
        self._refused_at: float | None = None
        self._reset()

    def renew(self) -> None:
        """Begin a poll. Its first batch also asks how Redis itself is."""
        self._reset()
        if self._refused_at is None or time.monotonic() > self._refused_at + REFUSED_S:
            self._asked_info = self.ask("INFO", otherwise=b"")

    def _reset(self) -> None:
        self._poll += 1
        self._spent = self._spent_on_fields = 0
        self._singly_s = SINGLY_S
        self._has_had_large = self._has_left_out = False

    @property
    def notes(self) -> tuple[str, ...]:
        return (_LEFT_OUT,) * self._has_left_out + (_NO_INFO,) * (self._refused_at is not None)

    def ask_end(self, end: E) -> E:
        if end.key not in self._sizes:
            self._sizes[end.key] = (
                self.ask(end.length_command, end.key, otherwise=0),
                self.ask("MEMORY", "USAGE", end.key, "SAMPLES", WEIGHED, otherwise=None),
            )
        self._ends.append(_Wanted(end, *self._sizes[end.key]))
        return end

    def ask_field(self, key: Word, name: Word) -> Field:
        self._fields.append(
            (field := Field(key, name), self.ask("HSTRLEN", key, name, otherwise=0))
        )
        return field

    def send(self, transfer: bool = False) -> None:
        """Sends the batch, and then reads as much of the ends and fields as the budget allows."""
        ends, fields = self._ends, self._fields
        self._ends, self._fields, self._sizes = [], [], {}
        info, self._asked_info = self._asked_info, None
        super().send(transfer)
        if info is not None:
            self._take_info(info.value)
        for each in ends:
            each.end.length = each.length.value
            each.end.is_exhausted = not each.end.length and not isinstance(each.end, StreamInfo)
        self._read_singly(self._read_whole([each for each in ends if not each.end.is_exhausted]))
        self._read_fields([(field, size.value) for field, size in fields if size.value])

    def _take_info(self, info: bytes) -> None:
        now = time.monotonic()
        self.info, self._refused_at = info, None if info else now
        self.condition.take(info.split(BETWEEN_INFOS) if info else [], now)
        self._spend(len(info))

    def _read_whole(self, wanted: list[_Wanted]) -> list[_Wanted]:
        """Returns those that did not fit."""

        def likely_bytes(each: _Wanted) -> float:
            end = each.end
            return each.mean * min(end.count, max(1, end.length)) * end.room + end.sends

        left = sorted(wanted, key=lambda each: each.mean)
        while True:
            batch, rest, likely, worst = [], [], float(self._spent), self._spent
            for each in left:
                most = (each.weight.value or MOST_BYTES) * each.end.room + each.end.sends
                if likely + likely_bytes(each) <= WHOLE_BYTES and worst + most < MOST_BYTES:
                    likely, worst = likely + likely_bytes(each), worst + most
                    batch.append(each.end)
                else:
                    rest.append(each)
            if not batch:
                return left
            self._transfer([(end, end.count) for end in batch])
            left = rest

    def _read_singly(self, wanted: list[_Wanted]) -> None:
        """Small entries before large ones, and the first of each end before any second."""
        largest = {each.place: self._largest_of(each) for each in wanted}
        turns, seen = dict(self._turns), dict[tuple[Word, type], int]()

        def order(number: int) -> tuple[bool, int, bool, int, int]:
            each, end = wanted[number], wanted[number].end
            is_large = largest[each.place] >= LARGE
            return is_large, end.asked, not end.leads, turns.get(end.key, 0), number

        heapq.heapify(line := [order(number) for number in range(len(wanted))])
        while line:
            number = (rank := heapq.heappop(line))[-1]
            each, end = wanted[number], wanted[number].end
            if rank != order(number):  # The key's other end has met a large entry.
                heapq.heappush(line, order(number))
            elif self._may_read(end, largest[each.place]):
                began = time.monotonic()
                size = self._transfer([(end, 1)])
                self._singly_s -= time.monotonic() - began
                self._has_had_large |= size >= LARGE and end.leads
                largest[each.place] = max(largest[each.place], size)
                seen[each.place] = max(seen.get(each.place, 0), size)
                self._turns[end.key] = self._poll
                if end.asked < end.singly and not end.is_exhausted:
                    heapq.heappush(line, order(number))
            elif not end.asked or largest[each.place] >= LARGE:
                self._has_left_out = True
        self._largest = {k: size for k, size in (self._largest | seen).items() if size >= LARGE}
        if len(self._turns) > WEIGHED:  # RQ has a key for each result.
            self._turns.clear()

    def _largest_of(self, each: _Wanted) -> float:
        """A key that has shrunk can no longer hold the entry that is remembered."""
        remembered = self._largest.get(each.place, 0)
        return max(each.mean, min(remembered, each.weight.value or remembered))

    def _may_read(self, end: End, size: float) -> bool:
        if size < LARGE:
            return self._singly_s > 0 and self._spent + size < SMALL_BYTES
        if end.leads and self._may_exceed():
            return True
        needed = size * end.room + (0 if end.asked else end.sends)
        return self._singly_s > 0 and self._spent + needed <= LARGE_BYTES

    def _may_exceed(self) -> bool:
        """A poll reads one large message of any size, or its queue would never have an age."""
        return not self._has_had_large and self._spent <= SMALL_BYTES + LARGE

    def _transfer(self, batch: list[tuple[End, int]]) -> int:
        """Returns the bytes that came."""
        replies = []
        for end, count in batch:
            if not end.asked:
                end.ask_beside(self)
                self._spend(end.sends)
            replies.append(self.ask(*end.command(count)))
        super().send(transfer=True)
        for (end, count), reply in zip(batch, replies, strict=True):
            end.add(reply.value, count)
        self._spend(size := sum(_size_of(reply.value) for reply in replies))
        return size

    def _read_fields(self, sized: list[tuple[Field, int]]) -> None:
        chosen: dict[Word, list[Field]] = {}
        for field, size in sorted(sized, key=lambda pair: pair[1] >= LARGE):
            if size < LARGE:
                is_spared = self._spent_on_fields + size <= SMALL_FIELDS_BYTES
            else:
                is_spared = self._may_exceed()
            if is_spared or self._spent + size <= MOST_BYTES:
                chosen.setdefault(field.key, []).append(field)
                self._spend(size)
                self._spent_on_fields += size
                self._has_had_large |= size >= LARGE
            else:
                field.is_unread = self._has_left_out = True
        replies = [self.ask("HMGET", key, *(f.name for f in each)) for key, each in chosen.items()]
        super().send(transfer=True)
        for fields, reply in zip(chosen.values(), replies, strict=True):
            for field, value in zip(fields, reply.value, strict=False):
                field.value = value

    def _spend(self, size: int) -> None:
        self._spent += size
        if meter := current_meter():
            meter.known_s += size * _BYTE_S


def _size_of(reply: Any) -> int:
    """On the wire, with a few bytes of framing for each value."""
    if isinstance(reply, list):
        return 4 + sum(map(_size_of, reply))
    return 8 + (len(reply) if isinstance(reply, bytes) else 0)
