"""The fields of a job that say nothing of its arguments."""

from typing import Literal

import msgspec

from headway.model.error_text import service_named_in
from headway.model.readings import Job
from headway.sources.tasks import task_name


class Record(msgspec.Struct):
    jid: str
    queue: str = "default"
    worker_class: str | None = msgspec.field(name="class", default=None)
    wrapped: str | None = None
    """The real class, under Active Job."""
    created_at: float | None = None
    enqueued_at: float | None = None
    failed_at: float | None = None
    """The first failure."""
    retried_at: float | None = None
    retry_count: int | None = None
    """0 after the first failure."""
    error_class: str | None = None
    error_message: str | None = None
    """Cut down to the address in it, if any, since the rest may quote arguments."""

    def __post_init__(self) -> None:
        self.created_at, self.enqueued_at, self.failed_at, self.retried_at = map(
            seconds, (self.created_at, self.enqueued_at, self.failed_at, self.retried_at)
        )
        # Ruby's sockets write an address as "host" port 25.
        message = (self.error_message or "")[:300].replace('" port ', ":")
        self.error_message = service_named_in(message)

    @property
    def failures(self) -> int:
        return 0 if self.retry_count is None else self.retry_count + 1

    @property
    def task(self) -> str | None:
        return task_name(self.wrapped or self.worker_class)

    def as_job(self, state: Literal["pending", "retrying", "dead"], since: float | None) -> Job:
        return Job(
            self.jid,
            state,
            since,
            self.failures,
            self.task,
            error=self.error_class,
            failed_at=since if state == "dead" else self.retried_at or self.failed_at,
            dependency=self.error_message,
        )


_decode = msgspec.json.Decoder(Record).decode


def parse(raw: bytes | str) -> Record | None:
    try:
        return _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def seconds(stamp: float | None) -> float | None:
    """Sidekiq 8 writes milliseconds, and after an upgrade both units are found side by side."""
    return stamp / 1000 if stamp and stamp > 1e11 else stamp
