"""Follows one queue's list from read to read, and takes its share of what all queues share."""

from headway.model.durations import DAY_S
from headway.model.figures import EMPTY, Figure, Quality, combine
from headway.model.losses import Drop
from headway.model.readings import Job, QueueReading
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import GrowingEnd, RightEnd
from headway.sources.redis.link import Steps
from headway.sources.sampling import Latest, aged, ahead, front_of, listed
from headway.sources.sidekiq.jobs import Record, parse
from headway.sources.sidekiq.processes import Processes
from headway.sources.sidekiq.shared import Shared
from headway.sources.tasks import pending_tasks, waiting_since

SINGLY = 3
POLLER_S = 30.0
"""Due jobs are promoted about every 5 s, at random, and not in a process's first 15 s."""
BLIND_SPOT = (
    "Redis does not show a job that fails with `retry: false` or `dead: false`, one that is "
    "discarded or deleted by itself, or one that runs twice."
)

COUNTED_TOGETHER = (
    "Sidekiq counts the successes of all queues together, so Headway cannot tell whether any job "
    "of this one succeeds. To hear sooner of jobs that keep failing, set its `retry` limit."
)


class SidekiqQueue:
    def __init__(self, link: BudgetedLink, prefix: str, name: str) -> None:
        self._link, self._key, self.name = link, f"{prefix}queue:{name}", name
        self.length = 0
        self.front: list[Record | None] = []
        """The next jobs out, in that order. None is one that cannot be understood."""
        self._next: list[Record | None] = []
        """The first of `front`, when the budget last had room for it."""
        self._newest: bytes | None = None
        self._started, self._succeeded = Latest(), Latest()
        self._read_at: float | None = None
        self._was_registered = False

    def fetch(self, size: int) -> Steps:
        front = self._link.ask_end(RightEnd(self._key, size, SINGLY))
        back = self._link.ask_end(GrowingEnd(self._key, size, SINGLY, self._newest))
        yield
        self._was, self._was_next = self.length, self._next
        self.front = [parse(raw) for raw in front.entries]
        self.length = max(back.length, len(self.front)) if self.front or front.is_unread else 0
        self._next = self._next if front.is_unread else self.front[:1]
        self._newest_first = [parse(raw) for raw in back.entries]
        self._newest, self._pushed = back.newest, back.pushed

    def read(
        self,
        shared: Shared,
        processes: Processes,
        now: float,
        last: float | None,
        paused: bool,
        deleted: bool,
    ) -> QueueReading:
        """`deleted` says that its name is not in Sidekiq's set of queues."""
        name, sampled = self.name, self.front + self._newest_first[: self.length - len(self.front)]
        waiting = [job for job in sampled if job]
        last, self._read_at = last if last == self._read_at else None, now
        running = processes.running.get(name, [])
        overdue, due = self._overdue(shared, now)
        retrying = [job.as_job("retrying", job.failed_at) for job, _ in shared.retrying.of(name)]
        dead = [job.as_job("dead", at) for job, at in shared.dead.of(name)]
        again = [job.as_job("pending", job.enqueued_at) for job in waiting if job.failures]
        created = [job.created_at for job, _ in shared.scheduled.of(name)]
        arrivals, starts = self._flow() if last else (None, None)
        completions = shared.succeeded if last and shared.has_one_queue else None
        if completions == 0 and processes.by_queue and not shared.is_current:
            completions = None
        self._started.note([job.since for job in running], now)
        if last:
            failed = [*due, *retrying, *dead, *again]
            self._note_progress(shared, completions, starts, failed, last, now)
        workers = processes.by_queue.get(name, [])
        # A job that ran at the last heartbeat may have ended since, and others begun.
        lagging: Quality = "estimate" if running or workers or processes.has_unread else "exact"
        oldest_is: Quality = "exact" if self.front else "at_least"
        stamps = [job.enqueued_at for job in waiting]
        pending = combine(aged(self.length, stamps, now, oldest_is=oldest_is), overdue)
        since = [(job, job.enqueued_at) for job in waiting if job.enqueued_at]
        since += [entry for each in shared.due for entry in each.of(name)]
        # The next job out is the oldest of the list, also while the budget leaves it unread.
        heads = [(job.enqueued_at, job.jid) for job in self._next if job and job.enqueued_at]
        # Sidekiq takes a name out of its set only as it clears the queue.
        cleared = self._was - self.length if last and deleted and self._was_registered else 0
        self._was_registered = not deleted
        return QueueReading(
            name,
            pending=pending,
            drops=(Drop("deleted", cleared, detail="the queue was cleared"),)
            if cleared > 0
            else (),
            notes=(COUNTED_TOGETHER,) * bool(retrying and not shared.has_one_queue) + (BLIND_SPOT,),
            pending_tasks=pending_tasks(job.task for job, _ in since),
            waiting_since=waiting_since((job.task, min(at, now)) for job, at in since),
            front=front_of(pending, min(heads + [(at, j.jid) for j, at in since], default=None)),
            running=aged(len(running), (job.since for job in running), now, lagging, lagging),
            retrying=shared.retrying.figure(name, [job.since for job in retrying], now),
            scheduled=shared.scheduled.figure(name, created, now),
            dead=shared.dead.figure(name, [job.since for job in dead], now),
            overdue=overdue,
            overdue_grace_s=POLLER_S,
            jobs=listed([*running, *retrying, *due, *again, *dead]),
            arrivals=arrivals,
            starts=starts,
            completions=completions,
            started_at=self._started.at,
            succeeded_at=self._succeeded.at,
            workers=tuple(workers),
            paused=paused,
            malformed=len(sampled) - len(waiting),
            ahead_s=ahead([*stamps, *(job.since for job in running)], now),
        )

    def _overdue(self, shared: Shared, now: float) -> tuple[Figure, list[Job]]:
        parts, jobs = [EMPTY], []
        for due in shared.due:
            if entries := due.of(self.name):
                parts.append(due.figure(self.name, [at for _, at in entries], now))
                jobs += [job.as_job("pending", at) for job, at in entries if job.failures]
        return combine(*parts), jobs

    def _flow(self) -> tuple[int | None, int | None]:
        """Arrivals and starts, which the list shows only while a backlog lasts."""
        if self._pushed is None:
            return None, None
        newest = self._newest_first[: self._pushed]
        fresh = sum(not (job and job.failures) for job in newest) / max(1, len(newest))
        return round(self._pushed * fresh), max(0, self._was + self._pushed - self.length)

    def _note_progress(
        self,
        shared: Shared,
        completions: int | None,
        starts: int | None,
        failed: list[Job],
        last: float,
        now: float,
    ) -> None:
        moved = bool(self._was_next) and self._was_next != self._next
        if starts or moved or (completions and not self._was):
            self._started.note([now], now)
        if completions is not None:
            self._succeeded.note([now] if completions else [], now)
            return
        # Successes are counted for all queues together. While they outnumber failures, a queue
        # that is at work is taken to have its part, or its few failures would look like an outage.
        failures = [job.failed_at or 0 for job in failed]
        if starts is None:
            at_work = moved or (not self._was and max(failures, default=0) > now - DAY_S)
            passes = at_work and (shared.succeeded or 0) > shared.failed
        else:
            passes = bool(shared.succeeded) and starts > 2 * sum(at > last for at in failures)
        self._succeeded.note([now] if passes else [], now)
