"""Incidents and silences, as the monitor holds them and as the API gives them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.causes import Cause
from headway.model.cron_status import CronCause
from headway.model.error_text import error_kind
from headway.model.levels import Status
from headway.model.shared import Shared
from headway.model.status import Basis, Evidence

Event = Literal["opened", "changed", "resolved"]
Level = Literal["warning", "critical"]
Withheld = Literal["default_limits", "observe", "silenced", "drill"]
EntryKind = Literal[
    Event,
    "would_alert",
    "acknowledged",
    "unacknowledged",
    "accepted",
    "silenced",
    "unsilenced",
    "restart",
    "quarantine",
    "note",
]
Misfit = Literal["queues", "labels", "causes", "level"]
"""The key of a channel that keeps an incident from it."""
DeliveryState = Literal["pending", "delivered", "failed", "dropped"]


class Problem(Struct, frozen=True, kw_only=True):
    """What is wrong with a target: a queue, "cron/NAME", or "SOURCE/*" for a whole source."""

    status: Status
    level: Level
    """Who is told. It is the status, except that "unknown" is no level."""
    cause: Cause | CronCause
    summary: str
    advice: str = ""
    subject: str | None = None
    evidence: Evidence = {}
    quiet: bool = False
    """On default limits it is not yet a reason to tell anybody: recorded, but not sent."""
    basis: Basis = Basis()
    shares: tuple[Shared, ...] = ()
    """What it may have in common with the problems of other targets, the most telling first."""
    dated_summary: str | None = None
    """What to show once it is over, if `summary` says how long ago something was."""
    runbook: str | None = None
    labels: dict[str, str] = {}
    targets_under: tuple[str, ...] = ()
    """The crons that a scheduler's incident tells of. Their channels hear of it."""
    labels_under: tuple[dict[str, str], ...] = ()
    """The labels of those, or of the queues that an unreadable source leaves unseen."""
    as_of: float | None = None
    """When its words and figures last changed. They stand still while the target is unread."""

    @property
    def dependency(self) -> str | None:
        return self.subject if self.cause == "dependency" else None

    @property
    def topic(self) -> tuple[str, str | None]:
        """What makes it news. The next poison job is not, but the next service or error is."""
        return self.cause, error_kind(self.subject) if self.cause == "failing" else self.dependency


class OpenIncident(Struct, frozen=True):
    """An open incident, with all that decides who is told of it."""

    id: int
    target: str
    problem: Problem
    opened_at: float
    withheld: Withheld | None = None
    acknowledged: bool = False
    drill: bool = False
    accepted: bool = False
    """A user has called it normal."""
    recovering: bool = False
    """It looks well, and waits out the hold before it resolves."""


class Incident(Struct, frozen=True, kw_only=True):
    id: int
    target: str
    state: Literal["open", "resolved"]
    status: Status
    """With the fields down to `evidence`, the last thing that was wrong, also once resolved."""
    cause: Cause | CronCause
    subject: str | None
    summary: str
    advice: str
    evidence: Evidence
    as_of: datetime | None = None
    """When those were last stored. They stand still while the target cannot be read."""
    runbook: str | None = None
    labels: dict[str, str] = {}
    opened_at: datetime
    resolved_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_until: datetime | None
    acknowledged_by: str | None
    accepted_at: datetime | None
    silenced_until: datetime | None
    withheld: Withheld | None
    """Why nothing is being sent about it."""
    drill: bool
    failed_deliveries: int
    pending_deliveries: int = 0
    """Messages that have not arrived yet, and are still being tried."""
    sent_deliveries: int = 0


class Entry(Struct, frozen=True):
    """A line of an incident's timeline."""

    at: datetime
    kind: EntryKind
    text: str
    status: Status | None = None
    cause: Cause | CronCause | None = None


class Delivery(Struct, frozen=True, kw_only=True):
    id: str
    channel: str
    incident_id: int
    """The incident that the message names: another one, if the two are sent together."""
    event: Event
    reminder: bool = False
    """A "changed" that only repeats what was said."""
    state: DeliveryState
    attempts: int
    created_at: datetime
    finished_at: datetime | None
    next_attempt_at: datetime | None
    error: str | None


class StuckChannel(Struct, frozen=True):
    name: str
    waiting: int
    since: datetime
    error: str


class Companion(Struct, frozen=True):
    """Another incident in the same messages."""

    id: int
    target: str
    state: Literal["open", "resolved"]
    status: Status
    cause: Cause | CronCause


class IncidentDetail(Incident, frozen=True, kw_only=True):
    timeline: list[Entry]
    deliveries: list[Delivery]
    sent_with: list[Companion] = []


class IncidentPage(Struct, frozen=True):
    incidents: list[Incident]
    next_before: int | None = None
    """Pass it as `before` for the next page. None on the last."""


class Silence(Struct, frozen=True, kw_only=True):
    id: int
    target: str
    """A glob."""
    starts_at: datetime
    ends_at: datetime
    reason: str | None
    by: str | None
    matches: int | None = None
    """How many of the known queues, crons, sources and schedulers it fits."""
    warning: str | None = None
    """Set if that is none."""


class SilenceList(Struct, frozen=True):
    silences: list[Silence]


ShortText = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")]
Moment = Annotated[datetime, Meta(tz=True)]


class _Request(Struct, frozen=True, forbid_unknown_fields=True, rename={"duration": "for"}):
    duration: str | None = None
    """Such as "2h"."""
    by: ShortText | None = None
    reason: ShortText | None = None


class AckRequest(_Request, frozen=True):
    """With no duration it lasts until the incident worsens or its cause changes."""


class SilenceRequest(_Request, frozen=True):
    target: ShortText | None = None
    """A glob. It is left out on an incident's own route."""
    starts_at: Moment | None = None


class Counts(Struct, frozen=True):
    open_incidents: int
    outbox_pending: int
    outbox_failed: int
    """Messages that were refused for good or given up, and are not yet pruned."""
