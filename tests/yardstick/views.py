"""What Headway can see of a world: each kind of source's readings, and the SDK's reports."""

from bisect import bisect_left
from collections import defaultdict, deque
from itertools import islice

from headway.model.figures import EMPTY, figure, histogram
from headway.model.processes import Received
from headway.model.readings import Job, QueueReading, TaskFlow
from headway.model.reports import Failure, Report, RunningJob, Tally
from headway.sources.rabbitmq.layout import Family
from headway.sources.rabbitmq.listing import Counters, Row
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.sources.sampling import aged, listed

QUEUE = "mail"
SAMPLED = 100
"""How many jobs at the front of a line a source reads."""


def _held(world):
    return [
        job for worker in world.workers for line in (worker.limited, worker.held) for job in line
    ]


def _has_failed(attempt):
    return attempt.trouble is not None and not attempt.trouble.swallowed


def _oldest_by_task(jobs, since):
    oldest = {job.task.name: job for job in reversed(jobs)}
    return {name: since(job) for name, job in oldest.items()}


def _runs_by_task(attempts):
    seconds = defaultdict(list)
    for attempt in attempts:
        seconds[attempt.job.task.name].append(attempt.run_s)
    return {name: histogram(each) for name, each in seconds.items()}


class CeleryOnRedis:
    """Sees what waits, is prefetched or is in back-off. A job that passes between two polls, and
    the outcome of any job, leave no trace. Only the SDK stamps messages with a time."""

    kind = "celery"

    def __init__(self, stamped):
        self._stamped = stamped
        self._polls = []
        self._due, self._newest, self._started_at = [], None, None
        self._arrived = 0

    def read(self, world):
        now, held = world.now, _held(world)
        self._polls.append(now)
        front = list(islice(world.waiting, SAMPLED))
        retrying = list(islice(world.retrying, 2 * SAMPLED))
        if any(job.attempts != attempts or job.held_at != at for job, attempts, at in self._due):
            self._started_at = now
        stamps = [job.held_at for job in held]
        if self._started_at is None:
            stamps += [job.published_at for job in retrying]
        if stamps:
            self._started_at = max(self._started_at or 0, *stamps)
        self._due = [(job, job.attempts, job.held_at) for job in (*front[:1], *held)]
        arrivals, starts = self._flow(world)
        quality = "exact" if self._stamped else "at_least"
        jobs = [self._job(job, "pending") for job in front if job.attempts]
        jobs += [self._job(job, "retrying") for job in retrying]
        since = (job.since for job in jobs if job.state == "retrying")
        return QueueReading(
            QUEUE,
            pending=aged(len(world.waiting), map(self._since, front[:1]), now, "exact", quality),
            retrying=aged(len(world.retrying), since, now, "exact", quality),
            scheduled=EMPTY,
            dead=EMPTY,
            keeps_only_quarantined=True,
            overdue=EMPTY,
            held=tuple(self._job(job, "pending") for job in held[:200]),
            jobs=listed(jobs),
            arrivals=arrivals,
            starts=starts,
            waiting_since=_oldest_by_task(front, self._since),
            front=f"{front[0].id}/{front[0].attempts}" if front else None,
            started_at=self._started_at,
        )

    def _flow(self, world):
        """Counted only if the newest message of the last read is still in the list."""
        before, self._arrived = self._arrived, world.arrived
        newest, self._newest = self._newest, world.waiting[-1] if world.waiting else None
        if newest is None or not world.waiting or world.waiting[0].since > newest.since:
            return None, None
        return world.arrived - before, len(world.begun)

    def _since(self, job):
        if self._stamped or job.attempts:
            return max(job.since, 0 if self._stamped else self._polls[0])
        first_poll = self._polls[bisect_left(self._polls, job.since)]
        return min(first_poll, job.held_at or first_poll)

    def _job(self, job, state):
        first_at = job.enqueued_at if self._stamped else job.published_at
        return Job(
            job.id,
            state,
            since=first_at if state == "retrying" else self._since(job),
            at_least=not self._stamped,
            attempts=job.attempts,
            task=job.task.name,
            failed_at=job.published_at if job.attempts else None,
            held_at=job.published_at if state == "retrying" else job.held_at,
        )


class JobsTable:
    """Sees every state, with times, tasks and error texts, and nothing of the workers."""

    kind = "sql"

    def __init__(self):
        self._arrived = self._started_at = self._succeeded_at = None
        self._dead = {}

    def read(self, world):
        now = world.now
        done = [attempt for attempt in world.ended if not _has_failed(attempt)]
        if world.begun:
            self._started_at = world.begun[-1].started_at
        if done:
            self._succeeded_at = done[-1].ended_at
        before, self._arrived = self._arrived, world.arrived
        front = [*_held(world), *islice(world.waiting, SAMPLED)]
        retrying = list(islice(world.retrying, SAMPLED))
        running = list(islice(world.marked, SAMPLED))
        jobs = [self._job(job, "pending", job.since) for job in front if job.attempts]
        jobs += [self._job(job, "running", job.since) for job in running]
        jobs += [self._job(job, "retrying", job.enqueued_at) for job in retrying]
        if world.dead and world.dead[-1] not in self._dead:
            self._dead = {job: self._job(job, "dead", job.since) for job in reversed(world.dead)}
        counts = {}
        if before is not None:
            counts = {
                "arrivals": world.arrived - before,
                "starts": len(world.begun),
                "completions": len(done),
                "waits": histogram(attempt.wait_s for attempt in world.begun),
                "runs": histogram(attempt.run_s for attempt in done),
                "tasks": {n: TaskFlow(sum(h.values()), h) for n, h in _runs_by_task(done).items()},
            }
        since = (job.enqueued_at for job in retrying)
        return QueueReading(
            QUEUE,
            pending=aged(world.backlog, (job.since for job in front), now),
            running=aged(len(world.marked), (job.since for job in running), now),
            retrying=aged(len(world.retrying), since, now, oldest_is="estimate"),
            scheduled=EMPTY,
            dead=figure(world.dead_count, now - world.dead[0].since) if world.dead else EMPTY,
            overdue=EMPTY,
            jobs=(*listed(jobs), *self._dead.values()),
            started_at=self._started_at,
            succeeded_at=self._succeeded_at,
            **counts,
        )

    def _job(self, job, state, since):
        error = None
        if (trouble := job.trouble) and job.failed_at:
            about = (
                f"connect to {trouble.dependency}:443" if trouble.dependency else f"order {job.id}"
            )
            error = f"{trouble.error}: {about}"
        failed_at = None if state == "running" else job.failed_at
        return Job(
            job.id, state, since, job.attempts, job.task.name, error=error, failed_at=failed_at
        )


class LaggingBroker:
    """RabbitMQ's counters, some seconds old, through the real source's arithmetic."""

    kind = "rabbitmq"

    def __init__(self, lag_s):
        self._lag_s = lag_s
        self._queue = RabbitQueue(QUEUE, lag_s)
        self._rows = deque()

    def read(self, world):
        held = len(_held(world))
        running = sum(len(worker.running) for worker in world.workers) * world.late_acks
        row = Row(
            QUEUE,
            messages_ready=len(world.waiting),
            messages_unacknowledged=held + running,
            consumers=len(world.listening),
            message_stats=Counters(
                world.published,
                world.delivered + world.redelivered,
                ack=world.acked,
                redeliver=world.redelivered,
            ),
        )
        rows = self._rows
        rows.append((world.now, row))
        while len(rows) > 1 and world.now - rows[0][0] > self._lag_s:
            rows.popleft()
        is_celery = not world.late_acks
        return self._queue.read(Family(QUEUE), {QUEUE: rows[0][1]}, is_celery, True, world.now)


class Sdk:
    """The reports of a producer, and of the workers that have the SDK: one in `every`."""

    def __init__(self, every):
        self._every = every
        self._sent, self._enqueued, self._seq = {}, 0, 0

    def reports(self, world):
        found = [
            self._report(worker, world.now)
            for worker in (*world.gone, *world.workers)
            if worker.number % self._every == 0 and worker.end != "silent"
        ]
        for worker in world.gone:
            self._sent.pop(worker, None)
        if new := world.published - self._enqueued:
            self._enqueued, self._seq, now = world.published, self._seq + 1, world.now
            producer = Report("web", self._seq, now, now, "celery", queues={QUEUE: Tally(new)})
            found.append(Received(producer, now, now))
        return found

    def _report(self, worker, now):
        seq, since = self._sent.get(worker, (0, worker.began_at))
        at = worker.ended_at if worker.end else now
        self._sent[worker] = seq + 1, at
        running = [
            RunningJob(QUEUE, job.id, job.since, job.attempts, job.task.name, job.task.dependency)
            for job in worker.running
        ]
        holds = [job.id for line in (worker.running, worker.held, worker.limited) for job in line]
        report = Report(
            worker.name,
            seq + 1,
            since,
            at,
            system="celery",
            worker=worker.name,
            serves=[QUEUE],
            slots=worker.slots,
            holds=holds if len(holds) <= 200 else None,
            excused=bool(worker.limited),
            throttled=list({job.task.name for job in worker.limited}),
            end=worker.end,
            queues={QUEUE: _tally(worker)} if worker.begun or worker.ended else {},
            running=running,
        )
        return Received(report, now, now)


def _tally(worker):
    passed = [attempt for attempt in worker.ended if not _has_failed(attempt)]
    tally = Tally(
        started=len(worker.begun),
        first_starts=sum(attempt.number == 1 for attempt in worker.begun),
        succeeded=len(passed),
        succeeded_at=passed[-1].ended_at if passed else None,
        done=sum(attempt.trouble is None for attempt in passed),
        failed=len(worker.ended) - len(passed),
        waits=histogram(attempt.wait_s for attempt in worker.begun),
        runs=histogram(attempt.run_s for attempt in passed),
        task_runs=_runs_by_task(passed),
        recovered=[attempt.job.id for attempt in passed if attempt.number > 1][:100],
    )
    failures = {}
    for attempt in worker.ended:
        job, trouble, failed = attempt.job, attempt.trouble, _has_failed(attempt)
        _count(tally.tasks, job.task.name, failed)
        if job.task.dependency:
            _count(tally.dependencies, job.task.dependency, failed and bool(trouble.dependency))
        if failed:
            tally.dead += attempt.final
            failures[job.id] = Failure(
                job.id,
                trouble.error,
                count=failures[job.id].count + 1 if job.id in failures else 1,
                attempt=attempt.number,
                task=job.task.name,
                dependency=trouble.dependency,
                where=trouble.where,
                final=attempt.final,
                at=attempt.ended_at,
            )
    tally.failures = sorted(failures.values(), key=lambda failure: -failure.attempt)[:50]
    return tally


def _count(outcomes, name, failed):
    passes, failures = outcomes.get(name, (0, 0))
    outcomes[name] = passes + (not failed), failures + failed


class View:
    """A source, and the SDK in some of the workers. `name` is one of VIEWS."""

    def __init__(self, name, draw):
        self.name = name
        self._lag_s = draw.uniform(5, 15)
        self._sdk = {"celery+sdk": Sdk(1), "celery+some": Sdk(2)}.get(name)
        self.prefetch = 0 if name == "table" else draw.choice([1, 4])
        self.late_acks = name == "acks" and draw.random() < 0.5
        self.restart()

    def restart(self):
        """A source remembers nothing of before."""
        if self.name == "table":
            self.source = JobsTable()
        elif self.name == "acks":
            self.source = LaggingBroker(self._lag_s)
        else:
            self.source = CeleryOnRedis(stamped=self._sdk is not None)

    def reports(self, world):
        reports = self._sdk.reports(world) if self._sdk else []
        for worker in world.workers:
            worker.begun, worker.ended = [], []
        world.gone = []
        return reports

    def read(self, world):
        reading = self.source.read(world)
        world.begun, world.ended = [], []
        return reading


VIEWS = ("celery", "celery+sdk", "celery+some", "table", "acks")
