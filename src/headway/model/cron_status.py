"""A cron's entry in the status document."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headway.model.cron_runs import Stage
from headway.model.levels import Status

CronCause = Literal[
    "failed",
    "killed",
    "timed_out",
    "missed",
    "skipped",
    "unreadable",
    "unreported",
    "scheduler_silent",
    "scheduler_doubled",
]
"""The last is a scheduler's only."""


class CronStatus(Struct, frozen=True, kw_only=True):
    name: str
    status: Status
    summary: str
    cause: CronCause | None = None
    """None while the status is ok."""
    advice: str | None = None
    dated_summary: str | None = None
    """The trouble with its time in place of "15 s ago", so that it stays true."""
    host: str | None = None
    """Where the run that went wrong was; for one that never began, where the one before it was."""
    schedule: str | None = None
    """In words, such as "At 03:00 every day (Europe/Prague)"."""
    running: bool = False
    progress: str | None = None
    last_state: str | None = None
    last_run_at: datetime | None = None
    """When a run last began."""
    last_success_at: datetime | None = None
    next_at: datetime | None = None
    scheduler: str | None = None
    """The name of the scheduler whose entry it is."""
    task: str | None = None
    queue: str | None = None
    """The id of the queue that its runs are sent to."""
    stage: Stage | None = None
    """How far the run that went wrong came, or else the one under way."""
    told_under: str | None = None
    """The target whose incident tells of this trouble, if that is not its own."""
    notes: tuple[str, ...] = ()
