"""The interfaces of all writers."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, Literal

from msgspec import Struct

from headway.model.canary import CanaryRows, Stage
from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob, Order
from headway.model.reports import Progress
from headway.sources.base import SourceSettings, Unreadable

LIFETIME_S = 86400
"""How long a canary keeps its place in a queue, and so how long it can outlive the monitor."""
LOST = "it left the queue, and no result came back"

Keeping = Literal["all", "with keep_failed", "none"]


class Refused(Unreadable):
    """The server was reached, and the write cannot be done."""


class OutOfReach(Refused):
    """Nothing is broken, but as things are set up Headway cannot get at these dead jobs."""


class InTheWay(Refused):
    """This one job cannot be released just now, and others may be."""


class NoRoom(Refused):
    """A write could cost the user a job or a key just now. That is no fault of the workers."""


class CanaryPosition(Struct, frozen=True):
    """Where a queue's canary is. Instants other than `sent_at` come from a worker's clock."""

    id: str
    sent_at: float
    stage: Stage
    failed: bool = False
    """It has ended at that stage, and will get no further."""
    error: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    progress: Progress | None = None


class DeadJobs(ABC):
    """Those of one broker or table, for one thread at a time. Its methods raise Unreadable."""

    @abstractmethod
    def __init__(self, settings: SourceSettings, timeout: float) -> None:
        """Does not connect. `timeout` bounds each wait for the server."""

    def keeps(self, queue: str) -> Keeping:
        """Which of the queue's dead jobs `dead` can list."""
        return "all"

    @abstractmethod
    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        """The latest dead jobs first, or only the one with that id. All stay where they are."""

    def is_cut(self, queue: str) -> bool:
        """Whether `dead`, whatever its limit, has just had to leave some of them out."""
        return False

    @abstractmethod
    def arguments(self, queue: str, job_id: str) -> str | None:
        """Of a dead job, as far as the system keeps them as text."""

    @abstractmethod
    def release(self, queue: str, job_id: str, now: float) -> bool:
        """Enqueue a dead job as if it were new, in one step. Returns whether it was dead."""

    @abstractmethod
    def close(self) -> None: ...


class Writer(DeadJobs):
    """Also sends canaries and drill jobs, and moves jobs aside."""

    progress_is_reported: ClassVar[bool] = False
    """The SDK tells of a canary in its reports, since it cannot write to the queue."""
    workers_quarantine: ClassVar[bool] = False
    """The SDK is told which jobs to move, since a job may never be within the writer's reach."""
    canary_rows: CanaryRows

    @abstractmethod
    def send_canary(self, queue: str, now: float) -> None:
        """Put one at the back of the queue, which has none out."""

    @abstractmethod
    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        """The one that is out, even if an earlier monitor sent it.

        Once it has waited for `patience`, it is worth some effort to learn that it is not lost.
        """

    @abstractmethod
    def remove_canary(self, queue: str, *, ended: bool) -> None:
        """Leave no trace of it. One that has not `ended` stays if a worker would still have it."""

    @abstractmethod
    def quarantine(self, order: Order, now: float) -> bool:
        """Move the job aside in one step, if it is waiting. Returns whether it did."""

    @abstractmethod
    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        """Put it at the back of the queue, to be retried when it fails. Returns its id."""

    def hurry_drill(self, queue: str, job_id: str, now: float) -> None:
        """End its back-off, where the application and not the job says how long that is."""

    @abstractmethod
    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        """Leave no trace of these, as far as the system can take them back."""


class WriterWithoutQuarantine(Writer):
    no_quarantine: ClassVar[str]
    """Why not, and what the user can do instead."""

    def quarantine(self, order: Order, now: float) -> bool:
        raise Refused(self.no_quarantine)
