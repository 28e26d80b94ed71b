"""Celery on Redis. The keys are described in sources/celery/source.py and beside this file."""

from functools import cache, partial

from headway.model.quarantine import DeadJob, Order
from headway.sources.celery.settings import CelerySettings
from headway.sources.redis_link import Link
from headway.writers.base import Sighting, Writer
from headway.writers.celery.canary import CeleryCanary
from headway.writers.celery.dead import DeadList


class CeleryWriter(Writer):
    workers_quarantine = True

    def __init__(self, settings: CelerySettings, timeout: float) -> None:
        self._link = Link(settings.url, timeout)
        self._canary = cache(partial(CeleryCanary, self._link, settings))
        self._dead = partial(DeadList, self._link, settings)

    def send_canary(self, queue: str, now: float) -> None:
        self._canary(queue).send(now)

    def find_canary(self, queue: str, now: float, patience: float) -> Sighting | None:
        return self._canary(queue).find(now, patience)

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        self._canary(queue).remove(ended)

    def quarantine(self, order: Order, now: float) -> bool:
        """A retry waits in a worker's memory, so only that worker can move it."""
        return False

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        return self._dead(queue).latest(limit, job_id)

    def arguments(self, queue: str, job_id: str) -> str | None:
        return self._dead(queue).arguments(job_id)

    def release(self, queue: str, job_id: str, now: float) -> bool:
        return self._dead(queue).release(job_id, now)

    def close(self) -> None:
        self._link.close()
