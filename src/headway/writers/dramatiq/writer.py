"""Dramatiq on Redis. Beside the keys in sources/dramatiq/source.py, for each queue:

headway.canary.<queue>   list   the canary's id, when it was sent, and the worker's answers
"""

import uuid
from collections.abc import Collection
from functools import cache, partial

from headway.model.canary import ID_PREFIX
from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob
from headway.sources.dramatiq.keys import CANARY
from headway.sources.dramatiq.source import HEARTBEATS, DramatiqSettings
from headway.sources.redis.link import Link, text
from headway.writers.base import LIFETIME_S, LOST, CanaryPosition, WriterWithoutQuarantine
from headway.writers.dramatiq import messages
from headway.writers.dramatiq.dead import DeadLetters
from headway.writers.redis import Search, check_room, run

SILENCE_S = 5.0
"""A live worker calls Redis every second."""

# The record comes first, so that no canary can be out without one.
_SEND = """
if redis.call('EXISTS', KEYS[3]) == 1 then return 0 end
redis.call('LLEN', KEYS[1])
redis.call('RPUSH', KEYS[3], ARGV[1], ARGV[3])
redis.call('EXPIRE', KEYS[3], ARGV[4] + 120)
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
return redis.call('RPUSH', KEYS[1], ARGV[1])
"""
_REMOVE = """
local id = redis.call('LINDEX', KEYS[3], 0)
if not id then return 0 end
if redis.call('HDEL', KEYS[2], id) == 1 and redis.call('LLEN', KEYS[3]) == 2 then
    redis.call('LREM', KEYS[1], -1, id)
end
redis.call('ZREM', KEYS[4], id)
redis.call('HDEL', KEYS[5], id)
return redis.call('DEL', KEYS[3])
"""


class DramatiqWriter(WriterWithoutQuarantine):
    no_quarantine = (
        "Headway does not quarantine Dramatiq's messages: set max_retries on the actor, and "
        "Dramatiq puts them among its own dead letters"
    )

    def __init__(self, settings: DramatiqSettings, timeout: float) -> None:
        self._link, self._namespace = Link(settings.url, timeout), settings.namespace
        self._searches: dict[str, Search] = {}
        self._dead = cache(partial(DeadLetters, self._link, settings.namespace))

    def send_canary(self, queue: str, now: float) -> None:
        check_room(self._link)
        canary_id = ID_PREFIX + uuid.uuid4().hex
        message = messages.canary(canary_id, queue, now)
        run(self._link, _SEND, self._keys(queue), canary_id, message, repr(now), LIFETIME_S)

    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        key, _, record, dead, _ = self._keys(queue)
        if not (entries := self._link.get("LRANGE", record, 0, -1)):
            return None
        canary_id, sent_at = text(entries[0]), float(entries[1])
        if seen := messages.answered(canary_id, sent_at, entries[2:]):
            return seen
        if self._link.get("ZSCORE", dead, canary_id):  # The worker has no such actor.
            return CanaryPosition(
                canary_id, sent_at, "running", failed=True, error=messages.NEEDS_SDK
            )
        if queue not in self._searches or self._searches[queue].sent_at != sent_at:
            self._searches[queue] = Search(self._link, key, canary_id, sent_at)
        if self._searches[queue].misses(now, patience) and self._is_lost(queue, canary_id, now):
            return CanaryPosition(canary_id, sent_at, "running", failed=True, error=LOST)
        return CanaryPosition(canary_id, sent_at, "waiting")

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        """A worker that has prefetched it still runs it, and its answers are dropped."""
        run(self._link, _REMOVE, self._keys(queue))

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        return self._dead(queue).latest(limit, job_id)

    def arguments(self, queue: str, job_id: str) -> str | None:
        return self._dead(queue).arguments(job_id)

    def release(self, queue: str, job_id: str, now: float) -> bool:
        return self._dead(queue).release(job_id, now)

    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        check_room(self._link)
        ids, bodies, *_ = self._keys(queue)
        self._link.ask("HSET", bodies, job.id, messages.drill(job, queue, now))
        self._link.get("RPUSH", ids, job.id)
        return job.id

    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        """A retry gets a new key, and is left to end by itself."""
        ids, bodies, *_ = self._keys(queue)
        for job_id in job_ids:
            if self._link.get("LREM", ids, 1, job_id):
                self._link.get("HDEL", bodies, job_id)

    def close(self) -> None:
        self._link.close()

    def _keys(self, queue: str) -> list[str]:
        names = (queue, f"{queue}.msgs", CANARY + queue, f"{queue}.XQ", f"{queue}.XQ.msgs")
        return [f"{self._namespace}:{name}" for name in names]

    def _is_lost(self, queue: str, canary_id: str, now: float) -> bool:
        """It is not in the list. Is it neither with a live worker nor answered just now?"""
        link, since = self._link, (now - SILENCE_S) * 1000
        live = link.get("ZRANGEBYSCORE", self._namespace + HEARTBEATS, since, "+inf")
        acks = (f"{self._namespace}:__acks__.{text(worker)}.{queue}" for worker in live)
        held = [link.ask("SISMEMBER", key, canary_id) for key in acks]
        return link.get("LLEN", self._keys(queue)[2]) == 2 and not any(r.value for r in held)
