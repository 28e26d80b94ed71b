"""Turns each poll of one queue into a sample, and keeps the queue's window."""

import math
from collections import Counter

from msgspec import structs

from headway.model.canary import Canary
from headway.model.figures import EMPTY, Figure, bucket_seconds, figure
from headway.model.limits import Limits
from headway.model.readings import Job, QueueReading
from headway.model.samples import Facts, Flow, Sample
from headway.window import states
from headway.window.flow import FlowCounter, backlog_of
from headway.window.orphans import follow_orphans
from headway.window.outcomes import Outcomes, from_reports, from_source
from headway.window.roster import Crew
from headway.window.series import slide
from headway.window.streaks import follow_streaks
from headway.window.suspects import follow_suspects, patience_for
from headway.window.workers import FRESH_S, Workers

MAX_DEAD = 5
MAX_DEPENDENCIES = 32
USUAL_OF = 500
"""About how many of the latest jobs make up the usual run time."""


class Tracker:
    def __init__(self, limits: Limits, stored: list[Sample] | None = None) -> None:
        self.limits = limits
        self.window: list[Sample] = []
        for sample in stored or ():
            slide(self.window, sample, limits)
        self._unbroken = False
        self._listed: dict[str, Job] | None = None
        self._flow = FlowCounter()

    def interrupt(self) -> None:
        """The source could not be read, so the next sample begins a new series."""
        self._unbroken = False

    def observe(self, reading: QueueReading, crew: Crew, now: float) -> Sample:
        previous = self.window[-1] if self.window else None
        if previous and not 0 < now - previous.at < 10 * self.limits.poll + 10:
            self._unbroken = False
        poll = _Poll(reading, crew, self.limits, previous, self._unbroken, self._listed, now)
        sample = poll.sample(self._flow)
        self._unbroken, self._listed = True, poll.listed
        slide(self.window, sample, self.limits)
        return sample


class _Poll:
    """The working of one sample."""

    def __init__(
        self,
        reading: QueueReading,
        crew: Crew,
        limits: Limits,
        previous: Sample | None,
        unbroken: bool,
        listed: dict[str, Job] | None,
        now: float,
    ) -> None:
        self.reading, self.crew, self.limits, self.now = reading, crew, limits, now
        self.previous = previous
        self.last = previous if unbroken else None
        """The previous sample, if no poll was missed since."""
        self.old = previous.facts if previous else Facts()
        self.watched_since = self.old.watched_since if self.last else now
        self.listed = {job.id: job for job in (*reading.held, *reading.jobs)}
        self.workers = Workers(reading.name, crew, limits, now)
        self.instrumented = self._is_instrumented()
        self.seen = from_source(reading, listed, previous.at if previous else None, now)
        self.outcomes = self._outcomes()

    def sample(self, counter: FlowCounter) -> Sample:
        reading, workers, now = self.reading, self.workers, self.now
        last_poll = self.previous.at if self.previous else now - self.limits.horizon
        orphans, killers = follow_orphans(
            self.old.orphans, reading, workers, self.outcomes, self.limits, last_poll, now
        )
        orphaned = {orphan.job.id for orphan in orphans}
        # With late acks, the broker cannot tell a running job from a prefetched one.
        begun = {job.id for job in workers.running}
        held = [job for job in reading.held if job.id not in begun]
        pending = states.pending_with(reading, held, now)
        running = states.running_jobs(reading, workers, orphaned)
        dead, deaths = self._dead()
        flow = self._flow(counter, pending, deaths)
        streaks = follow_streaks(self.old, self.outcomes, now)
        present = {job.id: job for job in workers.running} | self.listed
        patience = patience_for(reading, self.limits)
        suspects = follow_suspects(
            self.old, streaks, self.outcomes, killers, present, patience, now
        )
        consumers = self._consumers(pending)
        usual_run_s, usual_of = self._usual_run(flow, pending)
        waiting = (pending.oldest_s or 0) >= min(self.limits.wait.warn / 2, FRESH_S)
        facts = Facts(
            watched_since=self.watched_since,
            gap_s=self.old.gap_s if self.last else now - last_poll if self.previous else 0.0,
            instrumented=self.instrumented,
            started_at=self._started_at(pending),
            succeeded_at=_latest(now, self.old.succeeded_at, self.outcomes.succeeded_at),
            usual_run_s=usual_run_s,
            usual_of=usual_of,
            outage_at=now if any(s.is_wide and s.jobs > 4 for s in streaks) else self.old.outage_at,
            dependency_passed_at=self._dependency_passes(),
            running=tuple(job for job in running if now - (job.since or 0) >= self._notable_s),
            calls=dict(Counter(job.dependency for job in workers.running if job.dependency)),
            streaks=streaks,
            suspects=suspects,
            orphans=orphans,
            dead=dead,
            stuck=tuple(workers.stuck()) if waiting or running else (),
            vanished=self._vanished(consumers),
            busy_with=workers.busy_with() if waiting else None,
        )
        return Sample(
            at=now,
            span=round(now - self.last.at, 3) if self.last else 0.0,
            pending=pending,
            running=self._running_figure(running),
            retrying=reading.retrying,
            scheduled=reading.scheduled,
            dead=self._dead_figure(dead),
            overdue_s=reading.overdue.oldest_s if reading.overdue.count else None,
            ready_s=states.ready_age(reading, [j for j in held if j.id not in orphaned], now),
            backlog=backlog_of(pending, flow, self.last),
            flow=flow,
            consumers=consumers,
            slots=workers.slots,
            max_attempts=self._max_attempts([*present.values(), *(s.job for s in suspects)]),
            paused=reading.paused,
            canary=_carried(reading.canary, self.previous.canary if self.previous else None),
            malformed=reading.malformed,
            ahead_s=reading.ahead_s,
            facts=facts,
        )

    @property
    def _notable_s(self) -> float:
        """A job that has run for less matters to no verdict, and is not worth storing."""
        return min(self.limits.wait.warn, self.limits.run.warn) / 4

    def _is_instrumented(self) -> bool:
        """Whether the SDK speaks for this queue, if only to say that no worker is left."""
        if self.workers.present or any(each.tally.started for each in self.crew.counted):
            return True
        heard_at = max((each.process.heard_at for each in self.workers.departed), default=None)
        if heard_at is None:
            if not self.old.instrumented:
                served = self.reading.started_at or self.old.started_at
                return self.crew.fleet_reports and not served
            heard_at = self.previous.at if self.previous else self.now
            return (self.reading.started_at or 0) <= heard_at
        # Work that starts after they have all gone shows a worker that does not report.
        return (self.reading.started_at or 0) <= heard_at + self.limits.silence + self.limits.poll

    def _outcomes(self) -> Outcomes:
        explicit = self.limits.completion == "explicit"
        if not self.instrumented:
            return self.seen
        outcomes = from_reports(self.crew.counted, explicit)
        if not explicit:
            outcomes.succeeded_at = _latest(self.now, outcomes.succeeded_at, self.seen.succeeded_at)
        # Attempts that failed before the watch, or in a process that died, are in no report.
        followed = {suspect.job.id for suspect in self.old.suspects}
        followed.update(failed.job.id for failed in outcomes.failed)
        outcomes.failed += [
            failed
            for failed in self.seen.failed
            if failed.job.id not in followed
            and (self.previous is None or failed.job.attempts > self.limits.max_attempts)
            and failed.at < self.now - FRESH_S
        ]
        return outcomes

    def _flow(self, counter: FlowCounter, pending: Figure, deaths: int) -> Flow:
        if self.last is None:
            return Flow(deaths=deaths, dependency_errors=dict(self.outcomes.dependency_errors))
        tallies, outcomes = None, self.outcomes
        if self.instrumented:
            # Reports held back during a break tell of failures, but would distort the rates.
            fresh = [each for each in self.crew.counted if each.at > self.watched_since]
            tallies = [each.tally for each in fresh]
        before = self.last.pending.count
        growth = None if pending.count is None or before is None else pending.count - before
        explicit = self.limits.completion == "explicit"
        return counter.count(self.reading, tallies, explicit, outcomes, deaths, growth, self.now)

    def _started_at(self, pending: Figure) -> float | None:
        reported = [each.at for each in self.crew.counted if each.tally.started]
        known = [self.old.started_at, *reported, *(job.since for job in self.workers.running)]
        # To a broker a prefetch looks like a start, so a worker's own word is preferred.
        if not (self.last and self.instrumented and self.reading.running.count is None):
            known.append(self.reading.started_at)
        if self.last and not self.instrumented and self.reading.started_at is None:
            known.append(self.now if _has_moved(self.last, pending, self.now) else None)
        return _latest(self.now, *known)

    def _consumers(self, pending: Figure) -> int | None:
        consumers = states.consumers_of(self.reading, self.workers, self.instrumented)
        # A plain loop is seen only once it runs a job, so one may be idling unseen.
        declared = self.reading.workers is not None or self.crew.fleet_reports
        if consumers == 0 and not pending.count and not declared and not self.old.vanished:
            return None
        return consumers

    def _vanished(self, consumers: int | None) -> tuple[str, float] | None:
        if consumers != 0:
            return None
        if left := self.workers.left:
            report = left[-1].report
            crashed = report.serves is not None and report.end != "goodbye"
            return (report.worker, left[-1].heard_at) if crashed else None
        vanished = self.old.vanished
        return vanished if vanished and self.now - vanished[1] < 86400 else None

    def _running_figure(self, running: tuple[Job, ...]) -> Figure:
        known = self.reading.running
        if self.instrumented and (known.count is None or known.count_is == "estimate"):
            return states.figure_of(self.workers.running, self.now)
        if known.count and known.oldest_s is None and running and running[0].since:
            return figure(known.count, self.now - running[0].since, count_is=known.count_is)
        return known

    def _dead(self) -> tuple[tuple[Job, ...], int]:
        """The latest dead jobs within the horizon, and how many died since the last poll."""
        reading = self.reading
        by_source = reading.dead.count is not None
        new = [
            Job(job.id, "dead", failed.at, job.attempts, job.task, job.worker, job.error)
            for failed in (self.seen if by_source else self.outcomes).failed
            if (job := failed.job).state == "dead"
        ]
        new = [job for job in new if self.now - (job.since or 0) < self.limits.horizon]
        if not (new or self.old.dead):
            return (), 0
        deaths = len(new) if by_source else sum(each.tally.dead for each in self.crew.counted)
        jobs = {job.id: job for job in (*reversed(self.old.dead), *new)}
        # One that has been deleted or put back has been reviewed.
        whole = reading.dead.count == sum(job.state == "dead" for job in reading.jobs)
        kept = [
            job
            for job in jobs.values()
            if self.now - (job.since or 0) < self.limits.horizon
            and not (whole and self.listed.get(job.id, Job("", "pending")).state != "dead")
        ]
        kept.sort(key=lambda job: job.since or 0, reverse=True)
        return tuple(kept[:MAX_DEAD]), deaths

    def _dead_figure(self, dead: tuple[Job, ...]) -> Figure:
        if self.reading.dead.count is not None or not dead:
            return self.reading.dead
        age = self.now - (dead[-1].since or self.now)
        return figure(len(dead), age, count_is="at_least", oldest_is="at_least")

    def _max_attempts(self, jobs: list[Job]) -> int | None:
        attempts = [job.attempts for job in jobs if job.state != "dead"]
        if attempts or self.instrumented or self.reading.retrying == EMPTY:
            return max(attempts, default=0)
        return None

    def _usual_run(self, flow: Flow, pending: Figure) -> tuple[float | None, int]:
        """A geometric mean, which a few stuck jobs hardly move. It stands still in trouble."""
        usual, of = self.old.usual_run_s, self.old.usual_of
        jobs = sum(flow.runs.values())
        if not jobs or (of >= 20 and (pending.oldest_s or 0) > self.limits.wait.warn / 4):
            return usual, of
        logs = sum(math.log(bucket_seconds(bucket)) * n for bucket, n in flow.runs.items())
        logs += of * math.log(usual or 1)
        return round(math.exp(logs / (of + jobs)), 4), min(of + jobs, USUAL_OF)

    def _dependency_passes(self) -> dict[str, float]:
        passes = self.outcomes.passes.items()
        new = {name: self.now for (scope, name), n in passes if n and scope == "dependency"}
        latest = sorted((self.old.dependency_passed_at | new).items(), key=lambda item: -item[1])
        return dict(latest[:MAX_DEPENDENCIES])


def _latest(now: float, *instants: float | None) -> float | None:
    return max((min(at, now) for at in instants if at is not None), default=None)


def _has_moved(last: Sample, pending: Figure, now: float) -> bool:
    """For a source that records no starts: has a job left the backlog since the last poll?"""
    if not last.pending.count or pending.count is None:
        return False
    if pending.count < last.pending.count and pending.count_is == "exact":
        return True
    if pending.oldest_is != "exact" or last.pending.oldest_is != "exact":
        return False
    return (pending.oldest_s or 0) < (last.pending.oldest_s or 0) + (now - last.at) / 2


def _carried(new: Canary | None, old: Canary | None) -> Canary | None:
    """A restarted monitor knows of no earlier canary, but their record still stands."""
    if new is None or old is None or new.succeeded_at is not None:
        return new
    due_at = old.due_at or new.due_at
    return structs.replace(new, due_at=due_at, succeeded_at=old.succeeded_at, depth=old.depth)
