"""What clients send about a run, and what they get back.

A client gives ages, never readings of its own clock, which may be wrong.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.cron_runs import State

RUN_ID = r"\A[A-Za-z0-9-]{1,64}\Z"
Age = Annotated[float, Meta(ge=0, le=1e9)]
Instant = Annotated[float, Meta(ge=0, le=1e11)]


Text = Annotated[str, Meta(max_length=255, pattern=r"^[^\x00]*$")]


class OwnSchedule(Struct, frozen=True):
    """The schedule that a job states for itself. The config wins over it."""

    schedule: Text | None = None
    every: Text | None = None
    """Such as "10m"."""
    timezone: Text | None = None


class Retry(Struct, frozen=True):
    """The task around a run is to be tried again, and its next start goes on with this run."""

    job_id: Text
    queue: Text | None = None
    delay_s: Age = 0.0


class Start(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=RUN_ID)]
    """Made by the client, so that a start can be repeated."""
    host: str | None = None
    slot: Instant | None = None
    started_ago_s: Age | None = None
    """Given if the run began without leave, as Headway could not be reached."""
    can_wait: bool = False
    """The client knows the state "waiting", and then asks again."""
    waiting_since: Instant | None = None
    """From the last reply that said "waiting"."""
    per_host: bool = False
    """As the setting of that name, which it turns on for this run."""
    may_overlap: bool = False
    """The same for `overlap = "allow"`."""
    declared: OwnSchedule | None = None
    job_id: Text | None = None
    """That of the task which it runs in."""


class Terms(Struct, frozen=True):
    """The reply to a start."""

    state: State | Literal["waiting"]
    reason: str | None
    fence: int | None
    beat_s: float
    dead_after_s: float
    max_runtime_s: float | None
    progress_timeout_s: float | None
    overlap: str
    unreachable: str
    output: str
    waiting_since: float | None = None
    per_host: bool = False


class Beat(Struct, frozen=True):
    progress: str | None = None
    idle_s: Age = 0.0
    """The time since the run last made progress."""
    output: str | None = None
    """The end of its output so far, which is all that is left of it if the run is killed."""


class Orders(Struct, frozen=True):
    """The reply to a beat."""

    state: State
    fence: int
    """The cron's newest."""
    stop: bool


class Finish(Struct, frozen=True):
    state: Literal["succeeded", "failed", "killed", "timed_out", "skipped"]
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None = None
    reason: str | None = None
    output: str | None = None
    progress: str | None = None
    host: str | None = None
    slot: Instant | None = None
    took_s: Age = 0.0
    finished_ago_s: Age = 0.0
    per_host: bool = False
    may_overlap: bool = False
    not_due: bool = False
    """With "skipped": the job's own condition said no. That meets the slot, and is no run."""
    declared: OwnSchedule | None = None
    retry: Retry | None = None
    """With "failed"."""


def moment(instant: float | None) -> datetime | None:
    return None if instant is None else datetime.fromtimestamp(round(instant, 3), UTC)
