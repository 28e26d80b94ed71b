"""Turns each poll of one queue into a sample, and keeps the queue's window."""

from headway.model.limits import Limits
from headway.model.readings import Job, QueueReading
from headway.model.samples import Facts, Sample
from headway.window import memory, states
from headway.window.deaths import follow_deaths
from headway.window.flow import FlowCounter, backlog_of
from headway.window.orphans import follow_orphans
from headway.window.roster import Crew
from headway.window.series import slide
from headway.window.sight import Sight
from headway.window.streaks import follow_streaks
from headway.window.suspects import follow_suspects
from headway.window.workers import FRESH_S

MAX_UNFOLLOWED = 3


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
        sight = Sight(reading, crew, self.limits, previous, self._unbroken, self._listed, now)
        sample = self._sample(sight)
        self._unbroken, self._listed = True, sight.listed
        slide(self.window, sample, self.limits)
        return sample

    def _sample(self, sight: Sight) -> Sample:
        reading, workers, limits, now = sight.reading, sight.workers, self.limits, sight.now
        orphans, killers = follow_orphans(sight)
        orphaned = {orphan.job.id for orphan in orphans}
        pending = states.pending_with(reading, sight.held, now)
        running = states.running_jobs(reading, workers, orphaned)
        consumers = states.consumers_of(sight, pending)
        dead, deaths = follow_deaths(sight)
        flow = self._flow.count(sight, pending, deaths)
        streaks = follow_streaks(sight)
        suspects = follow_suspects(sight, streaks, killers)
        usual_run_s, usual_of = memory.usual_run(sight, flow, pending)
        # What is too young to matter to any verdict is not worth finding out or storing.
        young_s = min(limits.wait.warn, limits.run.warn) / 4
        notable = tuple(job for job in running if now - (job.since or 0) >= young_s)
        waits = (pending.oldest_s or 0) >= min(young_s, FRESH_S)
        facts = Facts(
            watched_since=sight.watched_since,
            gap_s=sight.gap_s,
            instrumented=sight.instrumented,
            unfollowed=dict(sorted(workers.unfollowed.items())[:MAX_UNFOLLOWED]),
            started_at=memory.started_at(sight, pending),
            succeeded_at=memory.succeeded_at(sight),
            usual_run_s=usual_run_s,
            usual_of=usual_of,
            outage_at=memory.outage_at(sight, streaks),
            dependency_passed_at=memory.dependency_passed_at(sight),
            running=notable,
            calls=workers.calls(),
            streaks=streaks,
            suspects=suspects,
            orphans=orphans,
            dead=dead,
            stuck=tuple(workers.stuck()) if waits or notable else (),
            vanished=memory.vanished(sight, consumers),
            busy_with=workers.busy_with() if waits else None,
        )
        return Sample(
            at=now,
            span=round(now - sight.last.at, 3) if sight.last else 0.0,
            pending=pending,
            running=states.running_figure(sight, running),
            retrying=reading.retrying,
            scheduled=reading.scheduled,
            dead=states.dead_figure(reading, dead, now),
            overdue_s=states.overdue_age(reading),
            ready_s=states.ready_age(reading, [j for j in sight.held if j.id not in orphaned], now),
            backlog=backlog_of(pending, flow, sight.last),
            flow=flow,
            consumers=consumers,
            unacked=reading.unacked,
            lag_s=reading.lag_s,
            slots=workers.slots,
            max_attempts=states.max_attempts(sight, suspects),
            paused=reading.paused,
            throttled=reading.throttled,
            canary=memory.canary(sight),
            malformed=reading.malformed,
            ahead_s=reading.ahead_s,
            facts=facts,
        )
