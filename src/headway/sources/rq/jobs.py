"""The plain fields of RQ's job hashes. `data` and `meta` are never read."""

import base64
import re
import zlib
from collections import OrderedDict
from datetime import datetime

from msgspec import Struct

from headway.model.quarantine import QUARANTINED
from headway.sources.redis.link import text
from headway.sources.tasks import task_name

FIELDS = (
    b"status",
    b"created_at",
    b"enqueued_at",
    b"started_at",
    b"ended_at",
    b"worker_name",
    b"retries_left",
    b"number_of_retries",
    b"repeats_left",
    b"ttl",
    b"result_ttl",
    b"failure_ttl",
)
DESCRIPTION = b"description"
"""By default the call, as in `shop.send(42)`. Only the function's name is kept."""
DEFAULT_RESULT_TTL_S = 500
MAX_REMEMBERED = 20_000
MAX_TRACEBACK = 200_000

_CALL = re.compile(rb"([A-Za-z_][\w.]*)\(.*\)", re.DOTALL)
_RAISED = re.compile(r"^  .*\n([A-Za-z_][\w.<>]*)(?::|$)", re.MULTILINE)
_NOT_RAISED = {
    "Work-horse": "work horse killed",
    "AbandonedJobError": "AbandonedJobError",
    QUARANTINED: QUARANTINED,
}


class Record(Struct):
    id: str
    status: bytes | None
    created_at: float | None
    enqueued_at: float | None
    started_at: float | None
    ended_at: float | None
    worker: str | None
    failures: int = 0
    """How many attempts are known to have failed and been retried."""
    first_started_at: float | None = None
    error: str | None = None
    task: str | None = None
    ttl: int | None = None
    """For how long it may wait."""
    kept_s: int = DEFAULT_RESULT_TTL_S
    """The least time for which its hash stays once it has run."""

    @property
    def expires_at(self) -> float | None:
        return self.enqueued_at + self.ttl if self.ttl and self.enqueued_at else None

    @property
    def malformed(self) -> bool:
        return not (self.enqueued_at if self.status == b"queued" else self.created_at)


class Records:
    """RQ stores the retries that are left, not those used, so this remembers what it saw first."""

    def __init__(self) -> None:
        self._first: OrderedDict[tuple[bytes, bytes], tuple[int, float | None]] = OrderedDict()

    def parse(self, job_id: bytes, fields: list[bytes]) -> Record | None:
        """None if the job has expired or been deleted."""
        if not any(fields):
            return None
        status, created, enqueued, started, ended, worker, left, returned, repeats = fields[:9]
        ttl, *keeps = map(number, fields[9:])
        record = Record(
            text(job_id),
            status,
            instant(created),
            instant(enqueued),
            instant(started),
            instant(ended),
            text(worker) if worker else None,
        )
        record.first_started_at, record.ttl = record.started_at, ttl
        record.kept_s = min([DEFAULT_RESULT_TTL_S, *(each for each in keeps if each is not None)])
        if status != b"finished" and (left or returned):
            record.failures = number(returned) or 0
            if (retries_left := number(left)) is not None:
                ran = not (repeats or returned) and _ran_before(record, retries_left)
                self._count_retries(record, (job_id, created), retries_left, ran)
        return record

    def _count_retries(
        self, record: Record, key: tuple[bytes, bytes], left: int, ran: bool
    ) -> None:
        allowed, first = self._first.pop(key, (0, None))
        allowed = max(allowed, left + ran)
        record.failures += allowed - left
        record.first_started_at = first or record.started_at
        self._first[key] = allowed, record.first_started_at
        if len(self._first) > MAX_REMEMBERED:
            self._first.popitem(last=False)


def _ran_before(record: Record, retries_left: int) -> bool:
    if record.status == b"failed":
        return retries_left == 0
    return bool(record.ended_at or (record.started_at and record.status != b"started"))


def instant(value: bytes | None) -> float | None:
    if not value:
        return None
    try:
        return datetime.fromisoformat(f"{value.decode().rstrip('Z')}Z").timestamp()
    except ValueError:
        return None


def number(value: bytes | None) -> int | None:
    return int(value) if value and value.isdigit() and len(value) < 16 else None


def task_in(description: bytes | None) -> str | None:
    """None for a description that the application wrote itself, which may say anything."""
    call = _CALL.fullmatch(description or b"")
    return task_name(text(call[1])) if call else None


def exception_type(results: list[tuple[bytes, list[bytes]]]) -> str | None:
    """From the newest entry of a job's results. The exception's message may quote arguments."""
    fields = results[0][1] if results else []
    packed = dict(zip(fields[::2], fields[1::2], strict=True)).get(b"exc_string", b"")
    try:
        traceback = text(zlib.decompressobj().decompress(base64.b64decode(packed), MAX_TRACEBACK))
    except (ValueError, zlib.error):
        return None
    # The last of a chain of tracebacks ends with frames, then the type, then any message.
    _, found, frames = traceback.rpartition("Traceback (most recent call last):\n")
    if found and (raised := _RAISED.search(frames)):
        return raised[1].rpartition(".")[2][:100]
    return next((name for sign, name in _NOT_RAISED.items() if sign in traceback), None)
