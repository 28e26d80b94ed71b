"""Turns each poll of one queue into a sample."""

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.observe import facts, states
from headway.engine.observe.coverage import Coverage
from headway.engine.observe.deaf import StartShares
from headway.engine.observe.deaths import follow_deaths
from headway.engine.observe.flow import FlowCounter, backlog_of
from headway.engine.observe.losses import hazards_of
from headway.engine.observe.orphans import departures_until, follow_orphans
from headway.engine.observe.registry import QueueReports
from headway.engine.observe.reported_deaths import ReportedDeaths
from headway.engine.observe.streaks import follow_streaks
from headway.engine.observe.suspects import follow_suspects
from headway.engine.observe.view import PollView
from headway.engine.observe.work import work_of
from headway.model.limits import Limits
from headway.model.losses import BrokerTrouble
from headway.model.readings import Job, QueueReading
from headway.model.samples import Facts, Sample
from headway.model.work import Work

MAX_UNFOLLOWED, MAX_WORKER_NAMES = 3, 10


class QueueObserver:
    def __init__(self) -> None:
        self._unbroken = False
        self._listed: dict[str, Job] | None = None
        self._deaths = ReportedDeaths()
        self._flow, self._coverage, self._starts = FlowCounter(), Coverage(), StartShares()
        self.work: Work | None = None
        self.worker_names: tuple[str, ...] = ()
        self.releases: set[str | None] = set()
        """These three are of the latest poll, and are in no sample."""

    def interrupt(self) -> None:
        """The source could not be read, so the next sample begins a new series."""
        self._unbroken = False

    def observe(
        self,
        reading: QueueReading,
        reports: QueueReports,
        limits: Limits,
        previous: Sample | None,
        now: float,
        troubles: tuple[BrokerTrouble, ...] = (),
    ) -> Sample:
        if previous and not 0 < now - previous.at < policy.spans_of(limits).unbroken:
            self._unbroken = False
        view = PollView(
            reading,
            reports,
            limits,
            previous,
            self._unbroken,
            self._listed,
            self._coverage,
            self._deaths,
            now,
        )
        self._unbroken, self._listed = True, view.listed
        self.worker_names = _worker_names(view) or self.worker_names
        self.releases = {main.report.release for main in view.workers.live}
        return self._sample(view, troubles)

    def _sample(self, view: PollView, troubles: tuple[BrokerTrouble, ...]) -> Sample:
        reading, workers, now = view.reading, view.workers, view.now
        orphans, killers = follow_orphans(view)
        orphaned = {orphan.job.id for orphan in orphans}
        pending = states.pending_with(reading, view.held, now)
        running = states.running_jobs(reading, workers, orphaned)
        consumers = states.consumers_of(view, pending)
        dead, deaths, source_knows = follow_deaths(view)
        flow = self._flow.count(view, pending, deaths, source_knows)
        streaks = follow_streaks(view)
        suspects = follow_suspects(view, streaks, killers)
        throttled_tasks, starved = facts.throttling(view)
        young_s = view.spans.young
        notable = tuple(job for job in running if now - (job.since or 0) >= young_s)
        waits = (pending.oldest_s or 0) >= min(young_s, policy.FRESH_S)
        carried = Facts(
            watched_since=view.watched_since,
            gap_s=view.gap_s,
            instrumented=view.sees.reports,
            unfollowed=dict(sorted(workers.unfollowed.items())[:MAX_UNFOLLOWED]),
            started_at=facts.started_at(view, pending),
            succeeded_at=facts.succeeded_at(view),
            partly_reported=view.partly_reported,
            front=reading.front,
            departures_until=departures_until(view),
            outage_at=facts.outage_at(view, streaks),
            dependency_passed_at=facts.dependency_passed_at(view),
            running=notable,
            time_in=facts.time_in(view) if waits else {},
            streaks=streaks,
            suspects=suspects,
            orphans=orphans,
            dead=dead,
            stuck=tuple(workers.stuck()) if waits or notable else (),
            deaf=self._starts.deaf_workers(view),
            held=facts.held_wait(view, pending) if (pending.oldest_s or 0) >= young_s else None,
            throttled_tasks=throttled_tasks,
            starved=starved,
            vanished=facts.vanished(view, consumers),
            busy_with=workers.busy_with() if waits else None,
            flood=facts.flood(view) if waits else None,
            hazards=hazards_of(view),
            broker=troubles,
        )
        sample = Sample(
            at=now,
            span=round(now - view.last.at, 3) if view.last else 0.0,
            pending=pending,
            running=states.running_figure(view, running),
            retrying=reading.retrying,
            scheduled=reading.scheduled,
            dead=states.dead_figure(reading, dead, now),
            overdue_s=states.overdue_age(reading),
            ready_s=states.ready_age(reading, [j for j in view.held if j.id not in orphaned], now),
            backlog=backlog_of(pending, flow, view.last),
            flow=flow,
            consumers=consumers,
            unacked=reading.unacked,
            lag_s=reading.lag_s,
            slots=workers.slots,
            max_attempts=states.max_attempts(view, suspects),
            paused=reading.paused,
            throttled=reading.throttled or bool(throttled_tasks),
            canary=facts.canary(view),
            malformed=reading.malformed,
            ahead_s=reading.ahead_s,
            facts=carried,
        )
        self.work = work_of(view, sample, running)
        return (
            _with_earlier_ages(view, sample, view.previous)
            if view.gap_s and view.previous
            else sample
        )


def _worker_names(view: PollView) -> tuple[str, ...]:
    workers = view.workers
    names = view.reading.workers or {p.report.worker for p in workers.live or workers.left}
    return tuple(sorted(names)[:MAX_WORKER_NAMES])


def _with_earlier_ages(view: PollView, sample: Sample, old: Sample) -> Sample:
    was_ready = replace(old.pending, oldest_s=old.ready_s)
    pending = states.with_earlier_age(view, sample.pending, was_ready, view.reading.front)
    # Jobs that are listed have ids, and ages of their own.
    is_listed = view.sees.reports or any(job.state == "running" for job in view.reading.jobs)
    running = sample.running
    return replace(
        sample,
        pending=pending,
        ready_s=sample.ready_s if pending is sample.pending else pending.oldest_s,
        running=running if is_listed else states.with_earlier_age(view, running, old.running, None),
    )
