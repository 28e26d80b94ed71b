"""Decides which samples are not usual. Pure.

Recorded incidents alone cannot say: on limits that are too tight every daily peak is one, and on
limits that are too loose no fault is. So the samples are asked too, and what recurs is kept.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median

from headway.calibration.records import Phase
from headway.calibration.report import Reason
from headway.engine.features import Features
from headway.engine.observe.streaks import is_wide
from headway.engine.policy import STUCK_RUN_RATIO
from headway.model.baselines import Baseline
from headway.model.causes import row_of
from headway.model.durations import DAY_S
from headway.model.figures import percentile
from headway.model.limits import Limits
from headway.model.samples import Sample, add_counts

FLOOR_POLLS = 4
"""An age of fewer polls than this cannot be told from a moment's delay."""
ONE_OFF = 3
"""An age of this many times the ordinary day's highest is no peak, but an event."""
ROUTINE_DAYS, ROUTINE_TIMES = 3, 10
"""A standstill is routine once it has been seen on so many days, or so many times."""
WHOLE_DAY_S = 20 * 3600


def wait_age(sample: Sample) -> float:
    return sample.highest_wait_s or 0.0


def run_age(sample: Sample) -> float:
    """A job whose worker is gone is not running, however long it is marked so."""
    if sample.facts.orphans:
        return max(
            (sample.at - (job.since or sample.at) for job in sample.facts.running), default=0
        )
    return sample.highest_run_s or 0.0


def reasons_to_leave_out(
    samples: Sequence[Sample], phases: Sequence[Phase], poll: float
) -> list[Reason | None]:
    """For each sample, why it is not usual; None if it is."""
    sieve = _Sieve(samples, FLOOR_POLLS * poll)
    sieve.leave_out(sieve.during(phase for phase in phases if phase.drill), "drill")
    failing = sieve.during(each for each in phases if row_of(each.cause).family == "failures")
    sieve.leave_out(failing | sieve.where(_is_failing), "failures")
    # A long job or a worker that runs on a timer raises these too, if the limits are tight.
    recorded = sieve.during(each for each in phases if row_of(each.cause).family == "standstill")
    limits = Limits(poll=poll)
    run_s = percentile(add_counts(sample.flow.runs for sample in samples), 0.5) or 0
    unusual = sieve.not_routine(
        recorded | sieve.where(lambda each: _stands_still(each, limits, run_s))
    )
    sieve.leave_out(unusual & recorded, "incident")
    sieve.leave_out(unusual, "standstill")
    sieve.leave_out_one_offs()
    return sieve.reasons


def _is_failing(sample: Sample) -> bool:
    return any(
        streak.scope == "queue" and is_wide(streak) and streak.failed_at >= sample.at - sample.span
        for streak in sample.facts.streaks
    )


def _stands_still(sample: Sample, limits: Limits, run_s: float) -> bool:
    """Work waits, and nothing has moved for longer than a job or a poll explains."""
    long_s = max(FLOOR_POLLS * limits.poll, STUCK_RUN_RATIO * run_s)
    if (sample.pending.oldest_s or 0) < long_s:
        return False
    return Features([sample], limits, Baseline()).quiet_s >= long_s


def _stretches(indexes: Iterable[int]) -> Iterator[range]:
    for _, group in groupby(enumerate(sorted(indexes)), key=lambda pair: pair[1] - pair[0]):
        run = [index for _, index in group]
        yield range(run[0], run[-1] + 1)


def _nth_highest(values: Iterable[float], n: int) -> float:
    ordered = sorted(values, reverse=True)
    return ordered[n - 1] if len(ordered) >= n else 0.0


class _Sieve:
    """Samples are named by their index."""

    def __init__(self, samples: Sequence[Sample], floor: float) -> None:
        self.reasons: list[Reason | None] = [None] * len(samples)
        self._samples = samples
        self._floor = floor
        self._at = [sample.at for sample in samples]
        self._ages = [list(map(age, samples)) for age in (wait_age, run_age)]
        self._days = self._working_days()

    def where(self, test: Callable[[Sample], bool]) -> set[int]:
        return {index for index, sample in enumerate(self._samples) if test(sample)}

    def during(self, phases: Iterable[Phase]) -> set[int]:
        found: set[int] = set()
        for phase in phases:
            first, last = bisect_left(self._at, phase.since), bisect_left(self._at, phase.until)
            # The sample after the end counts if it is a roll-up that reaches back into the phase.
            reaches = last < len(self._at) and self._began(last) < phase.until
            found.update(range(first, last + reaches))
        return found

    def not_routine(self, indexes: set[int]) -> set[int]:
        """Those standstills that are much longer than any that keep coming back."""
        indexes = {index for index in indexes if not self.reasons[index]}
        ages = list(map(max, *self._ages))
        heights = {each: max(ages[index] for index in each) for each in _stretches(indexes)}
        days = max(ROUTINE_DAYS, (self._days + 1) // 2)
        routine = max(
            _nth_highest(self._daily_highs(ages, indexes), days),
            _nth_highest(heights.values(), ROUTINE_TIMES),
        )
        return {i for each, height in heights.items() if height >= 2 * routine for i in each}

    def leave_out_one_offs(self) -> None:
        if self._days < 2:
            return
        for ages in self._ages:
            highs = self._daily_highs(ages, self._kept())
            ordinary = max(self._floor, _nth_highest(highs, max(2, (self._days + 1) // 2)))
            above = _stretches(index for index in self._kept() if ages[index] > ordinary)
            tall = (each for each in above if max(ages[i] for i in each) > ONE_OFF * ordinary)
            self.leave_out({index for each in tall for index in each}, "one_off")

    def leave_out(self, indexes: set[int], reason: Reason) -> None:
        """With the rise before each stretch and the backlog after it."""
        if not indexes:
            return
        kept = [index for index in self._kept() if index not in indexes]
        calms = [
            max(self._floor / 2, median([ages[i] for i in kept] or [0])) for ages in self._ages
        ]
        for stretch in _stretches(indexes):
            for ages, calm in zip(self._ages, calms, strict=True):
                for index in self._widened(stretch, ages, calm):
                    self.reasons[index] = self.reasons[index] or reason

    def _widened(self, stretch: range, ages: list[float], calm: float) -> range:
        first, last = stretch[0], stretch[-1]
        # Bounded, or a daily blip in the busy hours would take all of them with it.
        reach = max(ages[index] for index in stretch) + self._at[last] - self._began(first)
        earliest = bisect_left(self._at, self._began(first) - 2 * reach)
        latest = bisect_right(self._at, self._at[last] + 10 * reach) - 1
        while first > earliest and ages[first - 1] > calm:
            first -= 1
        while last < latest and ages[last + 1] > calm:
            last += 1
        return range(first, last + 1)

    def _kept(self) -> list[int]:
        return [index for index, reason in enumerate(self.reasons) if not reason]

    def _began(self, index: int) -> float:
        return self._at[index] - self._samples[index].span

    def _day_of(self, instant: float) -> int:
        return int((self._at[-1] - instant) // DAY_S)

    def _daily_highs(self, ages: list[float], indexes: Iterable[int]) -> list[float]:
        """An age belongs to the day on which it began, so that one long fault counts once."""
        highs: dict[int, float] = {}
        for index in indexes:
            day = self._day_of(self._at[index] - ages[index])
            highs[day] = max(highs.get(day, 0.0), ages[index])
        return list(highs.values())

    def _working_days(self) -> int:
        """The days that could have shown a peak: watched throughout, and with some work."""
        days = (list(day) for _, day in groupby(self._samples, key=lambda s: self._day_of(s.at)))
        return sum(
            sum(sample.span for sample in day) >= WHOLE_DAY_S
            and any(sample.flow.completions or wait_age(sample) for sample in day)
            for day in days
        )
