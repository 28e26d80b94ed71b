"""One of a queue's Redis lists. Producers push on the left; workers pop on the right."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from headway.sources.celery.messages import Message, State, parse_listed
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import End, GrowingEnd, RightEnd
from headway.sources.redis.link import Reply
from headway.sources.sampling import estimate

MAX_MARKS = 500
SINGLY = 25


class MessageList:
    def __init__(self, link: BudgetedLink, key: str) -> None:
        self._link, self.key = link, key
        self.length = 0
        """A canary is in none of these figures, and in neither sample."""
        self.front: list[Message] = []
        """The next messages out, in that order."""
        self.back: list[Message] = []
        """The newest messages, newest first, apart from those in `front`."""
        self.pushed: int | None = None
        """Messages added since the last read, if a backlog has lasted since then."""
        self.was = 0
        self.ever_used = False
        self.is_unread = False
        """The budget had no room for its front in this read."""
        self.head: Message | None = None
        """The next message out, when the front was last read."""
        self._newest: bytes | None = None
        self._canary: str | None = None
        """Its tag; empty if it has been in no sample."""
        self._size = Reply(0)
        self._ends: tuple[End, GrowingEnd] | None = None
        # Messages are numbered as they arrive. A mark says: up to this number, all were here then.
        self._marks: list[tuple[int, float]] = []

    def ask_size(self) -> None:
        self._size, self._ends = self._link.ask("LLEN", self.key, otherwise=0), None

    @property
    def holds_messages(self) -> bool:
        return bool(self._size.value)

    def ask_sample(self, size: int) -> None:
        back = GrowingEnd(self.key, size // 4 + 1, SINGLY // 4, self._newest)
        self._ends = self._link.ask_end(RightEnd(self.key, size, SINGLY)), self._link.ask_end(back)

    def take(self, now: float, canary_waits: bool = False) -> None:
        """`canary_waits` says that one is in the list, though perhaps in neither sample."""
        ends, self._ends, self.was = self._ends, None, self.length
        if not (ends or self._newest or self.length):
            return
        front, back = (end.entries for end in ends) if ends else ([], [])
        self.is_unread = bool(ends and ends[0].is_unread)
        length, self.pushed = (ends[1].length, ends[1].pushed) if ends else (0, None)
        self.front = [parse_listed(raw) for raw in front]
        self.length = max(length, len(front)) if front or self.is_unread else 0
        self.back = [parse_listed(raw) for raw in back[: self.length - len(front)]]
        self._newest = ends[1].newest if ends else None
        self._leave_out_canary(canary_waits)
        self.ever_used |= self.length > 0
        if not self.is_unread:
            self.head = self.front[0] if self.front else None
        self._mark(now)

    @property
    def unread(self) -> int:
        return self.length - len(self.front) - len(self.back)

    def unread_states(self, now: float) -> Counter[State]:
        if not self.front:
            return Counter({self.head.state(now) if self.head else "pending": self.unread})
        ends = ([message.state(now) for message in end] for end in (self.front, self.back))
        return estimate(self.unread, *ends)

    def messages(self) -> Iterator[tuple[Message, float]]:
        """Each sampled message, and a time at which it was already in the list."""
        for places_from_newest, message in (
            *zip(range(self.length - 1, -1, -1), self.front, strict=False),
            *enumerate(self.back),
        ):
            number = self._marks[-1][0] - places_from_newest
            yield message, self._marks[bisect_left(self._marks, (number, 0.0))][1]

    def arrivals(self, pushed: int, now: float) -> int:
        """How many of the newest `pushed` messages are neither retries nor for later."""
        newest = (self.back if self.unread else self.back + self.front[::-1])[:pushed]
        fresh = sum(not message.retries and message.eta <= now for message in newest)
        return round(pushed * fresh / len(newest)) if newest else 0

    def _leave_out_canary(self, waits: bool) -> None:
        seen = [message.tag for message in (*self.front, *self.back) if message.is_canary]
        had, self._canary = self._canary, None
        if not (seen or (waits and self.unread)):
            return
        self._canary = seen[0] if seen else had or ""
        self.length -= len(seen) or 1
        self.front = [message for message in self.front if not message.is_canary]
        self.back = [message for message in self.back if not message.is_canary]
        if self.pushed and had not in (self._canary, ""):
            self.pushed -= 1

    def _mark(self, now: float) -> None:
        if self.pushed is None or not self._marks:
            self._marks = [(0, now)]
        elif self.pushed:
            last = self._marks[-1][0] + self.pushed
            marks = self._marks[bisect_left(self._marks, (last - self.length + 1, 0.0)) :]
            # Dropping marks makes some messages seem younger, so ages stay lower bounds.
            self._marks = [*(marks[::2] if len(marks) > MAX_MARKS else marks), (last, now)]
