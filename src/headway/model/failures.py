"""The failure log as the API gives it."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

MAX_LISTED = 1000
Text = Annotated[str, Meta(max_length=600, pattern=r"^[^\x00]*$")]


class FailureQuery(Struct, frozen=True, forbid_unknown_fields=True):
    q: Annotated[Text, Meta(description="A job id or ref, or words that must all occur.")] = ""
    queue: Annotated[Text, Meta(description="Such as shop/mail.")] = ""
    task: Text = ""
    kind: Annotated[str, Meta(pattern=r"^[0-9a-f]{0,15}$", description="A kind's id.")] = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_LISTED)] = 100


class LoggedFailure(Struct, frozen=True, kw_only=True):
    """The latest failure of one job."""

    job_id: str
    ref: str | None
    task: str | None
    queue: str
    error: str | None
    where: str | None
    dependency: str | None
    worker: str | None
    release: str | None
    attempts: int
    final: bool
    """It will not be tried again. Otherwise a later attempt may have succeeded."""
    expected: bool
    at: datetime
    kind: str
    logs_url: str | None = None


class FailureKind(Struct, frozen=True, kw_only=True):
    """The failures of one task in one queue with one type of error, from one place."""

    id: str
    queue: str
    task: str | None
    error: str | None
    where: str | None
    dependency: str | None
    expected: bool
    failed: int
    """The failed attempts that reached the log. In a flood, workers send only a sample."""
    died: int
    first_at: datetime
    last_at: datetime


class UnfinishedJob(Struct, frozen=True, kw_only=True):
    job_id: str
    ref: str | None
    task: str | None
    queue: str
    worker: str | None
    dependency: str | None
    attempts: int
    since: datetime | None
    is_stuck: bool
    """A finding of its queue is about it."""
    is_orphaned: bool
    stack: tuple[str, ...]


class FailureList(Struct, frozen=True):
    failures: list[LoggedFailure]
    """Newest first."""
    has_more: bool
    kinds: list[FailureKind]
    """Those of the failures that fit, the last seen first."""
    running: list[UnfinishedJob]
    """Only for a search: the jobs that fit it and have not ended."""
    note: str
