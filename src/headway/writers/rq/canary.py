"""One queue's canary: an ordinary job, whose hash is all the record that it needs."""

import json
import pickle
import zlib
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from headway.model.reports import Progress
from headway.sources.redis_link import Link, text
from headway.sources.rq.canary import canary_id
from headway.sources.rq.jobs import exception_type, instant
from headway.sources.rq.settings import RqSettings
from headway.writers.base import LIFETIME_S, LOST, Sighting
from headway.writers.redis import Search, run

TIMEOUT_S = 90
"""Longer than any canary check may take."""
KEPT_S = 600
"""How long RQ keeps a canary that has ended, should no monitor be there to remove it."""

_CALL: tuple[str, None, tuple[()], dict[str, str]] = ("time.time", None, (), {})
_FIELDS = ("status", "enqueued_at", "started_at", "ended_at", "headway_progress")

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
for _, registry in ipairs({':wip:', ':finished:', ':failed:'}) do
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


class RqCanary:
    def __init__(self, link: Link, settings: RqSettings, queue: str) -> None:
        self._link, self._rq, self._queue = link, settings.namespace, queue
        self._is_json = settings.serializer == "json"
        self._id = canary_id(queue)
        self._list, self._key = f"{self._rq}:queue:{queue}", f"{self._rq}:job:{self._id}"
        self._search: Search | None = None
        self._missed_at: float | None = None

    def send(self, now: float) -> None:
        call = json.dumps(_CALL).encode() if self._is_json else pickle.dumps(_CALL, protocol=2)
        fields: dict[str, bytes | str | int] = {
            "data": zlib.compress(call),
            "description": "Headway canary",
            "origin": self._queue,
            "status": "queued",
            "created_at": stamp(now),
            "enqueued_at": stamp(now),
            "timeout": TIMEOUT_S,
            "result_ttl": KEPT_S,
            "failure_ttl": KEPT_S,
        }
        pairs = (word for pair in fields.items() for word in pair)
        run(self._link, _SEND, [self._list, self._key], self._id, LIFETIME_S + 120, *pairs)

    def find(self, now: float, patience: float) -> Sighting | None:
        values = self._link.get("HMGET", self._key, *_FIELDS)
        if not any(values):
            return None
        status, enqueued, started, ended, told = values
        # A worker that wakes after its canary was removed writes a hash with no such time.
        sent_at, progress = instant(enqueued) or 0.0, _progress(told)
        seen = Sighting(
            self._id, sent_at, "running", started_at=instant(started), progress=progress
        )
        change = msgspec.structs.replace
        if status == b"finished":
            return change(seen, stage="done", ended_at=instant(ended))
        if status == b"queued":
            lost = self._is_lost(sent_at, now, patience)
            return change(seen, failed=True, error=LOST) if lost else change(seen, stage="waiting")
        seen = change(seen, stage=progress.stage) if progress else seen
        return seen if status == b"started" else change(seen, failed=True, error=self._why(status))

    def remove(self, ended: bool) -> None:
        if ended or self._link.get("HGET", self._key, "status") != b"started":
            run(self._link, _REMOVE, [self._key], self._rq, self._queue, self._id)

    def _is_lost(self, sent_at: float, now: float, patience: float) -> bool:
        """A job stays "queued" from when a worker pops it until its work horse has begun."""
        if not (self._search and self._search.sent_at == sent_at):
            self._search, self._missed_at = Search(self._link, self._list, self._id, sent_at), None
        if self._missed_at is None and self._search.misses(now, patience):
            self._missed_at = now
        return self._missed_at is not None and now - self._missed_at >= patience

    def _why(self, status: bytes | None) -> str:
        key = f"{self._rq}:results:{self._id}"
        error = exception_type(self._link.get("XREVRANGE", key, "+", "-", "COUNT", 1))
        if error == "DeserializationError":
            return "the workers use another serializer: set `serializer` on the source"
        return f"it failed with {error}" if error else f"its status is {text(status or b'unset')}"


def _progress(told: bytes | None) -> Progress | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(told or b"", type=Progress)
    return None
