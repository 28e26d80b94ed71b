"""What is stored of schedulers and their entries, and a scheduler's place in the status."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headway.model.levels import Status
from headway.model.scheduler_news import Listing

SchedulerCause = Literal["scheduler_silent", "scheduler_doubled"]


class Entry(Struct, frozen=True, omit_defaults=True):
    """What ties a cron to its scheduler."""

    listing: Listing
    known_at: float
    """Since when the scheduler has been in a position to send it."""
    processes: tuple[str, ...] = ()
    """Those of the scheduler that list it."""
    removed_at: float | None = None
    owed_at: float | None = None
    """A time by which it should be sent, although a restart made the scheduler forget that."""
    missed: Literal["unsent", "silent"] | None = None
    """It is overdue, and has been judged so: the scheduler runs, or does not."""
    missed_at: float = 0.0
    silent_until: float = 0.0
    """Slots that were missed up to here are told under the scheduler's incident."""
    sent_at: float | None = None
    sent_by: str | None = None
    queue_id: str | None = None
    """Where it was last sent."""
    gap_s: float | None = None
    """The time between its last two runs."""
    followed_at: float = 0.0
    """When the newest run that a worker has reported on was sent."""
    unseen_at: float = 0.0
    """When the newest run that left its queue with no such report was sent."""

    @property
    def period_s(self) -> float | None:
        """About how long it is from one run to the next."""
        due_at = self.listing.due_at
        ahead = due_at - self.sent_at if due_at and self.sent_at else None
        return self.listing.every_s or (ahead if ahead and ahead > 0 else self.gap_s)


class SchedulerProcess(Struct, frozen=True, omit_defaults=True):
    since: float
    heard_at: float
    going_at: float
    looped_at: float = 0.0
    state: Literal["running", "paused", "stopped"] = "running"
    host: str | None = None
    has_listed: bool = False


class Doubling(Struct, frozen=True):
    """Two processes have sent the same slot."""

    processes: tuple[str, str]
    cron: str
    at: float


class Scheduler(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: str = ""
    system: str = ""
    source: str | None = None
    is_read: bool = False
    """It is read from a source, so to hear nothing of it is the source's fault."""
    processes: dict[str, SchedulerProcess] = {}
    doublings: tuple[Doubling, ...] = ()
    has_missed: bool = False
    """Some entry was overdue for its silence at the last sweep."""
    refused: int = 0
    """How many entries were left out, for the limit on crons."""


class SchedulerStatus(Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    status: Status
    summary: str
    cause: SchedulerCause | None = None
    advice: str | None = None
    quiet: bool = False
    """Its trouble is shown, but is not yet a reason to tell anybody."""
    entries: int = 0
    hosts: tuple[str, ...] = ()
    """Where it runs, or last ran."""
    last_beat_at: datetime | None = None
    missed: tuple[str, ...] = ()
    """The crons that are overdue for its silence, the longest first; at most 100."""
    missed_count: int = 0
    queues: tuple[str, ...] = ()
    """Where those crons' runs would have gone."""
    source: str | None = None
    """The source that it is read from, if it does not report by itself."""
    notes: tuple[str, ...] = ()
