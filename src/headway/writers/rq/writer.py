"""RQ, from 1.16 on. The keys are described in sources/rq/source.py."""

import math
from collections.abc import Collection
from functools import cache, partial

from headway.model.canary import ID_PREFIX
from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob, Order
from headway.sources.redis.link import Link
from headway.sources.rq.settings import RqSettings
from headway.writers.base import CanaryPosition, Writer
from headway.writers.rq.canary import RqCanary
from headway.writers.rq.dead import FailedJobs
from headway.writers.rq.jobs import OwnJobs


class RqWriter(Writer):
    workers_quarantine = True

    def __init__(self, settings: RqSettings, timeout: float) -> None:
        self._link, self._rq = Link(settings.url, timeout), settings.namespace
        self._own = partial(OwnJobs, self._link, settings)
        self._canary = cache(partial(RqCanary, self._link, settings))
        self._failed = partial(FailedJobs, self._link, settings.namespace)

    def send_canary(self, queue: str, now: float) -> None:
        self._canary(queue).send(now)

    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        return self._canary(queue).find(now, patience)

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        self._canary(queue).remove(ended)

    def quarantine(self, order: Order, now: float) -> bool:
        return self._failed(order.queue).add(order, now)

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        jobs = self._failed(queue).latest(limit, job_id)
        return [job for job in jobs if not job.id.startswith(ID_PREFIX)]

    def arguments(self, queue: str, job_id: str) -> str | None:
        return self._failed(queue).description(job_id)

    def release(self, queue: str, job_id: str, now: float) -> bool:
        return self._failed(queue).release(job_id, now)

    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        lifetime = math.ceil(job.expires_at - now)
        # With no scheduler, a job that backs off would never come back.
        can_wait = self._link.get("EXISTS", f"{self._rq}:scheduler-lock:{queue}")
        self._own(queue).send(
            job.id,
            ("headway.sdk.drill.perform", job.order),
            now,
            lifetime,
            description="Headway drill",
            timeout=lifetime,
            retries_left=100_000,
            retry_intervals=f"[{math.ceil(job.back_off) if can_wait else 0}]",
        )
        return job.id

    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        for job_id in job_ids:
            self._own(queue).remove(job_id)

    def close(self) -> None:
        self._link.close()
