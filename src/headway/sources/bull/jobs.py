"""The plain fields of a job's hash, and when the job became eligible."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from headway.model.error_text import without_values
from headway.model.figures import Quality
from headway.model.readings import Job
from headway.model.redaction import redact
from headway.sources.redis.link import text
from headway.sources.sampling import CLOCK_SLACK_S
from headway.sources.tasks import task_name

FIELDS = ("timestamp", "processedOn", "finishedOn", "atm", "attemptsMade", "ats", "name", "pb")
LONG_FIELDS = ("opts", "failedReason")
"""The application decides how long these are."""
MAX_REMEMBERED = 10_000


class Backoff(msgspec.Struct, frozen=True):
    type: str = "fixed"
    delay: float = 0


class Options(msgspec.Struct, frozen=True):
    delay: float | None = None
    """Promotion zeroes the hash's own `delay`, but not this one."""
    backoff: Backoff | float | None = None
    remove: object = msgspec.field(name="removeOnComplete", default=None)


class Record(NamedTuple):
    id: str
    added_at: float | None
    """None in a malformed one."""
    started_at: float | None
    finished_at: float | None
    tries: int
    """The attempts that have ended."""
    starts: int
    options: Options
    task: str | None
    error: str | None
    worker: str | None

    @property
    def first_due_at(self) -> float | None:
        return self.added_at and self.added_at + (self.options.delay or 0) / 1000

    @property
    def run_s(self) -> float | None:
        return self.finished_at - self.started_at if self.finished_at and self.started_at else None

    @property
    def leaves_no_record(self) -> bool:
        """It will be removed as soon as it succeeds."""
        remove = self.options.remove
        count = remove.get("count") if isinstance(remove, dict) else remove
        return remove is True or (count == 0 and count is not False)

    @property
    def backoff_s(self) -> float:
        backoff = self.options.backoff or 0
        if not isinstance(backoff, Backoff):
            return backoff / 1000
        doublings = min(self.tries - 1, 30) if backoff.type == "exponential" else 0
        return backoff.delay * 2.0**doublings / 1000

    def as_job(self, state: Literal["pending", "retrying", "dead"], since: float | None) -> Job:
        # The end of an attempt that is retried is not recorded, so its start stands in.
        failed_at = self.finished_at or self.started_at
        return Job(self.id, state, since, self.tries, self.task, self.worker, self.error, failed_at)


def parse(job_id: bytes, fields: Sequence[bytes | None]) -> Record | None:
    """From FIELDS and then LONG_FIELDS. None if the job has been removed."""
    if not any(fields):
        return None
    added, started, finished, tries, older_tries, starts, name, worker, options, reason = fields
    return Record(
        text(job_id),
        instant(added),
        instant(started),
        instant(finished),
        number(tries or older_tries),
        number(starts),
        _options(options or b"{}"),
        named(name),
        error_line(reason),
        text(worker) if worker else None,
    )


def named(name: bytes | None) -> str | None:
    return task_name(text(name)) if name and name != b"__default__" else None


def number(field: bytes | None) -> int:
    return int(field) if field and field.isdigit() and len(field) < 19 else 0


def instant(field: bytes | None) -> float | None:
    return number(field and field.partition(b".")[0]) / 1000 or None


def error_line(reason: bytes | None) -> str | None:
    line = redact(text((reason or b"")[:1000])).strip().partition("\n")[0]
    return without_values(line)[:160] or None


@lru_cache(256)
def _options(raw: bytes) -> Options:
    try:
        return msgspec.json.decode(raw, type=Options, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Options()


class Eligibility:
    """A hash says when its job was added, but not when it came back from a delay or a failure."""

    def __init__(self) -> None:
        self._known: OrderedDict[str, tuple[float, Quality]] = OrderedDict()

    def note(self, job_id: str, at: float, quality: Quality = "exact") -> None:
        self._known[job_id] = at, quality
        self._known.move_to_end(job_id)
        if len(self._known) > MAX_REMEMBERED:
            self._known.popitem(last=False)

    def promoted(self, job_id: str, at: float) -> None:
        """It is only promoted when a worker is free, which may be long after it fell due."""
        if known := self._known.get(job_id):
            self.note(job_id, min(at, known[0]), known[1])

    def revived(self, job_id: str, at: float) -> None:
        self.note(job_id, at)
        self.note(f"{job_id}\0", at)

    def of(self, job: Record, now: float, is_parent: bool = False) -> tuple[float | None, Quality]:
        if job.added_at is None:
            return None, "exact"
        if job.tries and not job.started_at:
            # It was revived by hand, perhaps days after the attempts that are remembered.
            key = f"{job.id}\0{job.tries}"
            known = self._known.get(f"{job.id}\0") or self._known.get(key)
            return known or self._first_seen(key, now)
        known = self._known.get(job.id)
        # What is older was about an earlier attempt, or an earlier job of the same id.
        if known and known[0] >= (job.started_at or job.added_at) - CLOCK_SLACK_S:
            return known
        if job.tries and job.started_at:
            return min(job.started_at + job.backoff_s, now), "estimate"
        promoted_by_hand = job.options.delay and (job.first_due_at or 0) > now + CLOCK_SLACK_S
        if is_parent or promoted_by_hand:
            return self._first_seen(job.id, now)
        return job.first_due_at, "exact"

    def _first_seen(self, key: str, now: float) -> tuple[float, Quality]:
        self.note(key, now, "at_least")
        return now, "at_least"
