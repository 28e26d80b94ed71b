"""What a channel is sent, and what it has been told so far."""

from typing import Literal

from msgspec import Struct

from headway.model.incidents import Event
from headway.model.levels import Status
from headway.model.shared import Shared, SharedKind
from headway.model.status import Evidence

Topic = tuple[str, str | None]


class Brief(Struct, frozen=True, kw_only=True):
    """One incident, as a line of a summary."""

    incident_id: int
    target: str
    status: Status
    cause: str
    summary: str
    runbook: str | None = None
    resolved: bool = False


class Message(Struct, frozen=True, kw_only=True):
    """Its fields are the body of a webhook, except for `escalations`."""

    event: Event
    incident_id: int
    target: str
    status: Status
    cause: str
    summary: str
    subject: str | None = None
    evidence: Evidence = {}
    advice: str = ""
    runbook: str | None = None
    labels: dict[str, str] = {}
    targets: tuple[str, ...] = ()
    """All that it is about: several, when they share a cause or are in one summary."""
    grouped_by: SharedKind | Literal["rate"] | None = None
    shared: str | None = None
    """The name of the host, dependency or other thing that they are grouped by."""
    incidents: tuple[Brief, ...] = ()
    """In a summary, those that it is the first to tell of."""
    opened_at: float
    at: float
    reminder: bool = False
    drill: bool = False
    test: bool = False
    escalations: int = 0
    """How often its thread has got worse, or shown a new cause that is no milder."""

    @property
    def link_text(self) -> str:
        """A test, and an alert about Headway itself, have no incident."""
        return f"Incident {self.incident_id}" if self.incident_id else "Headway"

    @property
    def is_summary(self) -> bool:
        """It tells of unrelated incidents, which came faster than the channel's rate allows."""
        return self.grouped_by == "rate"


class Thread(Struct, frozen=True, kw_only=True):
    """What one channel has been told, from an "opened" until its "resolved"."""

    last: Message
    members: dict[int, str]
    """The targets of the incidents that it covers, by id."""
    topics: frozenset[Topic]
    muted: bool = False
    """It has been silenced, acknowledged or below the level, and is told again once it is not."""
    settings: int = 0
    """A checksum of the channel's settings when it began."""
    bond: Shared | None = None
    """What its members share."""
    within: int | None = None
    """The thread of a storm that has taken it in. Only its end is still told."""
    seen: dict[int, tuple[Topic, Status]] = {}
    """How each open member last stood."""
    grew_at: float = 0.0
    """When a member last joined, or showed another fault."""
    shrank_at: float = 0.0
    untold: dict[int, Brief] = {}
    """The members that the next message is owed to."""
    untold_since: float = 0.0
    updates: int = 0
    """How many messages have only told of more members."""

    @property
    def id(self) -> int:
        return self.last.incident_id
