"""Moves jobs to and from RQ's failed registry, where RQ's own tools see them too."""

import base64
import re
import zlib

from headway.model.quarantine import QUARANTINED, DeadJob, Order
from headway.sources.redis.link import Link, text
from headway.sources.rq.jobs import exception_type, instant, number
from headway.writers.redis import run
from headway.writers.rq.jobs import stamp

KEPT_S = 365 * 86400
"""As long as RQ keeps a failed job by default."""

_FIELDS = ("status", "ended_at", "description", "headway_reason", "headway_attempts")
_CALL = re.compile(rb"([\w.]{1,200})\(")

# Whoever removes the id owns the job: a worker that has popped it leaves nothing to remove.
# One that has not run since its release is not the job that was named.
_QUARANTINE = """
local job, list, scheduled, failed, results = unpack(KEYS)
local status, started, ended = unpack(redis.call('HMGET', job, 'status', 'started_at', 'ended_at'))
if (status ~= 'queued' and status ~= 'scheduled') or (started or '') .. (ended or '') == '' then
    return 0
end
local was_failed = redis.call('ZSCORE', failed, ARGV[1])
redis.call('ZADD', failed, ARGV[2], ARGV[1])
local taken = status == 'queued' and redis.pcall('LREM', list, -1, ARGV[1])
    or redis.pcall('ZREM', scheduled, ARGV[1])
if taken ~= 1 then
    if not was_failed then redis.call('ZREM', failed, ARGV[1]) end
    return taken
end
redis.call('HSET', job, 'status', 'failed', 'ended_at', ARGV[3],
    'headway_reason', ARGV[4], 'headway_attempts', ARGV[5])
redis.call('PERSIST', job)
redis.call('XADD', results, 'MAXLEN', 10, '*', 'type', 2, 'exc_string', ARGV[6])
return 1
"""
# With a new `created_at`, neither the source nor the SDK adds its old attempts to the new.
_RELEASE = """
local job, list, failed = unpack(KEYS)
local status, retries = unpack(redis.call('HMGET', job, 'status', 'headway_retries_left'))
if not redis.call('ZSCORE', failed, ARGV[1]) or (status ~= 'failed' and status ~= 'stopped') then
    return 0
end
redis.call('RPUSH', list, ARGV[1])
redis.call('HSET', job, 'status', 'queued', 'created_at', ARGV[2], 'enqueued_at', ARGV[2])
if retries then redis.call('HSET', job, 'retries_left', retries) end
redis.call('HDEL', job, 'started_at', 'ended_at', 'worker_name', 'exc_info', 'number_of_retries',
    'headway_reason', 'headway_attempts', 'headway_retries_left')
redis.call('PERSIST', job)
return redis.call('ZREM', failed, ARGV[1])
"""


class FailedJobs:
    def __init__(self, link: Link, namespace: str, queue: str) -> None:
        self._link, self._rq = link, namespace
        self._list, self._scheduled, self._failed = (
            f"{namespace}:{kind}:{queue}" for kind in ("queue", "scheduled", "failed")
        )

    def add(self, order: Order, now: float) -> bool:
        job, results = self._keys(order.id)
        traceback = base64.b64encode(zlib.compress(f"{QUARANTINED}: {order.reason}".encode()))
        values = (int(now + KEPT_S), stamp(now), order.reason, order.attempts, traceback)
        keys = [job, self._list, self._scheduled, self._failed, results]
        return bool(run(self._link, _QUARANTINE, keys, order.id, *values))

    def latest(self, limit: int, job_id: str | None) -> list[DeadJob]:
        link = self._link
        if job_id is None:
            ids = list(map(text, link.get("ZREVRANGE", self._failed, 0, limit - 1)))
        else:
            ids = [job_id] if link.get("ZSCORE", self._failed, job_id) else []
        replies = [
            (link.ask("HMGET", job, *_FIELDS), link.ask("XREVRANGE", results, "+", "-", "COUNT", 1))
            for job, results in map(self._keys, ids)
        ]
        link.send()
        return [
            _dead_job(each, fields.value, exception_type(results.value))
            for each, (fields, results) in zip(ids, replies, strict=True)
            if fields.value and fields.value[0] in (b"failed", b"stopped")
        ]

    def description(self, job_id: str) -> str | None:
        found = self._link.get("HGET", self._keys(job_id)[0], "description")
        return text(found) if found else None

    def release(self, job_id: str, now: float) -> bool:
        keys = [self._keys(job_id)[0], self._list, self._failed]
        return bool(run(self._link, _RELEASE, keys, job_id, stamp(now)))

    def _keys(self, job_id: str) -> tuple[str, str]:
        return f"{self._rq}:job:{job_id}", f"{self._rq}:results:{job_id}"


def _dead_job(job_id: str, fields: list[bytes | None], error: str | None) -> DeadJob:
    _, ended, description, reason, attempts = fields
    call = _CALL.match(description or b"")
    task = text(call[1]) if call else None
    return DeadJob(
        job_id, instant(ended), number(attempts), task, error, text(reason or b"") or None
    )
