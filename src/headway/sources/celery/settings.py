"""The transport options that Celery's clients agree on and Redis does not record."""

from collections.abc import Iterator

from headway.model.durations import Duration
from headway.sources.redis.link import WritableRedisSettings

SEP = "\x06\x16"
PRIORITY_STEPS = (0, 3, 6, 9)
CANARY = "headway.canary."
"""With a queue's name after it: the exchange and the list for the replies to its canary."""
DEAD = "headway.dead."
"""Likewise: the list of its quarantined messages."""


class CelerySettings(WritableRedisSettings, frozen=True, kw_only=True):
    sep: str = SEP
    priority_steps: tuple[int, ...] = PRIORITY_STEPS
    unacked_key: str = "unacked"
    unacked_index_key: str = "unacked_index"
    acks_late: bool = False
    visibility_timeout: Duration | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        for key in ("sep", "unacked_key", "unacked_index_key"):
            if not getattr(self, key):
                yield key, "cannot be empty"
        if not self.priority_steps or not all(0 <= step <= 255 for step in self.priority_steps):
            yield "priority_steps", "must be a list of priorities, such as [0, 3, 6, 9]"

    def list_key(self, queue: str, step: int) -> str:
        return self.prefix + queue + (f"{self.sep}{step}" if step else "")

    def list_keys(self, queue: str) -> list[str]:
        """A queue's lists, in the order in which workers serve them."""
        return [self.list_key(queue, step) for step in sorted({0, *self.priority_steps})]

    def possible_keys(self, queue: str) -> list[str]:
        """An empty list leaves no key, so `priority_steps` may be a guess from an idle broker."""
        return [self.list_key(queue, step) for step in sorted({*range(10), *self.priority_steps})]
