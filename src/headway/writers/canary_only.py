"""The base of the writers that send canaries and move no jobs."""

from typing import ClassVar

from headway.model.quarantine import DeadJob, Order
from headway.writers.base import Refused, Writer


class CanaryOnlyWriter(Writer):
    moves_no_jobs: ClassVar[str]
    """Why not, and what the user can do instead."""

    def quarantine(self, order: Order, now: float) -> bool:
        raise Refused(self.moves_no_jobs)

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        raise Refused(self.moves_no_jobs)

    def arguments(self, queue: str, job_id: str) -> str | None:
        raise Refused(self.moves_no_jobs)

    def release(self, queue: str, job_id: str, now: float) -> bool:
        raise Refused(self.moves_no_jobs)
