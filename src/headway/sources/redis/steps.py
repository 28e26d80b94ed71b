"""Reads of Redis that take several round trips, or go on from one poll to the next."""

from collections.abc import Iterable, Iterator

from headway.sources.redis.link import SEARCH_STEP, SEARCH_STEPS, Link

Steps = Iterator[None]
"""A read that asks for some things, yields, and finds their replies filled in."""

POLL_STEP = 1000


def in_step(link: Link, reads: Iterable[Steps]) -> None:
    """Run the reads side by side, so that they share their round trips."""
    going = list(reads)
    while going := [read for read in going if next(read, True) is None]:
        link.send()


class KeySearch:
    """Looks through 200,000 keys at first, and 1,000 more at each later call, round and round."""

    def __init__(self, link: Link, pattern: str, *options: str) -> None:
        self._link, self._filter = link, ("MATCH", pattern, *options)
        self._cursor: int | None = None

    def more(self) -> set[bytes]:
        steps, size = (SEARCH_STEPS, SEARCH_STEP) if self._cursor is None else (1, POLL_STEP)
        keys, cursor = set(), self._cursor or 0
        for _ in range(steps):
            position, found = self._link.get("SCAN", cursor, *self._filter, "COUNT", size)
            keys.update(found)
            if not (cursor := int(position)):
                break
        self._cursor = cursor
        return keys
