"""The ends of lists, sorted sets and streams. Redis gives their entries whole or not at all."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from headway.sources.redis.link import Link, Reply, scored
from headway.sources.redis.node import Command, Word


class End(ABC):
    """The entries that are wanted from one end of a key inward, and those that were read."""

    length_command: ClassVar[str]
    room: ClassVar[int] = 1
    """For how many entries the budget must have room before one is asked for."""

    def __init__(self, key: str | bytes, count: int, singly: int, *, leads: bool = True) -> None:
        """`singly` is how many are worth a round trip each, where the key is too large to risk.

        An end that `leads` tells an age. Its first entry is read before that of any other end.
        """
        self.key, self.count, self.singly, self.leads = key, count, min(count, singly), leads
        self.sends = 0
        """The bytes that `ask_beside` sends."""
        self.length = 0
        """Of the whole key."""
        self.entries: list[Any] = []
        self.asked = 0
        self.is_exhausted = False
        """There are no more entries than those that were read."""

    @property
    def is_unread(self) -> bool:
        return not self.entries and not self.is_exhausted

    def ask_beside(self, link: Link) -> None:  # noqa: B027
        """Ask for what must be read at the same moment as the first entry."""

    @abstractmethod
    def command(self, count: int) -> Command:
        """For the next entries."""

    def add(self, reply: Any, count: int) -> None:
        entries = self._entries(reply)
        self.is_exhausted = len(entries) < count
        # Entries that are added between two round trips shift the others.
        self.entries += [each for each in entries if each not in self.entries]
        self.asked += count

    def _entries(self, reply: Any) -> list[Any]:
        return list(reply)


class LeftEnd(End):
    length_command = "LLEN"

    def command(self, count: int) -> Command:
        return "LRANGE", self.key, self.asked, self.asked + count - 1


class GrowingEnd(LeftEnd):
    """Where producers push. How far the entry that was `newest` has moved counts the arrivals."""

    MAX_SEARCH = 10_000
    MAX_SOUGHT_BYTES = 1_500_000
    """That entry has to be sent to Redis, so a larger one is not looked for."""

    def __init__(self, key: str, count: int, singly: int, newest: bytes | None) -> None:
        super().__init__(key, count, singly, leads=False)
        self._sought, self.sends = newest, len(newest or b"")
        self._length, self._place = Reply(), Reply()

    def ask_beside(self, link: Link) -> None:
        self._length = link.ask("LLEN", self.key, otherwise=0)
        if self._sought:
            search = ("LPOS", self.key, self._sought, "MAXLEN", self.MAX_SEARCH)
            self._place = link.ask(*search, otherwise=None)

    def add(self, reply: Any, count: int) -> None:
        super().add(reply, count)
        self.length = self._length.value

    @property
    def pushed(self) -> int | None:
        """None if that entry was not found."""
        place: int | None = self._place.value
        return place

    @property
    def newest(self) -> bytes | None:
        """For the next read to look for."""
        entry: bytes = self.entries[0] if self.entries else b""
        return entry if 0 < len(entry) <= self.MAX_SOUGHT_BYTES else None


class RightEnd(End):
    length_command = "LLEN"

    def command(self, count: int) -> Command:
        return "LRANGE", self.key, -self.asked - count, -self.asked - 1

    def _entries(self, reply: Any) -> list[Any]:
        return list(reversed(reply))


class ScoreEnd(End):
    """Members with their scores, from `start` up to `stop`, or `downward`."""

    length_command = "ZCARD"

    def between(self, start: Word, stop: Word, downward: bool = False) -> "ScoreEnd":
        self._range = ("ZREVRANGEBYSCORE" if downward else "ZRANGEBYSCORE", self.key, start, stop)
        return self

    def command(self, count: int) -> Command:
        return *self._range, "WITHSCORES", "LIMIT", self.asked, count

    def _entries(self, reply: Any) -> list[Any]:
        return scored(reply)


class StreamEnd(End):
    """Entries from the id `start` up to `stop`, or `downward`."""

    length_command = "XLEN"

    def between(self, start: Word, stop: Word, downward: bool = False) -> "StreamEnd":
        self._start, self._stop, self._downward = start, stop, downward
        return self

    def command(self, count: int) -> Command:
        start = self._start
        if self.entries:  # Redis 6.0 has no ranges that leave out their first id.
            milliseconds, sequence = map(int, self.entries[-1][0].split(b"-"))
            place = (milliseconds << 64) + sequence + (-1 if self._downward else 1)
            start = f"{place >> 64}-{place % 2**64}"
        name = "XREVRANGE" if self._downward else "XRANGE"
        return name, self.key, start, self._stop, "COUNT", count


class StreamInfo(End):
    """XINFO STREAM, as one entry. It holds the stream's first and last entries."""

    length_command = "XLEN"
    room = 3  # Those two, and one for an end that leads.

    def __init__(self, key: bytes) -> None:
        super().__init__(key, 1, 1, leads=False)
        self.groups = Reply(())

    def ask_beside(self, link: Link) -> None:
        self.groups = link.ask("XINFO", "GROUPS", self.key)

    def command(self, count: int) -> Command:
        return "XINFO", "STREAM", self.key

    def _entries(self, reply: Any) -> list[Any]:
        return [reply] if reply else []
