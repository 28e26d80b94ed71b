"""Dramatiq's own dead letters on Redis: the zset <queue>.XQ and the hash <queue>.XQ.msgs."""

from collections.abc import Iterator

from headway.model.quarantine import DeadJob
from headway.sources.redis.link import Link, scored
from headway.writers.dramatiq import afresh
from headway.writers.redis import first_of_each, page_size, run

MAX_SEARCHED = 100_000

# It keeps its key, which a message that is not JSON has inside it. Every copy of it leaves.
_RELEASE = """
local dead, dead_bodies, ids, bodies = unpack(KEYS)
if redis.call('HGET', dead_bodies, ARGV[3]) ~= ARGV[1] then return 0 end
if not redis.call('ZSCORE', dead, ARGV[3]) then return 0 end
redis.call('LLEN', ids)
redis.call('HSET', bodies, ARGV[3], ARGV[2])
redis.call('RPUSH', ids, ARGV[3])
redis.call('HDEL', dead_bodies, unpack(ARGV, 3))
redis.call('ZREM', dead, unpack(ARGV, 3))
return 1
"""


class DeadLetters:
    def __init__(self, link: Link, namespace: str, queue: str) -> None:
        self._link, self._queue = link, queue
        self._keys = [f"{namespace}:{queue}{end}" for end in (".XQ", ".XQ.msgs", "", ".msgs")]
        self._copies: dict[str, list[bytes]] | None = None
        """A job's keys in Redis, by its own id. Only a message itself tells that id."""

    def latest(self, limit: int, job_id: str | None) -> list[DeadJob]:
        return first_of_each((job for job, _ in self._entries()), limit, job_id)

    def arguments(self, job_id: str) -> str | None:
        _, raw = self._find(job_id)
        return afresh.arguments(raw) if raw else None

    def release(self, job_id: str, now: float) -> bool:
        keys, raw = self._find(job_id)
        if not raw:
            return False
        new = afresh.body(raw, self._queue, now)
        return bool(run(self._link, _RELEASE, self._keys, raw, new, *keys))

    def _find(self, job_id: str) -> tuple[list[bytes], bytes | None]:
        if self._copies is None:
            copies: dict[str, list[bytes]] = {}
            for job, key in self._entries():
                copies.setdefault(job.id, []).append(key)
            self._copies = copies
        keys = self._copies.get(job_id, [])
        return keys, self._link.get("HGET", self._keys[1], keys[0]) if keys else None

    def _entries(self) -> Iterator[tuple[DeadJob, bytes]]:
        left = scored(self._link.get("ZREVRANGE", self._keys[0], 0, MAX_SEARCHED, "WITHSCORES"))
        start, size = 0, 1
        while page := left[start : start + size]:
            bodies = self._link.get("HMGET", self._keys[1], *(key for key, _ in page))
            for (key, millis), raw in zip(page, bodies, strict=False):
                if raw and (job := afresh.dead_job(key, raw, millis / 1000)):
                    yield job, key
            start += size
            size = page_size(size, bodies)
