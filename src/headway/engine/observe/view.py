"""All that is in view of one queue at one poll: the source's word, the SDK's, and the past."""

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.coverage import Coverage
from headway.engine.observe.outcomes import Outcomes, from_reports, from_source, set_expected_apart
from headway.engine.observe.registry import QueueReports
from headway.engine.observe.reported_deaths import ReportedDeaths
from headway.engine.observe.visibility import Visibility
from headway.engine.observe.workers import Workers
from headway.model.limits import Limits
from headway.model.readings import Job, QueueReading
from headway.model.samples import NO_FACTS, Sample


class PollView:
    def __init__(
        self,
        reading: QueueReading,
        reports: QueueReports,
        limits: Limits,
        previous: Sample | None,
        unbroken: bool,
        listed_before: dict[str, Job] | None,
        coverage: Coverage,
        deaths: ReportedDeaths,
        now: float,
    ) -> None:
        self.spans = policy.spans_of(limits)
        self.workers = Workers(reading.name, reports, self.spans, now)
        if self.workers.present and not self.workers.unfollowed:
            reading = _with_prefetched(reading)
        self.reading, self.reports, self.limits, self.now = reading, reports, limits, now
        self.previous = previous
        self.last = previous if unbroken else None
        """The previous sample, if no poll was missed since."""
        self.old = previous.facts if previous else NO_FACTS
        self.watched_since = self.old.watched_since if self.last else now
        self.gap_s = max(0.0, now - previous.at) if previous and not unbroken else self.old.gap_s
        self.explicit = limits.completion == "explicit"
        self.listed = {job.id: job for job in (*reading.held, *reading.jobs)}
        begun = {job.id: job for job in self.workers.running}
        self.present = begun | self.listed
        """Every job that is seen, by id."""
        # With late acks, the broker cannot tell a running job from a prefetched one.
        self.held = [job for job in reading.held if job.id not in begun]
        is_reported, was = self._is_instrumented(), self.old.partly_reported
        self.partly_reported = bool(reports.processes) and coverage.is_partial(
            reading, reports.counted, len(self.workers.live), was, now
        )
        # Then a source that counts everything knows better than the reports.
        if self.partly_reported and not (reading.acks_only or self.explicit):
            is_reported = is_reported and reading.completions is None
        self.sees = Visibility(is_reported, reading.running.count is not None)
        self.by_source = from_source(reading, listed_before, previous.at if previous else None, now)
        # Beside an unfollowed worker the reports are true, but they are not the whole story.
        reported = self.sees.reports or (self.workers.unfollowed and reports.counted)
        self.outcomes = self._by_reports() if reported else self.by_source
        deaths.join(self.by_source, self.outcomes if reported else None, reports.counted, now)
        if self.outcomes.failed:
            set_expected_apart(self.outcomes, limits)
        if self.outcomes is not self.by_source and self.by_source.failed:
            set_expected_apart(self.by_source, limits)

    def _is_instrumented(self) -> bool:
        """Whether the SDK speaks for this queue, if only to say that no worker is left."""
        if self.workers.unfollowed:
            return False
        if self.workers.present or any(each.tally.started for each in self.reports.counted):
            return True
        started_at = max(0, (self.reading.started_at or 0) - self.reading.lag_s)
        # Work that starts after they have all gone shows a worker that does not report.
        if heard := [departure.process.heard_at for departure in self.workers.departed]:
            return started_at <= max(heard) + self.spans.silence + self.limits.poll
        if self.previous and self.old.instrumented:
            return started_at <= self.previous.at
        return self.reports.fleet_reports and not (started_at or self.old.started_at)

    def _by_reports(self) -> Outcomes:
        outcomes = from_reports(self.reports.counted, self.explicit)
        mere_acks = self.reading.acks_only and self.sees.reports
        if not (self.explicit or mere_acks) and (at := self.by_source.succeeded_at):
            outcomes.succeeded_at = max(at, outcomes.succeeded_at or at)
        # Attempts that failed before the watch, or in a process that died, are in no report.
        followed = {suspect.job.id for suspect in self.old.suspects}
        followed.update(failed.job.id for failed in outcomes.failed)
        outcomes.failed += [
            failed
            for failed in self.by_source.failed
            if failed.job.id not in followed
            and (self.previous is None or failed.job.attempts > self.limits.most_attempts)
            and failed.at < self.now - policy.FRESH_S
        ]
        return outcomes


def _with_prefetched(reading: QueueReading) -> QueueReading:
    """Workers say what they run, so what the source only took to be running is just held."""
    held = [
        structs.replace(
            job, state="pending", since=job.eligible_at, attempts=max(0, job.attempts - 1)
        )
        for job in reading.jobs
        if job.eligible_at is not None
    ]
    jobs = tuple(job for job in reading.jobs if job.eligible_at is None)
    return structs.replace(reading, held=(*reading.held, *held), jobs=jobs) if held else reading
