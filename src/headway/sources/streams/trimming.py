"""Counts the entries that were taken from a stream before a group had read them."""

import re
from typing import NamedTuple

_CLOSING_SERVERS = re.compile(rb"redis_version:([89]|\d\d)\.|valkey_version:(9|\d\d)\.")


def closes_gaps(info: bytes) -> bool:
    """Whether the server is known to count trimmed entries as read at the next delivery.

    Redis 7.0 never does. The releases in between show it by what they do.
    """
    return _CLOSING_SERVERS.search(info) is not None


class Position(NamedTuple):
    delivered: bytes
    """The group's last delivered id."""
    added: int | None
    read: int | None
    waiting: int
    """At least so many of the entries that had been `added` were undelivered."""
    is_exact: bool
    """And no more. Only then can what is missing be worked out."""


class Trimming:
    def __init__(self) -> None:
        self._before: Position | None = None
        self._gap: int | None = None
        """The entries that were neither read nor waiting, when that could last be told."""
        self._has_closed = False
        self.passed_over = 0
        """Lost entries that Redis has counted as read since the last time."""

    def take(self, after: Position, closes: bool) -> int:
        """How many are known to have been lost since the last time."""
        before, self._before, old = self._before, after, self._gap
        self.passed_over = 0
        if closes and before and before.delivered != after.delivered:
            self.passed_over, self._gap = max(0, old or 0), 0
        if after.added is None or not after.is_exact:
            return 0
        self._gap = gap = None if after.read is None else after.added - after.read - after.waiting
        if before is None or before.added is None or after.added < before.added:
            return 0
        if before.delivered == after.delivered:
            return max(0, before.waiting + after.added - before.added - after.waiting)
        if gap is None or old is None:
            return 0
        self._has_closed |= gap < old
        self.passed_over = max(0, old) if closes or (self._has_closed and gap != old) else 0
        return max(0, gap - max(0, old) + self.passed_over)
