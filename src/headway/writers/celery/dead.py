"""A queue's dead list, headway.dead.<queue>, to which the SDK moves whole messages."""

import json
from collections.abc import Iterator

from headway.model.quarantine import DeadJob
from headway.sources.celery.dead import dead_job
from headway.sources.celery.settings import DEAD, CelerySettings
from headway.sources.redis.link import Link
from headway.writers.celery import afresh
from headway.writers.redis import first_of_each, page_size, run

# It is in the queue before it leaves the list, and every copy leaves.
_RELEASE = """
if not redis.call('LPOS', KEYS[1], ARGV[2]) then return 0 end
redis.call('LPUSH', KEYS[2], ARGV[1])
for place = 2, #ARGV do redis.call('LREM', KEYS[1], 0, ARGV[place]) end
return 1
"""


class DeadList:
    def __init__(self, link: Link, settings: CelerySettings, queue: str) -> None:
        self._link, self._settings, self._queue = link, settings, queue
        self._key = settings.prefix + DEAD + queue

    def latest(self, limit: int, job_id: str | None) -> list[DeadJob]:
        return first_of_each((job for job, _ in self._entries()), limit, job_id)

    def arguments(self, job_id: str) -> str | None:
        for raw in self._copies(job_id):
            return afresh.arguments(json.loads(raw)["headers"])
        return None

    def release(self, job_id: str, now: float) -> bool:
        if not (copies := self._copies(job_id)):
            return False
        key, message = afresh.on_redis(copies[0], self._settings, self._queue, now)
        return bool(run(self._link, _RELEASE, [self._key, key], message, *copies))

    def _copies(self, job_id: str) -> list[bytes]:
        return [raw for job, raw in self._entries() if job.id == job_id]

    def _entries(self) -> Iterator[tuple[DeadJob, bytes]]:
        start, size = 0, 1
        while page := self._link.get("LRANGE", self._key, start, start + size - 1):
            yield from ((job, raw) for raw in page if (job := dead_job(raw)))
            start += size
            size = page_size(size, page)
