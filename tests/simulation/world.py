"""A queue and its workers as discrete events, seen as a source and the SDK would see them."""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field

from headway.model.figures import EMPTY, figure, histogram
from headway.model.processes import Received
from headway.model.readings import MAX_LISTED, Job, QueueReading
from headway.model.reports import Failure, Report, RunningJob, Tally

START = 1_800_000_000.0
QUEUE = "mail"


@dataclass(slots=True, eq=False)
class Work:
    id: str
    since: float
    kind: str = "plain"
    attempts: int = 0
    first_at: float | None = None
    error: str | None = None
    failed_at: float | None = None
    dependency: str | None = None

    def listed(self, state, since):
        return Job(self.id, state, since, self.attempts, error=self.error, failed_at=self.failed_at)


@dataclass(slots=True)
class Ending:
    """How one attempt goes. It hangs if `seconds` is infinite."""

    seconds: float
    error: str | None = None
    dependency: str | None = None
    done: bool = True
    final: bool = False
    kills: bool = False


@dataclass(eq=False)
class Worker:
    name: str
    process: str
    slots: int
    reported_at: float
    running: set = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)
    waits: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    seq: int = 0
    takes_jobs: bool = True
    leaving: bool = False


class World:
    def __init__(self, random, *, rate, run_s, spread, workers, slots, backoff):
        self.random = random
        self.now = START
        self.rate, self.run_s, self.spread = rate, run_s, spread
        self.slots, self.backoff = slots, backoff
        self.ending = self.success
        self.pending, self.retrying, self.marked, self.dead = deque(), set(), set(), []
        self.workers, self.last_words, self.unacked = [], [], []
        self.failed_jobs = {}
        """When each job first failed."""
        self.started_at = self.succeeded_at = None
        self._events, self._order, self._ids = [], itertools.count(), itertools.count(1)
        self._counts, self._waits, self._runs = [0, 0, 0], [], []
        self._era = 0
        for number in range(workers):
            self.start_worker(f"worker-{number}")
        self.set_rate(rate)

    # What a scenario can do.

    def at(self, when, action, *args):
        heapq.heappush(self._events, (when, next(self._order), action, args))

    def advance(self, until):
        while self._events and self._events[0][0] <= until:
            self.now, _, action, args = heapq.heappop(self._events)
            action(*args)
        self.now = until

    def set_rate(self, rate):
        self.rate, self._era = rate, self._era + 1
        if rate:
            self.at(self.now + self.random.expovariate(rate), self._arrive, self._era)

    def enqueue(self, kind="plain"):
        work = Work(str(next(self._ids)), self.now, kind)
        self._counts[0] += 1
        self._make_pending(work)
        return work

    def run_time(self):
        """Log-normal with the mean `run_s`, cut off at 30 times that."""
        draw = self.random.lognormvariate(-(self.spread**2) / 2, self.spread)
        return self.run_s * min(draw, 30)

    def success(self, work, worker):
        return Ending(self.run_time(), dependency="mail-api")

    def start_worker(self, name):
        self.workers.append(Worker(name, f"p{next(self._order)}", self.slots, self.now))
        self._dispatch()

    def stop_worker(self, worker):
        """A warm shutdown: it finishes what it runs."""
        worker.takes_jobs, worker.leaving = False, True
        if not worker.running:
            self.remove_worker(worker, "goodbye")

    def remove_worker(self, worker, end=None):
        self.workers.remove(worker)
        if end:
            self.last_words.append(self._report(worker, end))

    # The queue's own mechanics.

    def _arrive(self, era):
        if era == self._era:
            self.enqueue()
            self.at(self.now + self.random.expovariate(self.rate), self._arrive, era)

    def _make_pending(self, work):
        self.retrying.discard(work)
        self.marked.discard(work)
        if work in self.unacked:
            self.unacked.remove(work)
        work.since = self.now
        self.pending.append(work)
        self._dispatch()

    def _dispatch(self):
        while self.pending:
            free = [w for w in self.workers if w.takes_jobs and len(w.running) < w.slots]
            if not free:
                return
            self._start(self.pending.popleft(), self.random.choice(free))

    def _start(self, work, worker):
        worker.waits.append(self.now - work.since)
        self._waits.append(self.now - work.since)
        self._counts[1] += 1
        worker.tally.started += 1
        worker.tally.first_starts += work.attempts == 0
        work.attempts += 1
        work.first_at = work.first_at or self.now
        work.since = self.started_at = self.now
        worker.running.add(work)
        self.marked.add(work)
        ending = self.ending(work, worker)
        work.dependency = ending.dependency
        if ending.seconds < math.inf:
            self.at(self.now + ending.seconds, self._end, work, worker, ending)

    def _end(self, work, worker, ending):
        if worker not in self.workers:
            return
        if ending.kills:
            self.remove_worker(worker, "died")
            self.at(self.now + self.backoff, self.start_worker, worker.name)
            for victim in sorted(worker.running, key=lambda work: int(work.id)):
                self.unacked.append(victim)
                self.at(self.now + self.backoff, self._make_pending, victim)
            return
        worker.running.discard(work)
        self.marked.discard(work)
        if ending.dependency:
            passed, failed = worker.tally.dependencies.get(ending.dependency, (0, 0))
            failing = ending.error is not None
            worker.tally.dependencies[ending.dependency] = (
                passed + (not failing),
                failed + failing,
            )
        if ending.error:
            self._fail(work, worker, ending)
        else:
            self._succeed(work, worker, ending)
        if worker.leaving and not worker.running:
            self.remove_worker(worker, "goodbye")
        self._dispatch()

    def _succeed(self, work, worker, ending):
        tally = worker.tally
        self.succeeded_at = tally.succeeded_at = self.now
        self._counts[2] += 1
        self._runs.append(ending.seconds)
        worker.runs.append(ending.seconds)
        tally.succeeded += 1
        tally.done += ending.done
        if work.attempts > 1 and len(tally.recovered) < 50:
            tally.recovered.append(work.id)
        if not ending.done:
            self.failed_jobs.setdefault(work.id, self.now)

    def _fail(self, work, worker, ending):
        tally = worker.tally
        work.error, work.failed_at = ending.error, self.now
        self.failed_jobs.setdefault(work.id, self.now)
        tally.failed += 1
        tally.dead += ending.final
        earlier = next((failure for failure in tally.failures if failure.id == work.id), None)
        if earlier:
            earlier.count, earlier.attempt, earlier.at = earlier.count + 1, work.attempts, self.now
        elif len(tally.failures) < 30:
            tally.failures.append(
                Failure(
                    work.id,
                    ending.error,
                    attempt=work.attempts,
                    dependency=ending.dependency,
                    final=ending.final,
                    at=self.now,
                )
            )
        if ending.final:
            self.dead.append(work)
        else:
            self.retrying.add(work)
            self.at(self.now + self.backoff, self._make_pending, work)

    # What the monitor is told.

    def reports(self):
        reports = [*self.last_words, *(self._report(worker) for worker in self.workers)]
        self.last_words = []
        return reports

    def _report(self, worker, end=None):
        tally, worker.tally = worker.tally, Tally()
        tally.waits, tally.runs = histogram(worker.waits), histogram(worker.runs)
        worker.waits, worker.runs, worker.seq = [], [], worker.seq + 1
        running = [
            RunningJob(QUEUE, work.id, work.since, work.attempts, dependency=work.dependency)
            for work in sorted(worker.running, key=lambda work: int(work.id))
        ]
        report = Report(
            worker.process,
            worker.seq,
            worker.reported_at,
            self.now,
            worker=worker.name,
            serves=[QUEUE],
            slots=worker.slots,
            end=end,
            queues={QUEUE: tally},
            running=running,
        )
        worker.reported_at = self.now
        return Received(report, self.now, self.now)

    def reading(self, is_table):
        """A table knows every state. A plain broker knows only what waits."""
        (arrivals, starts, completions), waits, runs = self._counts, self._waits, self._runs
        self._counts, self._waits, self._runs = [0, 0, 0], [], []
        retrying = heapq.nsmallest(MAX_LISTED, self.retrying, key=lambda work: int(work.id))
        jobs = [work.listed("retrying", work.first_at) for work in retrying]
        known = {
            "pending": self._figure(len(self.pending), self.pending and self.pending[0].since),
            "retrying": self._figure(len(self.retrying), retrying and retrying[0].first_at),
            "scheduled": EMPTY,
            "started_at": self.started_at,
        }
        if not is_table:
            held = tuple(work.listed("pending", work.since) for work in self.unacked)
            return QueueReading(QUEUE, jobs=tuple(jobs), held=held, **known)
        running = heapq.nsmallest(MAX_LISTED, self.marked, key=lambda w: (w.since, int(w.id)))
        jobs += [work.listed("running", work.since) for work in running]
        jobs += [work.listed("dead", work.failed_at) for work in self.dead[-MAX_LISTED:]]
        return QueueReading(
            QUEUE,
            running=self._figure(len(self.marked), running and running[0].since),
            dead=self._figure(len(self.dead), self.dead and self.dead[0].failed_at),
            jobs=tuple(jobs),
            arrivals=arrivals,
            starts=starts,
            completions=completions,
            waits=histogram(waits),
            runs=histogram(runs),
            succeeded_at=self.succeeded_at,
            **known,
        )

    def _figure(self, count, since):
        return figure(count, self.now - since) if count else EMPTY
