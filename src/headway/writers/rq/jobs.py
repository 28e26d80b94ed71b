"""Enqueues Headway's own jobs as RQ would, and removes every trace of them."""

import json
import pickle
import zlib
from datetime import UTC, datetime

from headway.sources.redis.link import Link
from headway.sources.rq.settings import RqSettings
from headway.writers.redis import check_room, run

KEPT_S = 600
"""How long RQ keeps one that has ended, should nobody be there to remove it."""

_SEND = """
redis.call('LLEN', KEYS[1])
redis.call('HSET', KEYS[2], unpack(ARGV, 3))
redis.call('EXPIRE', KEYS[2], ARGV[2])
local pushed = redis.pcall('RPUSH', KEYS[1], ARGV[1])
if type(pushed) == 'table' then redis.call('DEL', KEYS[2]) end
return pushed
"""
_REMOVE = """
local rq, queue, id = ARGV[1], ARGV[2], ARGV[3]
local status, worker = unpack(redis.call('HMGET', KEYS[1], 'status', 'worker_name'))
if status == 'queued' then redis.call('LREM', rq .. ':queue:' .. queue, -1, id) end
redis.call('LREM', rq .. ':queue:' .. queue .. ':intermediate', 0, id)
for _, execution in ipairs(redis.call('ZRANGE', rq .. ':executions:' .. id, 0, -1)) do
    redis.call('ZREM', rq .. ':wip:' .. queue, id .. ':' .. execution)
    redis.call('DEL', rq .. ':execution:' .. id .. ':' .. execution)
end
for _, registry in ipairs({':wip:', ':finished:', ':failed:', ':scheduled:'}) do
    redis.call('ZREM', rq .. registry .. queue, id)
end
redis.call('DEL', KEYS[1], rq .. ':results:' .. id, rq .. ':executions:' .. id)
local counter = ({finished = 'successful_job_count', failed = 'failed_job_count'})[status]
local key = counter and worker and rq .. ':worker:' .. worker
if key and (tonumber(redis.call('HGET', key, counter)) or 0) > 0 then
    redis.call('HINCRBY', key, counter, -1)
end
return 1
"""


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class OwnJobs:
    def __init__(self, link: Link, settings: RqSettings, queue: str) -> None:
        self._link, self._rq, self._queue = link, settings.namespace, queue
        self._is_json = settings.serializer == "json"

    def send(
        self, job_id: str, call: tuple[object, ...], now: float, lifetime: int, **more: str | int
    ) -> None:
        """`call` is a function's name and its arguments."""
        check_room(self._link)
        whole: tuple[object, ...] = (call[0], None, call[1:], {})
        data = json.dumps(whole).encode() if self._is_json else pickle.dumps(whole, protocol=2)
        fields: dict[str, bytes | str | int] = {
            "data": zlib.compress(data),
            "origin": self._queue,
            "status": "queued",
            "created_at": stamp(now),
            "enqueued_at": stamp(now),
            "result_ttl": KEPT_S,
            "failure_ttl": KEPT_S,
            **more,
        }
        keys = [f"{self._rq}:queue:{self._queue}", f"{self._rq}:job:{job_id}"]
        pairs = (word for pair in fields.items() for word in pair)
        run(self._link, _SEND, keys, job_id, lifetime, *pairs)

    def remove(self, job_id: str) -> None:
        run(self._link, _REMOVE, [f"{self._rq}:job:{job_id}"], self._rq, self._queue, job_id)
