"""Follows one RQ queue from read to read, and counts what has passed through it."""

from collections import Counter

from headway.model.figures import histogram
from headway.model.readings import QueueReading
from headway.sources.rq.jobs import Record
from headway.sources.rq.keys import Keys, Sizes
from headway.sources.rq.limited import Limited
from headway.sources.rq.losses import Losses
from headway.sources.rq.states import States
from headway.sources.rq.workers import Worker, Workers
from headway.sources.sampling import Latest, ahead, front_of, listed
from headway.sources.tasks import pending_tasks, task_flows, waiting_since


class RqQueue:
    def __init__(self, name: str, keys: Keys) -> None:
        self.name, self.keys = name, keys
        self.completions: int | None = None
        self.shared_completions = 0
        """Those that the counters of this queue's own workers do not account for."""
        self._started, self._succeeded = Latest(), Latest()
        self._before, self._losses = Sizes(), Losses(keys)
        self._unfinished: int | None = None
        self._owed = 0
        self._head: bytes | None = None
        self._newest_start = self._newest_end = 0.0

    def count_completions(self, workers: list[Worker], comparable: bool) -> None:
        """The registry misses jobs whose results are not kept, and counters miss brief workers."""
        own = sum(worker.succeeded for worker in workers if len(worker.queues) == 1)
        kept = self.keys.sizes.kept_since_last - self._before.kept
        self.completions = max(own, kept) if comparable else None
        self.shared_completions = max(0, kept - own) if comparable else 0

    def read(
        self,
        all_workers: Workers,
        limited: Limited,
        now: float,
        last: float | None,
        paused: bool,
        evicts: bool,
    ) -> QueueReading:
        """`last` is the time of the previous read, if that worked. Redis `evicts` jobs."""
        keys, workers = self.keys, all_workers.by_queue.get(self.name, [])
        states, jobs = States(self.name, keys, all_workers, limited, now), keys.jobs()
        if not keys.sizes.kept and any(worker.keeps_no_results for worker in workers):
            self.completions = None
        started, finished = self._news(jobs) if last else ([], [])
        drops = self._losses.take(self._before, workers, last, now, evicts)
        starts, arrivals = self._starts(workers), self._arrivals(states, len(workers))
        done = [(job.task, _run_s(job)) for job in finished]
        names_all = len(done) == self.completions and all(task for task, _ in done)
        oldest = min(((at, job_id) for at, job_id, _ in states.waiting), default=None)
        front = [entry.member for entry in keys.parts.get("front", ())]
        moved = self._head is not None and self._head not in front and states.in_order
        self._note_times(jobs, now)
        if last and (starts or (moved and workers)):
            self._started.note([last], now)
        if self.completions and not finished:
            self._succeeded.note([now], now)
        self._before, self._head = keys.sizes, front[0] if front else None
        return QueueReading(
            self.name,
            pending=states.pending,
            running=states.running,
            retrying=states.retrying,
            scheduled=states.scheduled,
            dead=states.dead,
            overdue=states.overdue,
            jobs=listed(states.jobs),
            arrivals=arrivals,
            starts=starts,
            completions=self.completions,
            waits=histogram(_spans([(job.enqueued_at, job.started_at) for job in started])),
            runs=histogram(_spans([(job.started_at, job.ended_at) for job in finished])),
            completions_by_worker=self._by_worker(workers, finished),
            tasks=task_flows(done if names_all else ()),
            drops=drops,
            pending_tasks=pending_tasks(task for _, _, task in states.waiting),
            waiting_since=waiting_since((task, min(at, now)) for at, _, task in states.waiting),
            front=front_of(states.pending, oldest),
            started_at=self._started.at,
            succeeded_at=self._succeeded.at,
            workers=tuple(worker.name for worker in workers if worker.alive),
            paused=paused,
            throttled=states.throttled,
            notes=self._losses.notes,
            malformed=sum(job.malformed for job in jobs),
            ahead_s=ahead([t for job in jobs for t in (job.enqueued_at, job.started_at)], now),
        )

    def _news(self, jobs: list[Record]) -> tuple[list[Record], list[Record]]:
        """The sampled jobs that have started, and that have succeeded, since the last read."""
        started = {job.id: job for job in jobs if (job.started_at or 0) > self._newest_start}
        finished = [j for j in self.keys.jobs("finished") if (j.ended_at or 0) > self._newest_end]
        return list(started.values()), finished

    def _note_times(self, jobs: list[Record], now: float) -> None:
        if starts := [job.started_at for job in jobs if job.started_at]:
            self._started.note(starts, now)
            self._newest_start = max(self._newest_start, *starts)
        if ends := [job.ended_at for job in self.keys.jobs("finished") if job.ended_at]:
            self._succeeded.note(ends, now)
            self._newest_end = max(self._newest_end, *ends)

    def _starts(self, workers: list[Worker]) -> int | None:
        if self.completions is None or any(len(worker.queues) > 1 for worker in workers):
            return None
        ended = self.completions + sum(worker.failed for worker in workers)
        return max(0, ended + self.keys.sizes.running - self._before.running)

    def _arrivals(self, states: States, workers: int) -> int | None:
        """What is in the queue now, and what has left it, less what was there before."""
        sizes, retrying = self.keys.sizes, states.retrying
        before, self._unfinished = self._unfinished, None
        if any(each.count and each.count_is != "exact" for each in (retrying, states.limited)):
            return None
        self._unfinished = (
            sizes.listed + sizes.handed + sizes.running + sizes.overdue + (retrying.count or 0)
        )
        self._unfinished += states.limited.count or 0
        if before is None or self.completions is None:
            return None
        left = self.completions + max(0, sizes.dead - self._before.dead)
        count = self._unfinished + left - before - self._owed
        # A job on its way between two keys is missing for one read, and is not new at the next.
        self._owed = min(max(0, -count), workers)
        return max(0, count)

    def _by_worker(self, workers: list[Worker], finished: list[Record]) -> dict[str, int]:
        if not self.completions:
            return {}
        counts = {w.name: w.succeeded for w in workers if len(w.queues) == 1}
        others = Counter(job.worker for job in finished if job.worker and job.worker not in counts)
        for name, count in others.items():
            counts[name] = round(self.shared_completions * count / others.total())
        return {name: count for name, count in counts.items() if count}


def _run_s(job: Record) -> float | None:
    return next(iter(_spans([(job.started_at, job.ended_at)])), None)


def _spans(pairs: list[tuple[float | None, float | None]]) -> list[float]:
    return [end - start for start, end in pairs if start and end and end >= start]
