"""What Headway is told of schedulers and their runs: by the SDK, or by a source that holds them.

Instants are on the sender's clock. The server uses only their distance from `sent_at`.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_BODY = 10_000_000
MAX_ENTRIES = 20_000

Text = Annotated[str, Meta(max_length=255, pattern=r"^[^\x00]*$")]
SchedulerName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")]
RunId = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9-]{1,64}\Z")]
Instant = Annotated[float, Meta(ge=-1e11, le=1e11)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]

Event = Literal[
    "sent",
    "unsent",
    "started",
    "retrying",
    "interrupted",
    "succeeded",
    "failed",
    "lost",
    "expired",
    "dropped",
    "skipped",
]
"""An `interrupted` run's process is ending under it. A `lost` one will not be tried again."""


class Listing(Struct, frozen=True, omit_defaults=True):
    """One entry of a scheduler, as the scheduler sees it."""

    key: Text
    """The scheduler's own name for it."""
    name: Text = ""
    """What to call its cron, if the key holds more than that."""
    task: Text = ""
    words: Text = ""
    """Its schedule and zone. A change in this text is a change of schedule."""
    due_at: Instant | None = None
    every_s: Seconds | None = None
    """Set if it is due this long after it was last sent, and not at fixed times."""
    once: bool = False
    opaque: bool = False
    """Nobody but the scheduler can say when it is due."""


class RunNews(Struct, frozen=True, omit_defaults=True):
    """One step of one run. Each stands alone, as they may come twice, or out of order."""

    scheduler: SchedulerName
    entry: Text
    id: RunId
    event: Event
    at: Instant
    due_at: Instant | None = None
    started_at: Instant | None = None
    waited_s: Seconds | None = None
    delay_s: Seconds = 0.0
    """For how long after `at` the job is not meant to start: a countdown, or a retry's."""
    attempt: Annotated[int, Meta(ge=1, le=2**40)] = 1
    job_id: Text | None = None
    queue: Text | None = None
    host: Text | None = None
    reason: Text | None = None
    """Of a failure, the exception's type and line. Its message stays in the worker."""


class SchedulerReport(Struct, frozen=True, omit_defaults=True):
    """What one process of a scheduler has done since its last report that was delivered."""

    name: SchedulerName
    kind: Text
    """Such as "Celery beat"."""
    process: Text
    sent_at: Instant
    going_at: Instant
    """The last moment at which its loop was on time. A frozen loop leaves it behind."""
    looped_at: Instant | None = None
    """When its loop last looked for what is due."""
    state: Literal["running", "paused", "stopped"] = "running"
    host: Text | None = None
    system: Text = ""
    """The kind of source that holds its queues."""
    source: Text | None = None
    is_whole: bool = False
    """`entries` is all that it has, and not only what has changed."""
    entries: Annotated[list[Listing], Meta(max_length=MAX_ENTRIES)] = []
    removed: Annotated[list[Text], Meta(max_length=MAX_ENTRIES)] = []
    runs: Annotated[list[RunNews], Meta(max_length=MAX_ENTRIES)] = []


class SchedulerReading(Struct, frozen=True):
    """What one read of a source says of the schedules that it holds."""

    kind: str
    entries: tuple[Listing, ...] = ()
    runs: tuple[RunNews, ...] = ()
    """With no `scheduler`, which takes the name of the source."""
    is_running: bool = True


class SchedulerReply(Struct, frozen=True):
    send_all: bool
    """The server does not have this process's whole list of entries."""
