"""What the server knows of a process that reports through the SDK. Instants are ours."""

from typing import NamedTuple

from msgspec import Struct

from headway.model.reports import Report, Tally


class Address(NamedTuple):
    """A queue as a report names it."""

    system: str
    source: str | None
    queue: str


class Counted(Struct, frozen=True):
    tally: Tally
    worker: str
    at: float
    offset: float
    release: str | None = None


Unused = tuple[Address, Counted]
"""A tally that is in no sample yet."""


class Received(Struct, frozen=True):
    report: Report
    received_at: float
    sent_at: float

    @property
    def offset(self) -> float:
        """Add this to an instant in the report to put it on our clock."""
        return self.received_at - self.sent_at


class Process(Struct, omit_defaults=True):
    report: Report
    """Its latest, without the tallies."""
    offset: float
    taken_at: float
    """When the monitor took that report in."""
    active_at: float
    """When it last started or ended a job, or had none to run."""
    queues: set[str] = set()
    """The queues whose jobs it has run, or that it says it serves."""
    ran_at: float = 0.0
    """When it last started or ended a job of any queue."""

    @property
    def heard_at(self) -> float:
        return self.report.at + self.offset
