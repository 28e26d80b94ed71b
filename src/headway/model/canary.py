"""What is known of a queue's canaries."""

from collections import deque
from typing import Literal

from msgspec import Struct

from headway.model.redaction import redact_fields

ID_PREFIX = "headway-canary-"
"""How sources and the SDK tell a canary from business, where Headway chooses the id."""

Stage = Literal["sending", "waiting", "running", "checking", "writing", "calling", "done"]
"""Where the canary now out is, or where the last one ended. "calling" is that of a URL."""

Depth = Literal["pickup", "result"]
"""A worker ran it; or it also ran the application's checks and wrote its result."""


class Canary(Struct, frozen=True, omit_defaults=True):
    stage: Stage
    due_at: float | None = None
    """When the first canary since the last success was sent, or failed to be; else None."""
    succeeded_at: float | None = None
    depth: Depth | None = None
    """How much the last success proved."""
    stages_s: dict[str, float] = {}
    """For the last one that came back: seconds from "enqueued" to "picked_up", "run", "written"."""
    error: str | None = None
    """Why the last one failed, in one short line."""
    failed_checks: dict[str, str] = {}
    """The error's type for each check that failed in the last one that came back."""

    def __post_init__(self) -> None:
        redact_fields(self, "error")


class CanaryStatus(Struct, frozen=True):
    since_success_s: float | None
    stage: Stage
    depth: Depth | None
    stages_s: dict[str, float] = {}
    error: str | None = None
    failed_checks: dict[str, str] = {}


class CanaryRow(Struct, frozen=True):
    id: str
    sent_at: float

    @property
    def enqueued_at(self) -> int:
        """A whole second that is over: a later row may get the same id, but not this time too."""
        return int(self.sent_at) - 1


class CanaryRows:
    """The canaries of a jobs table, which has no room for a mark. The writer tells the source."""

    def __init__(self) -> None:
        self.out: dict[str, CanaryRow] = {}
        """By queue. It is replaced and never changed, as another thread reads it."""
        # A read that began before a row was deleted still shows it.
        self._gone: deque[CanaryRow] = deque(maxlen=200)
        self._marks: frozenset[tuple[str, float]] = frozenset()

    def includes(self, row_id: str | None, enqueued_at: float | None) -> bool:
        return (row_id, enqueued_at) in self._marks

    def add(self, queue: str, row: CanaryRow) -> None:
        self.out = {**self.out, queue: row}
        self._marks = frozenset((r.id, r.enqueued_at) for r in (*self.out.values(), *self._gone))

    def remove(self, queue: str) -> None:
        if row := self.out.get(queue):
            self._gone.append(row)
            self.out = {name: each for name, each in self.out.items() if name != queue}
