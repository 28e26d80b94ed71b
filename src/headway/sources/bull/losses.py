"""Counts the jobs that leave a queue of Bull or BullMQ without running."""

from headway.model.losses import Drop
from headway.sources.bull.events import News
from headway.sources.bull.keys import Keys, Sizes
from headway.sources.redis.link import text
from headway.sources.redis.vanished import Vanished

WITH_EVENTS = "Jobs that are drained, cleaned or obliterated while workers are busy are not seen."
WITHOUT_EVENTS = (
    "Redis does not show a job that is removed, one that fails under removeOnFail, or one that "
    "runs twice."
)
_MOVES = (b"active", b"completed", b"failed", b"removed")


class Losses:
    def __init__(self, keys: Keys) -> None:
        self._keys, self._vanished = keys, Vanished()
        self._still: Sizes | None = None
        """The sizes at the last read, if no event near it could have changed them since."""

    @property
    def notes(self) -> tuple[str, ...]:
        return (WITH_EVENTS if self._keys.events.exist else WITHOUT_EVENTS,)

    def take(self, news: News, continues: bool, evicts: bool) -> tuple[Drop, ...]:
        drops, sizes = [], self._keys.sizes
        if ids := self._vanished.among(self._keys.missing):
            drops.append(Drop("evicted" if evicts else "deleted", len(ids), job_id=text(ids[-1])))
        if continues and news.removed:
            job_id, task = news.removed[-1]
            is_one_task = all(other == task for _, other in news.removed)
            drops.append(Drop("revoked", len(news.removed), task if is_one_task else None, job_id))
        # Events are read after the sizes, so a fall proves a loss only between two still reads.
        is_still = not any(news.counts[event] for event in _MOVES)
        before, self._still = self._still, sizes if is_still else None
        if continues and before and is_still and news.is_whole:
            fall = min(before.unfinished - sizes.unfinished, before.ready - sizes.ready)
            if fall > 0:
                drops.append(Drop("evicted" if evicts else "deleted", fall))
        return tuple(drops)
