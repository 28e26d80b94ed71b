"""One queue's canary: an ordinary job, whose hash is all the record that it needs."""

from contextlib import suppress

import msgspec

from headway.model.reports import Progress
from headway.sources.redis.link import Link, text
from headway.sources.rq.canary import canary_id
from headway.sources.rq.jobs import exception_type, instant
from headway.sources.rq.settings import RqSettings
from headway.writers.base import LIFETIME_S, LOST, CanaryPosition
from headway.writers.redis import Search
from headway.writers.rq.jobs import OwnJobs

TIMEOUT_S = 90
"""Longer than any canary check may take."""

_FIELDS = ("status", "enqueued_at", "started_at", "ended_at", "headway_progress")


class RqCanary:
    def __init__(self, link: Link, settings: RqSettings, queue: str) -> None:
        self._link, self._rq = link, settings.namespace
        self._jobs = OwnJobs(link, settings, queue)
        self._id = canary_id(queue)
        self._list, self._key = f"{self._rq}:queue:{queue}", f"{self._rq}:job:{self._id}"
        self._search: Search | None = None
        self._missed_at: float | None = None

    def send(self, now: float) -> None:
        fields: dict[str, str | int] = {"description": "Headway canary", "timeout": TIMEOUT_S}
        self._jobs.send(self._id, ("time.time",), now, LIFETIME_S + 120, **fields)

    def find(self, now: float, patience: float) -> CanaryPosition | None:
        values = self._link.get("HMGET", self._key, *_FIELDS)
        if not any(values):
            return None
        status, enqueued, started, ended, told = values
        # A worker that wakes after its canary was removed writes a hash with no such time.
        sent_at, progress = instant(enqueued) or 0.0, _progress(told)
        seen = CanaryPosition(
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
            self._jobs.remove(self._id)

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
