"""The queues of a source on Redis, and the end of its poll."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import structs

from headway.model.losses import Drop
from headway.model.readings import QueueReading, Reading
from headway.sources.redis.budget import BudgetedLink
from headway.sources.roster import MAX_UNUSED, Roster

Q = TypeVar("Q")

MAX_NEW = 5000
MAX_AGAIN = 1000
"""How many of the queues that are left out are looked at again in one poll."""
MAX_REMEMBERED = 200_000
GROUP = 200
"""Most are empty, so one command asks about this many."""


class RedisRoster(Roster[Q]):
    def __init__(
        self,
        link: BudgetedLink,
        make: Callable[[str], Q],
        always: Iterable[str] = (),
        workers_keep_delayed: bool = False,
    ) -> None:
        """Where `workers_keep_delayed` jobs in their memory, Redis alone cannot lose those."""
        super().__init__(make, always)
        self._link, self._workers_keep_delayed = link, workers_keep_delayed
        self._looked_at: dict[str, int] = {}
        self._looks = 0
        self._stored: dict[str, int] = {}

    def worth_reading(
        self, names: Iterable[str], keys_of: Callable[[str], Sequence[str]]
    ) -> list[str]:
        """Of names that Redis keeps after their last job, those to admit.

        `keys_of` gives the keys of which a queue with unfinished jobs has at least one.
        """
        unknown = [name for name in dict.fromkeys(names) if name not in self.queues]
        if not self.is_crowded and len(unknown) <= MAX_UNUSED:
            return unknown
        new = [name for name in unknown if name not in self._looked_at][:MAX_NEW]
        again = sorted(filter(self._looked_at.get, unknown), key=self._looked_at.__getitem__)
        asked = new + again[:MAX_AGAIN]
        if len(self._looked_at) > MAX_REMEMBERED:
            self._looked_at.clear()
        self._looks += 1
        self._looked_at |= dict.fromkeys(asked, self._looks)
        busy = self._holding(self._holding(asked, keys_of, GROUP), keys_of, 1)
        self.is_crowded |= len(unknown) - len(busy) > MAX_UNUSED
        return busy if self.is_crowded else unknown

    def reading(
        self,
        queues: Sequence[QueueReading],
        notes: Iterable[str],
        jobs_expire: bool = False,
    ) -> Reading:
        """With what Redis says of itself. `jobs_expire` says that some jobs' keys have a TTL."""
        condition, stored = self._link.condition, self._stored
        self._stored = {queue.name: self._count(queue) for queue in queues}
        if condition.came_back_empty:
            condition.came_back_empty = False
            queues = [_emptied(queue, stored.get(queue.name, 0)) for queue in queues]
        return Reading(
            tuple(queues),
            (*notes, *self._link.notes, *self.notes),
            troubles=condition.troubles(jobs_expire),
        )

    def _count(self, queue: QueueReading) -> int:
        delayed = () if self._workers_keep_delayed else (queue.retrying, queue.scheduled)
        return sum(each.count or 0 for each in (queue.pending, *delayed))

    def _holding(
        self, names: list[str], keys_of: Callable[[str], Sequence[str]], size: int
    ) -> list[str]:
        groups = [names[at : at + size] for at in range(0, len(names), size)]
        replies = [
            self._link.ask("EXISTS", *(key for name in group for key in keys_of(name)))
            for group in groups
        ]
        self._link.send()
        return [
            n for group, reply in zip(groups, replies, strict=True) if reply.value for n in group
        ]


def _emptied(queue: QueueReading, count: int) -> QueueReading:
    drop = Drop("deleted", count, detail="Redis restarted and came back empty")
    return structs.replace(queue, drops=(drop,)) if count else queue
