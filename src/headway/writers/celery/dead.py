"""A queue's dead list, headway.dead.<queue>, to which the SDK moves whole messages."""

import json
from collections.abc import Iterator
from typing import Any

from headway.model.quarantine import DeadJob
from headway.sources.celery.dead import MARK, dead_job
from headway.sources.celery.settings import DEAD, CelerySettings
from headway.sources.redis.link import Link
from headway.writers.redis import run

PAGE = 200
PAGE_BYTES = 4_000_000
"""Redis holds a whole reply in memory, so large messages are read a few at a time."""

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
        found: dict[str, DeadJob] = {}
        for job, _ in self._entries():
            if job_id in (None, job.id):
                found.setdefault(job.id, job)
            if len(found) == limit:
                break
        return list(found.values())

    def arguments(self, job_id: str) -> str | None:
        for raw in self._copies(job_id):
            headers = json.loads(raw)["headers"]
            return " ".join(str(headers.get(key) or "") for key in ("argsrepr", "kwargsrepr"))
        return None

    def release(self, job_id: str, now: float) -> bool:
        if not (copies := self._copies(job_id)):
            return False
        message = _afresh(json.loads(copies[0]), now)
        keys = [self._key, self._list_for(message["properties"].get("priority"))]
        return bool(run(self._link, _RELEASE, keys, json.dumps(message), *copies))

    def _list_for(self, priority: object) -> str:
        steps = sorted({0, *self._settings.priority_steps})
        place = sum(step <= priority for step in steps[1:]) if isinstance(priority, int) else 0
        return self._settings.list_keys(self._queue)[place]

    def _copies(self, job_id: str) -> list[bytes]:
        return [raw for job, raw in self._entries() if job.id == job_id]

    def _entries(self) -> Iterator[tuple[DeadJob, bytes]]:
        start, size = 0, 1
        while page := self._link.get("LRANGE", self._key, start, start + size - 1):
            yield from ((job, raw) for raw in page if (job := dead_job(raw)))
            start += size
            size = max(1, min(2 * size, PAGE, PAGE_BYTES // (1 + max(map(len, page)))))


def _afresh(message: dict[str, Any], now: float) -> dict[str, Any]:
    """Its body is not touched."""
    headers, properties = message["headers"], message["properties"]
    headers.update(retries=0, eta=None, expires=None, headway_released=True)
    headers.update(headway_enqueued_at=now, headway_first_at=now)
    for key in (MARK, "redelivered", "headway_losses"):
        headers.pop(key, None)
    properties.get("delivery_info", {}).pop("redelivered", None)
    properties.pop("expiration", None)
    return message
