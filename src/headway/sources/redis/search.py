"""Looks for keys by pattern. Redis has to pass over all keys for that, so it goes in steps."""

import time
from collections.abc import Iterable

from headway.sources.redis.link import Link

STEP = 2000
"""Redis serves nobody else during a step, which takes a millisecond or two."""
FIRST_STEPS = 100
"""In the first call."""
EARLY_STEPS = 50
"""In each later call, until all keys have been seen once."""
LATE_STEPS = 5
MAX_FOUND = 10_000
"""A call ends early with so many keys, since a pattern may also match keys of other programs."""
MAX_S = 2.0
"""And after so long, on a slow network."""
LIKELY_QUEUES = (
    *("default", "celery", "main", "jobs", "tasks", "queue", "worker", "background", "events"),
    *("critical", "urgent", "high", "priority", "normal", "medium", "low", "fast", "slow", "bulk"),
    *("high_priority", "low_priority", "high-priority", "low-priority", "periodic", "scheduled"),
    *("mail", "email", "emails", "sms", "notifications", "webhooks", "reports", "exports"),
    *("imports", "billing", "payments", "orders"),
)
UNFINISHED = (
    "Redis holds so many keys that the search for queues is still going on. "
    "List them in `queues` to have them read at once."
)


class KeySearch:
    def __init__(
        self, link: Link, pattern: str, likely: Iterable[str] = (), of_type: str = ""
    ) -> None:
        """The `likely` keys are asked for by name, so they are found however many there are."""
        self._link, self._likely = link, [key.encode() for key in likely]
        self._filter = ("MATCH", pattern, *(("TYPE", of_type) if of_type else ()))
        self._cursor: int | None = None
        self._has_seen_all = False

    @property
    def notes(self) -> tuple[str, ...]:
        return () if self._has_seen_all else (UNFINISHED,)

    def more(self) -> set[bytes]:
        """Goes on from where the last call ended, round and round."""
        later = LATE_STEPS if self._has_seen_all else EARLY_STEPS
        steps = FIRST_STEPS if self._cursor is None else later
        keys, cursor, began = set[bytes](), self._cursor or 0, time.monotonic()
        is_from_start = not cursor
        for _ in range(steps):
            page = self._link.get("SCAN", cursor, *self._filter, "COUNT", STEP)
            position, found = page or (0, ())
            keys.update(found)
            cursor = int(position)
            if not cursor or len(keys) >= MAX_FOUND or time.monotonic() > began + MAX_S:
                break
        if cursor or not is_from_start:
            keys |= self._those_likely()
        self._cursor = cursor
        self._has_seen_all |= not cursor
        return keys

    def _those_likely(self) -> set[bytes]:
        replies = {key: self._link.ask("EXISTS", key) for key in self._likely}
        self._link.send()
        return {key for key, reply in replies.items() if reply.value}
