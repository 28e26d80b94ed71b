"""The status document: what GET /api/v1/status and `headway check --json` give."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headway.model.canary import CanaryStatus
from headway.model.cron_status import CronStatus
from headway.model.figures import UNKNOWN, Figure, Quality
from headway.model.levels import Status
from headway.model.limits import Limit
from headway.model.readings import Job

Cause = Literal[
    "dependency",
    "bad_worker",
    "failing",
    "no_result",
    "poison",
    "orphaned",
    "paused",
    "no_consumer",
    "hung",
    "stalled",
    "scheduler_stalled",
    "overloaded",
    "dead_jobs",
    "canary_failing",
    "late",
    "unreadable",
    "draining",
    "flowing",
    "idle",
]
"""From the deepest to the shallowest: at equal status the earlier one leads."""

Evidence = dict[str, int | float | str | list[str] | None]


class Finding(Struct, frozen=True):
    cause: Cause
    status: Status
    summary: str
    advice: str
    subject: str | None = None
    evidence: Evidence = {}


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


class StatusDocument(Struct, frozen=True):
    status: Status
    at: datetime
    queues: list[QueueStatus]
    crons: list[CronStatus]
    sources: list[SourceStatus]
