"""The few numbers that every rule starts from."""

from collections.abc import Sequence
from functools import cached_property

from headway.diagnosis.trend import Trend
from headway.model.durations import say_duration
from headway.model.figures import mean, percentile
from headway.model.limits import Limits
from headway.model.readings import Job
from headway.model.samples import Sample, add_counts
from headway.model.status import Evidence
from headway.model.wording import WORDS

REPORTS_RESUME_S = 3.0
"""How long the SDK takes to find a monitor that has come back."""
UNUSUAL = 5
"""A job that has run this many times the usual is taken to be stuck."""


class Situation:
    def __init__(self, window: Sequence[Sample], limits: Limits, now: float) -> None:
        self.window = window
        self.limits = limits
        self.now = now
        self.latest = window[-1]
        self.facts = self.latest.facts
        self.trend = Trend(window, limits)
        self.wait_s = self.latest.ready_s or 0.0
        """The age of the oldest job that waits for nothing but a worker."""
        self.wait_level = limits.wait.level(self.wait_s)
        unlisted_s = 0.0 if self.facts.orphans else self.latest.running.oldest_s or 0.0
        self.run_s = max(map(self.age, self.facts.running), default=unlisted_s)
        """The age of the oldest running job that still has its worker."""

    def age(self, job: Job) -> float:
        return max(0.0, self.now - (self.now if job.since is None else job.since))

    @property
    def run_is_unusual(self) -> bool:
        usual = self.facts.usual_run_s
        return usual is None or self.run_s > UNUSUAL * usual

    @cached_property
    def is_settling(self) -> bool:
        """The watch has only just begun or resumed, and has yet to see the queue move."""
        needed = 2.5 * self.limits.poll + (REPORTS_RESUME_S if self.facts.instrumented else 0)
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

    @property
    def is_blocked(self) -> bool:
        """Work has waited past the limit, and in all that time nothing has moved."""
        return self.wait_level != "ok" and self.quiet_s >= self.limits.wait.warn

    def succeeded_within(self, seconds: float) -> bool:
        at = self.facts.succeeded_at
        lag_s = 0.0 if self.facts.instrumented else self.latest.lag_s
        return at is not None and self.silent_since(at) < seconds + lag_s

    @cached_property
    def mean_run_s(self) -> float | None:
        return mean(add_counts(sample.flow.runs for sample in self.trend.recent))

    @cached_property
    def typical_run_s(self) -> float | None:
        return percentile(add_counts(sample.flow.runs for sample in self.trend.recent), 0.5)

    def say_wait(self) -> str:
        """The sentence that most summaries open with."""
        pending = self.latest.pending
        waited = WORDS[pending.oldest_is] + say_duration(self.wait_s or pending.oldest_s or 0)
        if pending.count == 1:
            return f"One job has waited {waited}."
        return f"The oldest of {WORDS[pending.count_is]}{pending.count:,} jobs has waited {waited}."

    def evidence(self, **more: int | float | str | list[str] | None) -> Evidence:
        """The figures of the wait, and a rule's own; those that are not known are left out."""
        pending = self.latest.pending
        found = {"pending": pending.count, "oldest_pending_s": pending.oldest_s, **more}
        return {
            key: round(value, 2) if isinstance(value, float) else value
            for key, value in found.items()
            if value is not None and value != []
        }
