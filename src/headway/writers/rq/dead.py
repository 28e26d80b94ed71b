"""Moves jobs to and from RQ's failed registry, where RQ's own tools see them too."""

import base64
import re
import zlib
from typing import Any

from headway.model.quarantine import QUARANTINED, DeadJob, Order
from headway.sources.redis.link import Link, text
from headway.sources.rq.jobs import exception_type, instant, number
from headway.writers.base import Refused
from headway.writers.redis import run
from headway.writers.rq import scripts
from headway.writers.rq.jobs import stamp

KEPT_S = 365 * 86400
"""As long as RQ keeps a failed job by default."""
PAGE = 200
"""Each job comes with its traceback, and Redis holds a whole reply in memory."""

_FIELDS = ("status", "ended_at", "description", "headway_reason", "headway_attempts")
_CALL = re.compile(rb"([\w.]{1,200})\(")

_REFUSALS = {
    b"webhook": "it has a webhook for its failure, which only a worker can send",
    b"dependents": f"more than {scripts.MAX_DEPENDENTS:,} jobs depend on it",
}


class FailedJobs:
    def __init__(self, link: Link, namespace: str, queue: str) -> None:
        self._link, self._rq = link, namespace
        self._queue, self._failed = queue, f"{namespace}:failed:{queue}"

    def add(self, order: Order, now: float) -> bool:
        traceback = base64.b64encode(zlib.compress(f"{QUARANTINED}: {order.reason}".encode()))
        values = (int(now + KEPT_S), order.reason, order.attempts, traceback)
        outcome = self._move(scripts.QUARANTINE, order.id, now, *values)
        if why := _REFUSALS.get(outcome):
            raise Refused(f"{why}. A worker with the SDK moves it when it next takes it")
        return bool(outcome)

    def latest(self, limit: int, job_id: str | None) -> list[DeadJob]:
        link = self._link
        if job_id is None:
            ids = list(map(text, link.get("ZREVRANGE", self._failed, 0, limit - 1)))
        else:
            ids = [job_id] if link.get("ZSCORE", self._failed, job_id) else []
        pages = (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))
        return [job for page in pages for job in self._read(page)]

    def _read(self, ids: list[str]) -> list[DeadJob]:
        link = self._link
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
        return bool(self._move(scripts.RELEASE, job_id, now))

    def _move(self, script: str, job_id: str, now: float, *more: str | bytes | int) -> Any:
        common = (self._rq, self._queue, job_id, repr(now), stamp(now))
        return run(self._link, script, [self._keys(job_id)[0]], *common, *more)

    def _keys(self, job_id: str) -> tuple[str, str]:
        return f"{self._rq}:job:{job_id}", f"{self._rq}:results:{job_id}"


def _dead_job(job_id: str, fields: list[bytes | None], error: str | None) -> DeadJob:
    _, ended, description, reason, attempts = fields
    call = _CALL.match(description or b"")
    task = text(call[1]) if call else None
    return DeadJob(
        job_id, instant(ended), number(attempts), task, error, text(reason or b"") or None
    )
