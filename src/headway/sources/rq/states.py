"""The figures and jobs of each state, from one RQ queue's sample."""

from itertools import pairwise
from typing import Literal

from headway.model.figures import EMPTY, Figure, Quality, combine, figure
from headway.model.readings import Job
from headway.sources.rq.jobs import Record
from headway.sources.rq.keys import Keys
from headway.sources.rq.limited import Limited
from headway.sources.rq.workers import Workers
from headway.sources.sampling import CLOCK_SLACK_S, aged, estimate

PROMPT_S = 15.0
"""A job that waits longer in the list is held up by something other than a rate limit."""


class States:
    def __init__(
        self, name: str, keys: Keys, workers: Workers, limited: Limited, now: float
    ) -> None:
        self._keys, self._now = keys, now
        self.jobs: list[Job] = []
        self.in_order = True
        """Whether the list is first in, first out: jobs can be put at its front."""
        self.waiting: list[tuple[float, str, str | None]] = []
        """Since when each pending job that was read has waited, its id and its task."""
        self.overdue = self._overdue()
        self.pending = self._listed()
        if self.overdue.count:
            self.pending = combine(self.pending, self.overdue)
        self.limited = self._limited(name, limited)
        self.throttled = bool(self.limited.count) and (self.pending.oldest_s or 0) < PROMPT_S
        if self.limited.count:
            self.pending = combine(self.pending, self.limited)
        self.running = self._running(workers)
        self.retrying, self.scheduled = self._future()
        if keys.sizes.deferred:
            self.scheduled = combine(self.scheduled, figure(keys.sizes.deferred, None))
        self.dead = self._dead()

    def _listed(self) -> Figure:
        keys = self._keys
        if not (size := keys.sizes.listed + keys.sizes.handed):
            return EMPTY
        entries = [e for part in ("front", "back", "handed") for e in keys.parts.get(part, ())]
        # The rest have expired, or were started during this read.
        waiting = [
            e.job for e in entries if e.job and (e.job.status == b"queued" or e.job.malformed)
        ]
        self.jobs += [_job(job, "pending", job.enqueued_at) for job in waiting if job.failures]
        self.waiting += [(job.enqueued_at, job.id, job.task) for job in waiting if job.enqueued_at]
        front = keys.jobs("front")
        times = [job.enqueued_at for job in keys.jobs("front", "back") if job.enqueued_at]
        self.in_order = all(a <= b + CLOCK_SLACK_S for a, b in pairwise(times))
        whole = len(entries) >= size or not entries
        count = len(waiting) + (0 if whole else size - len(entries))
        since = [job.enqueued_at for job in waiting]
        if not whole:
            # On a busy queue the front has been started by now, yet was waiting a moment ago.
            since += [job.enqueued_at for job in front]
        oldest_is = _exact_if(whole or (self.in_order and bool(front)))
        return aged(count, since, self._now, oldest_is=oldest_is)

    def _overdue(self) -> Figure:
        if not (entries := self._keys.parts.get("overdue")):
            return EMPTY
        since = []
        for entry in entries:
            if job := entry.job:
                since.append(max(entry.score, job.created_at or 0, job.ended_at or 0))
                self.waiting.append((since[-1], job.id, job.task))
                if job.failures:
                    self.jobs.append(_job(job, "pending", since[-1]))
        expired = len(entries) - len(since)
        return aged(max(0, self._keys.sizes.overdue - expired), since, self._now)

    def _limited(self, name: str, limited: Limited) -> Figure:
        held, unread = limited.by_queue.get(name, []), limited.unread[name]
        self.waiting += held
        count_is: Quality = "estimate" if limited.is_shared else _exact_if(limited.is_whole)
        since = (job.since for job in held)
        return aged(len(held) + unread, since, self._now, count_is, _exact_if(limited.is_whole))

    def _running(self, workers: Workers) -> Figure:
        if not (entries := self._keys.parts.get("running")):
            return EMPTY
        now, jobs = self._now, []
        for entry in entries:
            lease, job = entry.score, entry.job
            if job and job.status == b"started":
                since = min(job.started_at, now) if job.started_at else None
                left = bool(job.worker and workers.has_left(job.worker, job.started_at or now, now))
                gone = left or 0 < lease < now
                attempts = job.failures + 1
                jobs.append(
                    Job(job.id, "running", since, attempts, job.task, job.worker, orphaned=gone)
                )
        self.jobs += jobs
        unread = max(0, self._keys.sizes.running - len(entries))
        since_each = (job.since for job in jobs)
        return aged(len(jobs) + unread, since_each, now, oldest_is=_exact_if(not unread))

    def _future(self) -> tuple[Figure, Figure]:
        if not (jobs := self._keys.jobs("future")):
            return EMPTY, EMPTY
        sizes, now = self._keys.sizes, self._now
        unread = max(0, sizes.scheduled - sizes.overdue - len(self._keys.parts["future"]))
        more = estimate(unread, [job.failures > 0 for job in jobs])
        count_is: Quality = "estimate" if unread else "exact"
        retries = [_job(job, "retrying", job.first_started_at) for job in jobs if job.failures]
        fresh = [job.created_at for job in jobs if not job.failures]
        self.jobs += retries
        # RQ overwrites the start time, so the first attempt may have been before any that we saw.
        return (
            aged(len(retries) + more[True], (j.since for j in retries), now, count_is, "at_least"),
            aged(len(fresh) + more[False], fresh, now, count_is, _exact_if(not unread)),
        )

    def _dead(self) -> Figure:
        keys = self._keys
        if not keys.sizes.dead:
            return EMPTY
        self.jobs += [_job(job, "dead", job.ended_at) for job in keys.jobs("dead")]
        entries = keys.parts.get("dead", [])
        count = keys.sizes.dead - sum(entry.job is None for entry in entries)
        since = (job.ended_at for job in keys.jobs("dead", "first_dead"))
        # Scores are times of expiry, so the lowest is the oldest only if all jobs are kept alike.
        oldest_is = _exact_if("first_dead" not in keys.parts)
        return aged(max(0, count), since, self._now, oldest_is=oldest_is)


def _job(job: Record, state: Literal["pending", "retrying", "dead"], since: float | None) -> Job:
    attempts = job.failures + (state == "dead")
    return Job(job.id, state, since, attempts, job.task, job.worker, job.error, job.ended_at)


def _exact_if(sure: bool) -> Quality:
    return "exact" if sure else "at_least"
