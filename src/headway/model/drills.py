"""A drill as the monitor knows it: that one is on, and nothing of what it does."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from headway.model.limits import Limits

DRILL_ID_PREFIX = "drill-"
DRILL_ERROR = "DrillFailure"
"""The error of the job that a poison drill sends."""
LEASE_S = 30.0
"""Drill jobs stop acting this long after the command last renewed its drill."""


class DrillRequest(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")]
    notify: bool = False
    round: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    """Only the jobs of this round act. With 0, none does."""


class Drill(Struct, frozen=True):
    id: str
    queues: tuple[str, ...]
    """The drilled queue, and the others that its workers serve."""
    notify: bool
    round: int
    renewed_at: float
    until: float
    """Incidents are marked until then, so that a drill which breaks off wakes nobody."""


class DrillWorker(Struct, frozen=True):
    name: str
    slots: int | None
    takes_part: bool


class DrillTerms(Struct, frozen=True):
    """What the command must know of the monitor that it grades."""

    limits: Limits
    workers: list[DrillWorker]

    @property
    def slots(self) -> int:
        return max(1, sum(worker.slots or 1 for worker in self.workers))


class DrillRound(Struct, frozen=True):
    round: int


class DrillJob(Struct, frozen=True):
    id: str
    """For a system that lets the sender choose one."""
    order: dict[str, Any]
    """What the SDK's drill module is to do."""
    back_off: float
    expires_at: float
    row: dict[str, Any] = {}
    """In a jobs table, its columns beside those that Headway fills in."""
