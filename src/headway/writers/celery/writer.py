"""Celery on Redis. The keys are described in sources/celery/source.py and beside this file."""

from collections.abc import Collection
from functools import cache, partial

from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob, Order, latest_first
from headway.sources.celery.settings import DEAD, CelerySettings
from headway.sources.redis.link import Link
from headway.writers.base import CanaryPosition, Keeping, Writer
from headway.writers.celery import envelopes
from headway.writers.celery.canary import CeleryCanary
from headway.writers.celery.dead import DeadList
from headway.writers.celery.failed import FailedMessages
from headway.writers.redis import FRONT, check_room, run

SEARCHED = 10_000

# A retry is a new message, so a drill job is known by the id in it and not by its text.
_REMOVE_DRILLS = (
    FRONT
    + """
local ids = {}
for place = 2, #ARGV do ids[ARGV[place]] = true end
for _, key in ipairs(KEYS) do
    for _, entry in ipairs(front(key, ARGV[1])) do
        if ids[string.match(entry, '"id": ?"([^"]+)"') or ''] then
            redis.call('LREM', key, -1, entry)
        end
    end
end
return 1
"""
)


class CeleryWriter(Writer):
    workers_quarantine = True

    def __init__(self, settings: CelerySettings, timeout: float) -> None:
        self._link, self._prefix = Link(settings.url, timeout), settings.prefix
        self._canary = cache(partial(CeleryCanary, self._link, settings))
        self._dead = partial(DeadList, self._link, settings)
        self._failed = partial(FailedMessages, self._link, settings)

    def send_canary(self, queue: str, now: float) -> None:
        check_room(self._link)
        self._canary(queue).send(now)

    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        return self._canary(queue).find(now, patience)

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        self._canary(queue).remove(ended)

    def quarantine(self, order: Order, now: float) -> bool:
        """A retry waits in a worker's memory, so only that worker can move it."""
        return False

    def keeps(self, queue: str) -> Keeping:
        return "with keep_failed"

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        places = self._failed(queue), self._dead(queue)
        return latest_first((job for each in places for job in each.latest(limit, job_id)), limit)

    def arguments(self, queue: str, job_id: str) -> str | None:
        return self._failed(queue).arguments(job_id) or self._dead(queue).arguments(job_id)

    def release(self, queue: str, job_id: str, now: float) -> bool:
        return self._failed(queue).release(job_id, now) or self._dead(queue).release(job_id, now)

    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        check_room(self._link)
        self._link.get("LPUSH", self._prefix + queue, envelopes.drill(job, queue, now))
        return job.id

    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        keys = [self._prefix + queue, self._prefix + DEAD + queue]
        run(self._link, _REMOVE_DRILLS, keys, SEARCHED, *job_ids)

    def close(self) -> None:
        self._link.close()
