"""The messages that the SDK has quarantined. Celery itself keeps no failed task."""

import msgspec
from msgspec import Struct

from headway.model.figures import UNKNOWN, Figure
from headway.model.quarantine import QUARANTINED, DeadJob
from headway.model.readings import Job
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import End, LeftEnd, RightEnd
from headway.sources.redis.link import Reply
from headway.sources.sampling import aged
from headway.sources.tasks import task_name

MARK = "headway_quarantine"
NEWEST = 10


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
    def __init__(self, link: BudgetedLink, key: str) -> None:
        self._link, self._key = link, key
        self._size, self._ends = Reply(0), list[End]()

    def ask_size(self) -> None:
        self._size = self._link.ask("LLEN", self._key, otherwise=0)

    def ask_sample(self) -> None:
        ends = (
            LeftEnd(self._key, NEWEST, NEWEST, leads=False),
            RightEnd(self._key, 1, 1, leads=False),
        )
        self._ends = [self._link.ask_end(end) for end in ends if self._size.value]

    def take(self, now: float) -> tuple[Figure, list[Job]]:
        """Tasks that failed for good are not in the list, so it gives only a floor."""
        found = (dead_job(raw) for end in self._ends for raw in end.entries)
        jobs = {
            job.id: Job(job.id, "dead", job.dead_at, job.attempts or 0, job.task, error=job.error)
            for job in found
            if job
        }
        if not jobs and not any(end.is_unread for end in self._ends):
            return UNKNOWN, []
        count = len(jobs) if self._ends[0].is_exhausted else self._size.value
        since = (job.since for job in jobs.values())
        return aged(count, since, now, "at_least", "at_least"), list(jobs.values())
