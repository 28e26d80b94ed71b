"""The messages that the SDK has quarantined or kept. Celery itself keeps no failed task."""

import msgspec
from msgspec import Struct

from headway.model.figures import UNKNOWN, Figure
from headway.model.quarantine import QUARANTINED, DeadJob
from headway.model.readings import Job
from headway.sources.celery.settings import DEAD
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import End, LeftEnd, RightEnd
from headway.sources.redis.link import Reply, scored
from headway.sources.sampling import aged
from headway.sources.tasks import task_name

MARK = "headway_quarantine"
NEWEST = 10
FAILED = "headway.failed."
"""With a queue's name after it: what `keep_failed` keeps. See sdk/celery/failed_stores.py."""
KEPT_S = 7 * 86400


class _Mark(Struct):
    at: float
    attempts: int
    reason: str


class _Headers(Struct):
    id: str
    task: str
    mark: _Mark = msgspec.field(name=MARK)


class _Entry(Struct):
    headers: _Headers
    properties: dict[str, msgspec.Raw]


def dead_job(raw: bytes) -> DeadJob | None:
    try:
        headers = msgspec.json.decode(raw, type=_Entry).headers
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    mark, task = headers.mark, task_name(headers.task)
    return DeadJob(headers.id, mark.at, mark.attempts, task, QUARANTINED, mark.reason)


class DeadList:
    def __init__(self, link: BudgetedLink, prefix: str, queue: str) -> None:
        self._link, self._key, self._kept_key = link, prefix + DEAD + queue, prefix + FAILED + queue
        self._kept, self._first_kept = Reply(0), Reply(())
        self._size, self._ends = Reply(0), list[End]()

    def ask_size(self) -> None:
        self._size = self._link.ask("LLEN", self._key, otherwise=0)
        self._kept = self._link.ask("ZCARD", self._kept_key, otherwise=0)

    def ask_sample(self) -> None:
        self._first_kept = Reply(())
        if self._kept.value:
            self._first_kept = self._link.ask("ZRANGE", self._kept_key, 0, 0, "WITHSCORES")
        ends = (
            LeftEnd(self._key, NEWEST, NEWEST, leads=False),
            RightEnd(self._key, 1, 1, leads=False),
        )
        self._ends = [self._link.ask_end(end) for end in ends if self._size.value]

    def take(self, now: float) -> tuple[Figure, list[Job]]:
        """Not every task that failed for good is kept, so this is only a floor."""
        found = (dead_job(raw) for end in self._ends for raw in end.entries)
        jobs = {
            job.id: Job(job.id, "dead", job.dead_at, job.attempts or 0, job.task, error=job.error)
            for job in found
            if job
        }
        if not (jobs or self._kept.value or any(end.is_unread for end in self._ends)):
            return UNKNOWN, []
        is_whole = not self._ends or self._ends[0].is_exhausted
        count = self._kept.value + (len(jobs) if is_whole else self._size.value)
        since = [job.since for job in jobs.values()]
        since += [at for _, at in scored(self._first_kept.value)]
        return aged(count, since, now, "at_least", "at_least"), list(jobs.values())
