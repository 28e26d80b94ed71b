"""The least that the oldest message can have waited, from counts and counters alone.

If a queue held n messages at some time, and fewer than n have left since, one of them is still
there. That holds in any order of service, so for priorities too.
"""

from collections import deque
from typing import NamedTuple

MAX_MARKS = 200


class _Mark(NamedTuple):
    at: float
    size: int
    entered: int
    left: int


class Oldest:
    def __init__(self) -> None:
        self._marks: deque[_Mark] = deque()

    def note(self, at: float, size: int, entered: int, left: int) -> float | None:
        """An instant at which one of the `size` messages was there."""
        marks = self._marks
        # Messages that expire or are purged are in no counter, and those that are dead-lettered
        # into the queue neither. Each of the two tests covers the other's blind spot.
        while marks and (
            left - marks[0].left >= marks[0].size or entered - marks[0].entered >= size
        ):
            marks.popleft()
        if size and not (marks and marks[-1][1:] == (size, entered, left)):
            marks.append(_Mark(at, size, entered, left))
        if len(marks) > MAX_MARKS:
            self._marks = deque(list(marks)[::2])
        return marks[0].at if marks else None


class Standstill:
    """Since when messages have waited with none taken. A TTL or a cap keeps the head young."""

    def __init__(self) -> None:
        self._since: float | None = None

    def note(self, at: float, size: int, has_moved: bool) -> float | None:
        self._since = None if not size else at if has_moved else self._since or at
        return self._since
