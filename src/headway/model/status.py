"""The status document: what GET /api/v1/status and `headway check --json` give."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headway.model.canary import CanaryStatus
from headway.model.causes import Cause
from headway.model.cron_status import CronStatus
from headway.model.figures import UNKNOWN, Figure, Quality
from headway.model.levels import Status
from headway.model.limits import Limit, LimitName
from headway.model.readings import Job
from headway.model.schedulers import SchedulerStatus

Evidence = dict[str, int | float | str | list[str] | None]


class Basis(Struct, frozen=True, omit_defaults=True):
    """What incidents and remedies go by. `evidence` is only for people to read."""

    limit: LimitName | None = None
    """The limit that slowness is measured against."""
    worker: str | None = None
    """The worker that is at fault, or runs the job that is."""
    busy_with: str | None = None
    """Another queue that keeps the workers from this one."""
    dependency: str | None = None
    """For a poison job, the service that it fails in."""
    task: str | None = None
    release: str | None = None
    """The release whose workers alone fail."""
    is_over_failures: bool = False
    """It is measured against a `failures` limit."""
    quiet: bool = False
    """It is shown and recorded, but is not yet a reason to tell anybody."""
    others_finish: bool = False
    """A restart would cut short jobs that are doing well."""
    attempts: int = 0
    kills: int = 0


class Finding(Struct, frozen=True):
    cause: Cause
    status: Status
    summary: str
    advice: str
    subject: str | None = None
    evidence: Evidence = {}
    basis: Basis = Basis()


class Percentiles(Struct, frozen=True):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class QueueStatus(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    cause: Cause
    summary: str
    findings: tuple[Finding, ...] = ()
    pending: Figure = UNKNOWN
    running: Figure = UNKNOWN
    retrying: Figure = UNKNOWN
    scheduled: Figure = UNKNOWN
    dead: Figure = UNKNOWN
    arrivals_per_min: float | None = None
    arrivals_is: Quality = "unknown"
    completions_per_min: float | None = None
    completions_is: Quality = "unknown"
    completions_of: Literal["results", "acks"] | None = None
    """A broker's acknowledgement does not say that the job's work succeeded."""
    redeliveries_per_min: float | None = None
    drain_s: float | None = None
    max_attempts: int | None = None
    consumers: int | None = None
    workers: tuple[str, ...] = ()
    """The names of some live workers or, when none is left, of the last ones."""
    slots: int | None = None
    """How many jobs its workers can run at once."""
    slots_needed: int | None = None
    """How many slots would keep up with the demand."""
    unacked: int | None = None
    """Messages that workers hold, where the broker can only count them."""
    wait_s: Percentiles = Percentiles()
    dependency_errors: dict[str, int] | None = None
    canary: CanaryStatus | None = None
    suspects: tuple[Job, ...] = ()
    """The jobs that the findings are about."""
    limits: dict[str, Limit] = {}
    malformed: int | None = None
    notes: tuple[str, ...] = ()
    watched_s: float = 0.0
    """How much history the verdict rests on."""
    reported: bool = False
    """The SDK speaks for the queue's workers."""


class SourceStatus(Struct, frozen=True):
    name: str
    kind: str
    status: Literal["ok", "unknown"]
    error: str | None = None
    notes: tuple[str, ...] = ()


class Verdicts(Struct, frozen=True):
    """All that one poll of one source concluded."""

    source: SourceStatus
    queues: tuple[QueueStatus, ...]
    good_until: float
    """After this instant the verdicts are stale, and must be shown as unknown."""
    interval_s: float = 0.0
    """The time between reads, where the source is read less often than `poll`."""
    dormant: tuple[str, ...] = ()
    """The ids of the queues that have had no job for a week."""


class StatusDocument(Struct, frozen=True):
    status: Status
    at: datetime
    queues: list[QueueStatus]
    crons: list[CronStatus]
    sources: list[SourceStatus]
    schedulers: list[SchedulerStatus] = []
