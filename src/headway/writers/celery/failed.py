"""What `keep_failed` has kept on Redis. The keys are described in sdk/celery/failed_stores.py."""

import json
import time

from headway.model.quarantine import DeadJob
from headway.sources.celery.dead import FAILED, KEPT_S
from headway.sources.celery.settings import CelerySettings
from headway.sources.redis.link import Link
from headway.writers.celery import afresh
from headway.writers.redis import run

MESSAGES = "headway.failed-messages."
PAGE = 1000

# The push comes first: if Redis refuses it, nothing has changed.
_RELEASE = """
local index, hash, queue = unpack(KEYS)
local id, old, new = unpack(ARGV)
if not redis.call('ZSCORE', index, id) or redis.call('HGET', hash, 'm:' .. id) ~= old then
    return 0
end
redis.call('LPUSH', queue, new)
redis.call('HDEL', hash, 'm:' .. id, 'f:' .. id)
redis.call('ZREM', index, id)
redis.call('HINCRBY', hash, 'bytes', 0 - #old)
if redis.call('ZCARD', index) == 0 then redis.call('DEL', hash) end
return 1
"""


class FailedMessages:
    def __init__(self, link: Link, settings: CelerySettings, queue: str) -> None:
        self._link, self._settings, self._queue = link, settings, queue
        self._index, self._hash = (settings.prefix + name + queue for name in (FAILED, MESSAGES))

    def latest(self, limit: int, job_id: str | None) -> list[DeadJob]:
        link, since = self._link, time.time() - KEPT_S
        if job_id is None:
            ids = link.get("ZREVRANGEBYSCORE", self._index, "+inf", repr(since), "LIMIT", 0, limit)
        else:
            ids = [job_id.encode()] if link.get("ZSCORE", self._index, job_id) else []
        pages = (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))
        replies = (link.get("HMGET", self._hash, *(b"f:" + id for id in page)) for page in pages)
        return [job for reply in replies for facts in reply if (job := afresh.kept_job(facts))]

    def arguments(self, job_id: str) -> str | None:
        raw = self._link.get("HGET", self._hash, f"m:{job_id}")
        return afresh.arguments(json.loads(raw).get("headers") or {}) if raw else None

    def release(self, job_id: str, now: float) -> bool:
        if not (raw := self._link.get("HGET", self._hash, f"m:{job_id}")):
            return False
        key, message = afresh.on_redis(raw, self._settings, self._queue, now)
        return bool(run(self._link, _RELEASE, [self._index, self._hash, key], job_id, raw, message))
