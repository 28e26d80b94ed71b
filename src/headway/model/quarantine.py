"""Jobs that are to be moved aside, and those that have been."""

from collections.abc import Iterable

from msgspec import Struct

from headway.model.redaction import redact_fields

QUARANTINED = "Quarantined"
"""The error of a job that was moved aside. The SDK reports its own moves as this failure."""


class Order(Struct, frozen=True):
    queue: str
    id: str
    reason: str
    attempts: int = 0
    kills: int = 0
    """How many workers it has killed."""


class DeadJob(Struct, frozen=True):
    id: str
    dead_at: float | None = None
    attempts: int | None = None
    task: str | None = None
    error: str | None = None
    reason: str | None = None
    """Why Headway moved it, where the system has room to keep that."""
    expected: bool = False
    """Its task declares the error to be ordinary, as Celery's `throws` does."""

    def __post_init__(self) -> None:
        redact_fields(self, "error", "reason")


def latest_first(jobs: Iterable[DeadJob], limit: int) -> list[DeadJob]:
    """Each id once."""
    found: dict[str, DeadJob] = {}
    for job in sorted(jobs, key=lambda job: job.dead_at or 0, reverse=True):
        found.setdefault(job.id, job)
    return list(found.values())[:limit]
