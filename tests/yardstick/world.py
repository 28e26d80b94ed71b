"""One queue and its workers, as discrete events. It knows nothing of Headway.

Events hold bound methods and plain data only, so that a world can be copied in mid-run.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field

MINUTE, HOUR, DAY = 60, 3600, 86400


@dataclass(eq=False)
class Trouble:
    """One way in which attempts fail."""

    share: float
    error: str
    where: str = "tasks.py:10"
    dependency: str | None = None
    attempts: float = 1
    """After so many the job is dead."""
    backoff: float = 10.0
    backoff_factor: float = 1.0
    sticks: bool = True
    """A job that has met it meets it again."""
    run_share: float = 1.0
    """How far into the run it strikes. The job hangs if this is infinite."""
    worker: str | None = None
    kills_worker: bool = False
    swallowed: bool = False
    """The job returns as if all were well, without its result."""


@dataclass(eq=False)
class Task:
    name: str
    rate: float
    """Arrivals a second, where the traffic's level is 1."""
    run_s: float
    spread: float = 0.5
    dependency: str | None = None
    troubles: list = field(default_factory=list)
    starts_per_s: float | None = None
    """A rate limit."""
    next_start_at: float = 0.0


@dataclass(slots=True, eq=False)
class Job:
    id: str
    task: Task
    enqueued_at: float
    since: float
    """When it became eligible, started or failed, whichever was last."""
    published_at: float
    attempts: int = 0
    held_at: float | None = None
    trouble: Trouble | None = None
    failed_at: float | None = None
    handed_back: bool = False
    has_turn: bool = False
    """Its rate limit has given it a time to start."""


@dataclass(slots=True)
class Attempt:
    job: Job
    number: int
    wait_s: float
    started_at: float
    run_s: float
    trouble: Trouble | None
    final: bool = False

    @property
    def ended_at(self):
        return self.started_at + self.run_s


@dataclass(eq=False)
class Worker:
    name: str
    number: int
    slots: int
    began_at: float
    running: dict = field(default_factory=dict)
    held: deque = field(default_factory=deque)
    limited: deque = field(default_factory=deque)
    """The held jobs that wait for a rate limit."""
    begun: list = field(default_factory=list)
    ended: list = field(default_factory=list)
    listens: bool = True
    deaf: bool = False
    frozen: bool = False
    pinned: bool = False
    """No deploy or autoscaler stops it."""
    end: str | None = None
    ended_at: float = 0.0


class World:
    def __init__(self, random, now, tasks, *, slots, prefetch, late_acks):
        """A worker holds up to `prefetch` jobs for each slot, besides those that it runs."""
        self.random, self.now, self.tasks = random, now, tasks
        self.slots, self.prefetch, self.late_acks = slots, prefetch, late_acks
        self.traffic, self.routines = None, []
        self.most_workers, self.frozen, self.hides_held = math.inf, False, False
        self.waiting, self.retrying, self.dead = deque(), {}, deque(maxlen=50)
        self.marked = {}
        """The jobs that a table would show as running, which may have lost their worker."""
        self.workers, self.gone, self.booting = [], [], 0
        self.begun, self.ended = [], []
        self.arrived = self.published = self.delivered = self.redelivered = self.acked = 0
        self.dead_count = 0
        self.failed_jobs = {}
        """For each trouble, how many jobs have met it."""
        self._events, self._order, self._turn, self._started = [], 0, 0, 0
        self._jobs = 0

    # Time.

    def after(self, seconds, action, *args):
        self._order += 1
        heapq.heappush(self._events, (self.now + seconds, self._order, action, args))

    def advance(self, until):
        events = self._events
        while events and events[0][0] <= until:
            self.now, _, action, args = heapq.heappop(events)
            action(*args)
        self.now = until

    # The truth, for grading.

    @property
    def capacity(self):
        """Jobs a second of the first task that the present workers can do."""
        return len(self.workers) * self.slots / self.tasks[0].run_s

    @property
    def backlog(self):
        return len(self.waiting) + sum(len(w.held) + len(w.limited) for w in self.workers)

    @property
    def oldest_wait_s(self):
        lines = [self.waiting, *(line for w in self.workers for line in (w.held, w.limited))]
        return self.now - min((line[0].since for line in lines if line), default=self.now)

    @property
    def visible_wait_s(self):
        """A broker that only counts what workers hold cannot tell its age."""
        if self.hides_held:
            return self.now - self.waiting[0].since if self.waiting else 0.0
        return self.oldest_wait_s

    # Jobs.

    def enqueue(self, task, count=1):
        for _ in range(count):
            self._jobs += 1
            job = Job(str(self._jobs), task, self.now, self.now, self.now)
            self.waiting.append(job)
        self.arrived += count
        self.published += count
        self.dispatch()
        return job

    def dispatch(self):
        """Hand waiting jobs to the workers in turn, as long as one has room."""
        workers, passed = self.workers, 0
        while self.waiting and passed < len(workers):
            self._turn = (self._turn + 1) % len(workers)
            worker, passed = workers[self._turn], passed + 1
            if worker.listens and not worker.deaf and self._has_room(worker):
                job = self.waiting.popleft()
                job.held_at, passed = self.now, 0
                self.delivered += not job.handed_back
                self.redelivered += job.handed_back
                worker.held.append(job)
                self._work(worker)

    def _has_room(self, worker):
        if self.prefetch:
            return len(worker.held) + len(worker.limited) < self.prefetch * worker.slots
        return not worker.frozen and len(worker.held) + len(worker.running) < worker.slots

    def _work(self, worker):
        while worker.held and not worker.frozen and len(worker.running) < worker.slots:
            job = worker.held.popleft()
            task = job.task
            if task.starts_per_s and not job.has_turn:
                task.next_start_at = max(self.now, task.next_start_at) + 1 / task.starts_per_s
                job.has_turn = True
                worker.limited.append(job)
                self.after(task.next_start_at - self.now, self._release, worker, job)
            else:
                self._start(worker, job)

    def _release(self, worker, job):
        if job in worker.limited:
            worker.limited.remove(job)
            worker.held.appendleft(job)
            self._work(worker)
            self.dispatch()

    def _start(self, worker, job):
        task, draw = job.task, self.random
        trouble = self._trouble_of(job, worker) if task.troubles else None
        run_s = task.run_s * min(draw.lognormvariate(-(task.spread**2) / 2, task.spread), 30)
        run_s *= trouble.run_share if trouble else 1
        job.attempts += 1
        attempt = Attempt(job, job.attempts, self.now - job.since, self.now, run_s, trouble)
        job.since, job.held_at, job.has_turn = self.now, None, False
        worker.running[job] = self.marked[job] = attempt
        worker.begun.append(attempt)
        self.begun.append(attempt)
        self.acked += not self.late_acks
        if run_s < math.inf:
            self.after(run_s, self._end, worker, attempt)

    def _trouble_of(self, job, worker):
        for trouble in job.task.troubles:
            if trouble.worker not in (None, worker.name):
                continue
            if trouble.sticks and job.trouble is trouble:
                return trouble
            may_strike = not (trouble.sticks and job.attempts) or trouble.share == 1
            if may_strike and self.random.random() < trouble.share:
                return trouble
        return None

    def _end(self, worker, attempt):
        job, trouble = attempt.job, attempt.trouble
        if worker.end:
            return
        if trouble and trouble is not job.trouble:
            self.failed_jobs[trouble] = self.failed_jobs.get(trouble, 0) + 1
            job.trouble = trouble
        if trouble and trouble.kills_worker:
            self.kill(worker, "died", requeue_s=trouble.backoff)
            self.start_worker(trouble.backoff)
            return
        del worker.running[job], self.marked[job]
        self.acked += self.late_acks
        if trouble and not trouble.swallowed:
            self._fail(attempt)
        worker.ended.append(attempt)
        self.ended.append(attempt)
        self._work(worker)
        if not (worker.listens or worker.running):
            self._remove(worker, "goodbye")
        self.dispatch()

    def _fail(self, attempt):
        job, trouble = attempt.job, attempt.trouble
        job.since = job.failed_at = job.published_at = self.now
        attempt.final = job.attempts >= trouble.attempts
        if attempt.final:
            self.dead.append(job)
            self.dead_count += 1
        else:
            self.retrying[job] = None
            backoff = trouble.backoff * trouble.backoff_factor ** min(job.attempts - 1, 8)
            self.after(backoff, self._requeue, job)

    def _requeue(self, job):
        self.retrying.pop(job, None)
        self.marked.pop(job, None)
        job.since, job.handed_back = self.now, False
        self.waiting.append(job)
        self.published += 1
        self.dispatch()

    # Workers.

    @property
    def listening(self):
        return [worker for worker in self.workers if worker.listens]

    def start_worker(self, boot_s=0.0):
        self.booting += 1
        self.after(boot_s, self._boot)

    def _boot(self):
        self.booting -= 1
        if len(self.listening) < self.most_workers:
            self._started += 1
            name = f"worker-{self._started}"
            self.workers.append(Worker(name, self._started, self.slots, self.now))
            self.workers[-1].frozen = self.frozen
            self.dispatch()

    def stop_worker(self, worker):
        """A warm shutdown: it hands back what it holds, and finishes what it runs."""
        if worker.listens and not worker.end:
            worker.listens = False
            self._hand_back(worker)
            if not worker.running:
                self._remove(worker, "goodbye")

    def kill(self, worker, end, requeue_s=None):
        """`end` is "died" if its host can tell of it, or else "silent"."""
        worker.listens = False
        self._remove(worker, end)
        self._hand_back(worker)
        for job in worker.running if requeue_s else ():
            self.after(requeue_s, self._requeue, job)

    def kill_holder(self, job):
        """Kill the worker that runs a job, with its host, and start another."""
        for worker in [each for each in self.workers if job in each.running]:
            self.kill(worker, "silent")
            self.start_worker(5)

    def deafen(self, worker):
        worker.deaf = True
        self._hand_back(worker)

    def _hand_back(self, worker):
        jobs = sorted([*worker.held, *worker.limited], key=lambda job: -job.since)
        worker.held.clear()
        worker.limited.clear()
        for job in jobs:
            job.held_at, job.has_turn, job.handed_back = None, False, True
        self.waiting.extendleft(jobs)
        self.dispatch()

    def _remove(self, worker, end):
        worker.end, worker.ended_at = end, self.now
        self.workers.remove(worker)
        self.gone.append(worker)
