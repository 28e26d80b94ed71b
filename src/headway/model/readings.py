"""What one read of a source says about its queues. Instants are epoch seconds."""

from typing import Literal, NamedTuple

from msgspec import Struct, structs

from headway.model.canary import Canary
from headway.model.figures import UNKNOWN, Figure, Histogram
from headway.model.losses import BrokerTrouble, Drop, Hazard
from headway.model.redaction import redact, redact_fields
from headway.model.scheduler_news import SchedulerReading

MAX_LISTED = 50
"""The most jobs of one state that a reading lists for a queue."""
MAX_ATTEMPTS = 2**40


class Job(Struct, frozen=True, omit_defaults=True):
    """One job that may matter to a verdict. It never holds the job's arguments."""

    id: str
    """Made up, with a leading "~", where none is known."""
    state: Literal["pending", "running", "retrying", "dead"]
    since: float | None = None
    """When it became eligible, started, was first tried, or died, according to its state."""
    attempts: int = 0
    """How many times it has been started, a run in progress included; 0 if not known."""
    task: str | None = None
    worker: str | None = None
    """Who runs it, or ran its last attempt."""
    error: str | None = None
    """Why its last attempt failed, in one short line."""
    failed_at: float | None = None
    held_at: float | None = None
    """When a worker prefetched it."""
    orphaned: bool = False
    """It is marked as running or held, and its worker is known to be gone."""
    dependency: str | None = None
    """The outside service that it is in a call to, or that its last attempt failed in."""
    stack: tuple[str, ...] = ()
    """Where it is, innermost frame last."""
    at_least: bool = False
    """`since` is only when it was first seen: the true time may be earlier."""
    eligible_at: float | None = None
    """For a job shown as running that may be only prefetched: since when it would have waited."""
    ref: str | None = None
    """What the job has passed to `headway.ref`."""

    def __post_init__(self) -> None:
        redact_fields(self, "error", "dependency")
        # A message may claim any number, and one past 64 bits could not be stored.
        if not 0 <= self.attempts <= MAX_ATTEMPTS:
            structs.force_setattr(self, "attempts", min(max(0, self.attempts), MAX_ATTEMPTS))


class TaskFlow(Struct, frozen=True, omit_defaults=True):
    """The jobs of one task that succeeded in some span, and their run times where known."""

    succeeded: int = 0
    runs: Histogram = {}


class QueueReading(Struct, frozen=True):
    name: str
    pending: Figure = UNKNOWN
    """Eligible and not started. It includes `overdue` and leaves out the jobs in `held`."""
    running: Figure = UNKNOWN
    retrying: Figure = UNKNOWN
    """In back-off. The age runs from the first attempt."""
    scheduled: Figure = UNKNOWN
    """Not yet due, and never tried. The age runs from when it was enqueued."""
    dead: Figure = UNKNOWN
    keeps_only_quarantined: bool = False
    """Jobs that die in any other way are not in `dead`: only the SDK can tell of them."""
    overdue: Figure = UNKNOWN
    """Due, but out of the workers' reach until a scheduler promotes it."""
    held: tuple[Job, ...] = ()
    """Pending jobs that workers have prefetched. The SDK may know that some are running."""
    jobs: tuple[Job, ...] = ()
    """The oldest running, the retrying and pending with most attempts, and the latest dead."""

    # Counted since the previous read; None where the source cannot count them.
    arrivals: int | None = None
    starts: int | None = None
    completions: int | None = None
    redeliveries: int | None = None
    """Deliveries of messages that a worker had taken before and not acknowledged."""
    waits: Histogram = {}
    runs: Histogram = {}
    completions_by_worker: dict[str, int] = {}
    tasks: dict[str, TaskFlow] = {}
    """The completions by task, where the source can tell the task of every one."""
    drops: tuple[Drop, ...] = ()
    """Where workers report drops for the same reason, the higher count is taken."""

    hazards: tuple[Hazard, ...] = ()
    pending_tasks: dict[str, int] = {}
    """How many of the pending jobs that were read are of each task, `held` left out."""
    waiting_since: dict[str, float] = {}
    """For each task among the pending jobs that were read, since when its oldest has waited."""
    front: str | None = None
    """Where the age of `pending` is only a lower bound: a text that is the same in any read, also
    by another process, for just as long as the same job is the oldest."""
    started_at: float | None = None
    """The last time that a worker is known to have taken a job."""
    succeeded_at: float | None = None
    workers: tuple[str, ...] | None = None
    """The live workers that listen to this queue; None where the source cannot know."""
    consumers: int | None = None
    """How many listen, where the source cannot name them."""
    unacked: int | None = None
    """Messages that workers have taken and not acknowledged, where the source only counts them."""
    acks_only: bool = False
    """`completions` and `succeeded_at` tell of acknowledgements, which a failed job may get too."""
    lag_s: float = 0.0
    """How far these figures may trail the truth."""
    paused: bool = False
    throttled: bool = False
    """A rate limit is holding jobs back, so that none starts is no stall."""
    overdue_grace_s: float = 0.0
    """How long the scheduler may normally take to promote a due job."""
    canary: Canary | None = None
    """Added by the monitor. Canaries themselves are in none of the other figures."""
    error: str | None = None
    """Why this one queue cannot be read, although its source can."""
    malformed: int = 0
    """Messages or rows in this read that could not be understood."""
    ahead_s: float = 0.0
    """How far in the future the furthest enqueue or start time lies: a clock ahead of ours."""
    notes: tuple[str, ...] = ()
    """Whole sentences for the queue's status, such as a way to lose jobs that cannot be seen."""

    def __post_init__(self) -> None:
        redact_fields(self, "error")


class SourceKind(NamedTuple):
    """What the engine needs to know of a kind of source."""

    name: str
    systems: tuple[str, ...]
    """The systems whose reports may be about its queues."""
    is_table: bool = False
    has_hook: bool = False
    """The SDK has a hook for its workers, so they have no need of `headway.job`."""


class Reading(Struct, frozen=True):
    queues: tuple[QueueReading, ...]
    notes: tuple[str, ...] = ()
    """Things for the operator to know, such as an index to add."""
    interval_s: float = 0.0
    """The seconds until this source is read again, where it is read less often than `poll`."""
    troubles: tuple[BrokerTrouble, ...] = ()
    schedules: SchedulerReading | None = None
    """Where the system keeps its schedules beside its jobs."""

    def __post_init__(self) -> None:
        structs.force_setattr(self, "notes", tuple(map(redact, self.notes)))
