"""What a channel is sent, and what it has been told so far."""

from msgspec import Struct

from headway.model.incidents import Event
from headway.model.levels import Status
from headway.model.status import Evidence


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
    targets: tuple[str, ...] = ()
    """All that it is about: several, when queues share a failing dependency."""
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


class Thread(Struct, frozen=True, kw_only=True):
    """What one channel has been told, from an "opened" until its "resolved"."""

    last: Message
    members: dict[int, str]
    """The targets of the incidents that it covers, by id."""
    topics: frozenset[tuple[str, str | None]]
    muted: bool = False
    """It has been silenced, acknowledged or below the level, and is told again once it is not."""
    settings: int = 0
    """A checksum of the channel's settings when it began."""

    @property
    def id(self) -> int:
        return self.last.incident_id
