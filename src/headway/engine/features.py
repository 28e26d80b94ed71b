"""The few numbers and plain facts that the rules start from."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from headway.engine import policy
from headway.engine.baselines import runs, waits
from headway.engine.observe.streaks import is_wide
from headway.engine.observe.visibility import visibility_of
from headway.engine.trend import Trend
from headway.model.baselines import Baseline
from headway.model.figures import mean
from headway.model.levels import RANK, Status
from headway.model.limits import Limit, Limits
from headway.model.readings import Job
from headway.model.samples import Sample, add_counts
from headway.model.work import Deploy


class LongJob(NamedTuple):
    """A running job that is past its limit. `job` is None where the source only has an age."""

    job: Job | None
    age_s: float
    status: Status
    limit_s: float
    is_learned: bool
    is_quiet: bool


class Surroundings(NamedTuple):
    """What is known of a queue besides its samples."""

    source: str = ""
    reviewed_at: float = 0.0
    """The jobs that died before this instant have been acknowledged."""
    deploys: Sequence[Deploy] = ()
    queue_id: str = ""
    releases: Collection[str | None] = ()
    """Those of its live workers that report."""


ALONE = Surroundings()


class Features:
    def __init__(
        self,
        window: Sequence[Sample],
        limits: Limits,
        baseline: Baseline,
        around: Surroundings = ALONE,
    ) -> None:
        self.window = window
        self.limits = limits
        self.baseline = baseline
        self.spans = policy.spans_of(limits)
        self.around = around
        self.latest = window[-1]
        self.now = self.latest.at
        self.facts = self.latest.facts
        self.sees = visibility_of(window)
        self.wait_s = self.latest.ready_s or 0.0
        """The age of the oldest job that waits for nothing but a worker."""
        self.wait_limit = limits.wait if self.wait_s < limits.wait.warn else self.usual_wait_limit
        self.wait_level = self.wait_limit.level(self.wait_s)
        self.wait_is_quiet = self.is_quiet_at(self.wait_level)
        self.is_blocked = self.wait_level != "ok" and self.quiet_s >= self._patience_s()
        """Work has waited past the limit, and in all that time nothing has moved."""
        self.long_jobs = self._long_jobs()
        """The worst first."""

    @property
    def usual_wait_limit(self) -> Limit:
        wait = self.limits.wait
        return waits.learned_limit(self.baseline, wait) if wait.default else wait

    @property
    def was_sent(self) -> bool:
        """The present backlog has been a reason to tell somebody."""
        return self.baseline.backlog is not None and self.baseline.backlog.sent

    @property
    def waiting_since(self) -> float:
        """When the present backlog began."""
        return self.baseline.backlog.since if self.baseline.backlog else self.now - self.wait_s

    def is_quiet_at(self, level: Status) -> bool:
        """On default limits a delay is sent only once it is critical."""
        return self.limits.wait.default and level != "critical"

    def _patience_s(self) -> float:
        wait, backlog = self.limits.wait, self.baseline.backlog
        if not (wait.default and backlog):
            return wait.warn
        # Only a backlog that came at once and is shrinking earns more patience.
        if backlog.jobs - (self.latest.backlog or 0) < policy.LEAST_STEP_JOBS:
            return wait.warn
        return min(max(wait.warn, policy.PAUSE_MARGIN * backlog.longest_pause_s), wait.critical)

    @property
    def recent_wait_s(self) -> float:
        """The longest wait lately. It is steady where a job goes round and round."""
        return max(sample.ready_s or 0 for sample in self.trend.recent)

    @property
    def has_free_slot(self) -> bool:
        """A job has ended since the last one began, and no waiting job has taken its slot."""
        facts, held = self.facts, self.facts.held
        if (held and held.is_all) or facts.busy_with or facts.partly_reported:
            return False
        if self.latest.slots is not None:
            return (self.latest.running.count or 0) < self.latest.slots and self.has_ended_last
        return self.has_ended_last

    @property
    def has_ended_last(self) -> bool:
        began = max((job.since or self.now for job in self.facts.running), default=0.0)
        is_whole = len(self.facts.running) == self.latest.running.count
        return is_whole and (self.facts.succeeded_at or 0) > began + policy.STAMP_SLACK_S

    @property
    def is_recovering(self) -> bool:
        """A standstill has just ended, and the rates still tell of it."""
        backlog = self.baseline.backlog
        return backlog is not None and self.now - backlog.stood_still_at < self.spans.rates

    @cached_property
    def is_behind_long_jobs(self) -> bool:
        """Work waits behind jobs that are long by nature, as far as can be seen."""
        running, held = self.facts.running, self.facts.held
        if not self.sees.running or (held and not held.behind and self.facts.partly_reported):
            # All that waits has been prefetched, so some worker still has room for new jobs.
            return held is not None and held.is_all
        if any(runs.looks_stuck(self.baseline, job.task, self.age(job)) for job in running):
            return False
        if self.is_blocked and self.has_free_slot:
            return False
        warn = self.limits.wait.warn
        long = [
            job
            for job in running
            if max(self.age(job), runs.median_s(self.baseline, job.task) or 0) >= warn
        ]
        if held and held.behind in long:
            return True
        return bool(long) and len(long) >= policy.MAJORITY * (self.latest.running.count or 0)

    @cached_property
    def wait_is_usual(self) -> bool:
        """On default limits, the like of this backlog has come and gone by itself before."""
        if not self.limits.wait.default or not self.baseline.backlogs:
            return False
        if self.wait_s < waits.usual_batch_wait_s(self.baseline):
            return True
        usual_s = waits.usual_wait_behind_long_jobs_s(self.baseline, self.latest.running.count or 0)
        backlog = self.baseline.backlog
        was_behind = backlog is not None and backlog.behind_long_jobs is not False
        return self.wait_s < usual_s and was_behind and self.is_behind_long_jobs

    def _long_jobs(self) -> list[LongJob]:
        ages: list[tuple[Job | None, float]] = [(job, self.age(job)) for job in self.facts.running]
        if not (ages or self.facts.orphans) and (oldest_s := self.latest.running.oldest_s):
            ages = [(None, oldest_s)]
        found = [long for job, age_s in ages if (long := self._long_job(job, age_s))]
        return sorted(found, key=lambda long: (-RANK[long.status], long.is_quiet))

    def _long_job(self, job: Job | None, age_s: float) -> LongJob | None:
        limit = self.run_limit(job)
        if age_s < limit.warn:
            return None
        if not limit.default:
            return LongJob(job, age_s, limit.level(age_s), limit.warn, False, False)
        learned = runs.learned_limit(self.baseline, job.task if job else None)
        if age_s < learned.shown_s:
            return None
        status: Status = "critical" if age_s >= learned.critical_s else "warning"
        return LongJob(job, age_s, status, learned.shown_s, True, age_s < learned.sent_s)

    def run_limit(self, job: Job | None) -> Limit:
        return (job and self.limits.tasks and self.limits.of_task(job.task).run) or self.limits.run

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.window, self.spans, self.limits.poll)

    def age(self, job: Job) -> float:
        return max(0.0, self.now - (self.now if job.since is None else job.since))

    @property
    def is_settling(self) -> bool:
        """The watch has only just begun or resumed, and has yet to see the queue move."""
        needed = self.spans.settling + (policy.REPORT_LAG_S if self.sees.reports else 0)
        return self.now - self.facts.watched_since < needed

    def silent_since(self, instant: float) -> float:
        """The time since an instant, less a break in which news may have been missed."""
        missed = self.now - self.facts.watched_since + self.facts.gap_s
        unheard = missed if self.is_settling and self.facts.gap_s else 0.0
        return max(0.0, self.now - instant - unheard)

    @cached_property
    def quiet_s(self) -> float:
        """For how long no job has started or succeeded. Idle time before the work is left out."""
        marks = [at for at in (self.facts.started_at, self.facts.succeeded_at) if at is not None]
        if not marks and self.is_settling and not self.facts.gap_s and self.latest.consumers != 0:
            return 0.0
        waiting = self.latest.pending.oldest_s if self.latest.ready_s is None else self.wait_s
        # Figures that lag may hide the latest progress. The age has had the lag taken off already.
        lag_s = self.latest.lag_s
        silent_s = self.silent_since(max([*marks, self.now - (waiting or 0.0) - lag_s]))
        return max(0.0, silent_s - lag_s)

    def succeeded_within(self, seconds: float) -> bool:
        at = self.facts.succeeded_at
        lag_s = 0.0 if self.sees.reports else self.latest.lag_s
        return at is not None and self.silent_since(at) < seconds + lag_s

    @property
    def is_failing_widely(self) -> bool:
        """Most of the queue's jobs are failing just now."""
        return self.sees.successes != "unseen" and any(
            streak.scope == "queue"
            and is_wide(streak)
            and self.now - streak.failed_at < self.limits.wait.warn
            and not self.succeeded_within(self.now - streak.since)
            for streak in self.facts.streaks
        )

    @property
    def is_draining(self) -> bool:
        """A backlog that shrinks because its jobs fail is no good news, and does not count."""
        trend = self.trend
        if not trend.backlog or self.is_blocked or self.is_failing_widely:
            return False
        return not trend.is_growing and (trend.is_shrinking or trend.is_fresh_burst)

    @cached_property
    def mean_run_s(self) -> float | None:
        return mean(add_counts(sample.flow.runs for sample in self.trend.recent))

    @property
    def is_overtaken(self) -> bool:
        """A few old jobs wait, in a queue that otherwise flows."""
        if self.is_blocked or self.latest.backlog is None:
            return False
        if (forecast_s := self.trend.forecast_s) is not None:
            return self.wait_s > policy.FLOWING_RATIO * forecast_s and not self.trend.is_growing
        return self.facts.held is not None and not self.trend.is_growing
