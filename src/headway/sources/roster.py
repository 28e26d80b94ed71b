"""Which queues a source reads. Some applications make a queue for each customer, or for each job.

A queue stays when it is empty, since that may be the fault. But where thousands come and go, a poll
must not pay for all that there ever were.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from headway.model.readings import QueueReading

Q = TypeVar("Q")

MAX_UNUSED = 500
"""With more unused queues than this, queues come and go here, and the unused ones are retired."""
MAX_KEPT = 10
"""Of the deleted queues, and then of the unused, those that were in use for longest still stay."""
MAX_RESTING = 2000
"""The most empty queues that stay for having been in use for longer than they have rested."""
_CROWDED = (
    "There are so many unused queues that those with no waiting job and no worker are left out. "
    "List a queue in `queues` to have it always read."
)


class _Use(NamedTuple):
    first_at: float
    last_at: float

    @property
    def span_s(self) -> float:
        return self.last_at - self.first_at


class Roster(Generic[Q]):
    def __init__(self, make: Callable[[str], Q], always: Iterable[str] = ()) -> None:
        self._make, self._always = make, set(always)
        self.queues: dict[str, Q] = {}
        self.is_crowded = False
        self._uses: dict[str, _Use] = {}
        self._wanted: set[str] = set()
        self.add(self._always)

    @property
    def notes(self) -> tuple[str, ...]:
        return (_CROWDED,) if self.is_crowded else ()

    def add(self, names: Iterable[str]) -> None:
        """Queues that are known to be in use now."""
        self._wanted.update(names := [name for name in names if name])
        self.admit(names)

    def admit(self, names: Iterable[str]) -> None:
        """Queues that exist, and may be unused."""
        for name in names:
            if name and name not in self.queues:
                self.queues[name] = self._make(name)

    def remove(self, name: str) -> None:
        del self.queues[name]
        self._uses.pop(name, None)

    def retire(
        self, readings: Sequence[QueueReading], now: float, deleted: Container[str] = ()
    ) -> tuple[QueueReading, ...]:
        """End a poll. Returns the readings of the queues that stay."""
        empty = self._empty(readings, now)
        rest = self._retire_deleted(empty, deleted)
        unused = [name for name in rest if now - self._uses[name].last_at > self._uses[name].span_s]
        self.is_crowded |= len(unused) > MAX_UNUSED
        for name in unused[MAX_KEPT:] if self.is_crowded else ():
            self.remove(name)
        for name in [name for name in rest if name in self.queues][MAX_RESTING:]:
            self.is_crowded = True
            self.remove(name)
        return tuple(each for each in readings if each.name in self.queues)

    def retire_deleted(
        self, readings: Sequence[QueueReading], now: float, deleted: Container[str]
    ) -> tuple[QueueReading, ...]:
        """The same, for a system in which a queue that exists is always read."""
        self._retire_deleted(self._empty(readings, now), deleted)
        return tuple(each for each in readings if each.name in self.queues)

    def _retire_deleted(self, empty: list[str], deleted: Container[str]) -> list[str]:
        for name in [name for name in empty if name in deleted][MAX_KEPT:]:
            self.remove(name)
        return [name for name in empty if name not in deleted]

    def _empty(self, readings: Sequence[QueueReading], now: float) -> list[str]:
        """Those that are not in use now; first those that were for longest."""
        wanted, self._wanted, empty = self._wanted, set(self._always), []
        for each in readings:
            use = self._uses.setdefault(each.name, _Use(now, now))
            if each.name in wanted or _has_work(each):
                self._uses[each.name] = _Use(use.first_at, now)
            else:
                empty.append(each.name)
        return sorted(empty, key=lambda name: -self._uses[name].span_s)


def _has_work(queue: QueueReading) -> bool:
    figures = (queue.pending, queue.running, queue.retrying, queue.scheduled)
    signs = (queue.held, queue.workers, queue.consumers, queue.starts, queue.completions)
    return any(each.count for each in figures) or any(signs)
