"""Rates, and whether a backlog is growing or shrinking."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

from headway.engine import policy
from headway.model.samples import Sample

_AT = attrgetter("at")
_ROUNDING_S = 1e-3


class Trend:
    def __init__(self, window: Sequence[Sample], spans: policy.Spans, poll: float) -> None:
        self._window = window
        self._spans, self._poll = spans, poll
        self._now = window[-1].at
        self.backlog = window[-1].backlog or 0
        self._patience = spans.sustained + window[-1].lag_s
        """How long a backlog may stand still. Figures that lag move in steps."""
        self.recent = self.since(self._now - spans.rates)
        """The samples behind the rates."""
        self.arrivals = rate(self.recent, "arrivals")
        self.completions = rate(self.recent, "completions")

    def since(self, start: float) -> Sequence[Sample]:
        """The samples taken after an instant; the latest one at least."""
        first = bisect_left(self._window, start + _ROUNDING_S, key=_AT)
        return self._window[min(first, len(self._window) - 1) :]

    @cached_property
    def busy(self) -> Sequence[Sample]:
        """The recent samples since the backlog began. Only these show what the workers can do."""
        earlier = self.recent[: -policy.BUSY_SAMPLES]
        empty = [index for index, sample in enumerate(earlier) if not sample.backlog]
        return self.recent[empty[-1] + policy.RAMP_SAMPLES :] if empty else self.recent

    @cached_property
    def service(self) -> float | None:
        """Jobs a second that leave the backlog, which is all that some brokers show."""
        return _leaving(self.busy)

    @property
    def forecast_s(self) -> float | None:
        """How long a job that arrives now would wait."""
        return self.backlog / self.service if self.service else None

    @cached_property
    def peak(self) -> Sample:
        """Where the backlog last turned from a real rise into a fall."""
        peak, top = self._window[-1], self.backlog
        for sample in reversed(self._window):
            backlog = sample.backlog or 0
            if backlog > top:
                peak, top = sample, backlog
            elif backlog == 0 or top - backlog > _real_rise(top):
                break
        return peak

    @cached_property
    def is_shrinking(self) -> bool:
        """It has fallen since its peak by more than chance explains, and still does."""
        peak = self.peak
        fall = (peak.backlog or 0) - self.backlog
        # Jobs that were deleted have not been done.
        if fall > 0 and _leaving(self.since(peak.at)) == 0:
            return False
        if fall <= 0:
            return False
        half = policy.lately_s(self._now - peak.at)
        if half >= self._patience and self._backlog_at(self._now - half) <= self.backlog:
            return False
        after = self.since(peak.at)
        steady = all((a.backlog or 0) >= (b.backlog or 0) for a, b in pairwise(after))
        return (steady and fall >= policy.LEAST_STEP_JOBS) or fall >= policy.STEP_NOISES * _noise(
            after
        )

    @cached_property
    def is_fresh_burst(self) -> bool:
        """It leapt up a moment ago: too soon to see it shrink, or to call it overload."""
        peak, recent = self.peak, self._patience
        leap = [sample for sample in self.since(peak.at - recent) if sample.at <= peak.at]
        foot = min([self._backlog_at(peak.at - recent), *(s.backlog or 0 for s in leap)])
        rise = (peak.backlog or 0) - foot
        if self._now - peak.at >= policy.BURST_PATIENCES * recent:
            return False
        return rise >= max(policy.LEAST_STEP_JOBS, policy.STEP_NOISES * _noise(leap))

    @cached_property
    def is_growing(self) -> bool:
        """It has grown throughout a sustained time. Looking back too keeps this from flapping."""
        recent = self._spans.sustained
        if self._grew_until(self._now):
            return True
        earlier = (self._now - recent * share for share in policy.GROWTH_LOOKBACKS)
        return not self.is_shrinking and any(self._grew_until(end) for end in earlier)

    def only_gathers(self, wait_s: float) -> bool:
        """Since its oldest job came, the backlog has never shrunk and that job has never left."""
        samples = self.since(self._now - wait_s)
        first = samples[0]
        is_same = wait_s - (first.ready_s or 0) >= policy.STUCK_HEAD_SHARE * (self._now - first.at)
        rises = all((a.backlog or 0) <= (b.backlog or 0) for a, b in pairwise(samples))
        return is_same and rises and not _leaving(samples)

    @property
    def has_risen(self) -> bool:
        return self.backlog > policy.RISEN_SHARE * min(s.backlog or 0 for s in self._window)

    def has_fallen_from(self, highest: int, wait_s: float) -> bool:
        """Beyond doubt: a backlog that grows slowly also dips now and then."""
        peak = self.peak
        fall = max(highest, peak.backlog or 0) - self.backlog
        # One that peaked early in the oldest job's wait came as a burst.
        if (peak.backlog or 0) >= highest and self._now - peak.at >= policy.lately_s(wait_s):
            return fall >= policy.LEAST_STEP_JOBS
        return fall >= max(policy.MANY_JOBS, policy.DRAINED_NOISES * _noise(self.since(peak.at)))

    @property
    def clear_s(self) -> float | None:
        """Backlog / (completions - arrivals), measured from the peak if there was one."""
        if self._window[-1].backlog == 0:
            return 0.0
        if not self.is_shrinking:
            return None
        start = max(self.peak.at, self._now - policy.BURST_PATIENCES * self._spans.sustained)
        if self._backlog_at(start) <= self.backlog:
            start = self.peak.at
        speed = (self._backlog_at(start) - self.backlog) / (self._now - start)
        # Deleted jobs make it fall faster than work can.
        return self.backlog / min(speed, policy.FLOWING_RATIO * (self.service or speed))

    def _grew_until(self, end: float) -> bool:
        """Did it grow in each quarter of some span? A burst fills only one or two of them."""
        span, parts = self._spans.sustained, policy.GROWTH_PARTS
        while end - span >= self._window[0].at - self._poll:
            marks = [self._backlog_at(end - span * step / parts) for step in range(parts, -1, -1)]
            growth = marks[-1] - marks[0]
            even = all(b - a >= growth * policy.GROWTH_PART_SHARE for a, b in pairwise(marks))
            if even and growth >= policy.LEAST_GROWTH_JOBS:
                samples = [sample for sample in self.since(end - span) if sample.at <= end]
                # What piles up while the workers are away is not a lack of capacity.
                halves = samples[: len(samples) // 2], samples[len(samples) // 2 :]
                if growth >= _noise(samples, 0) and all(_leaving(half) != 0 for half in halves):
                    return True
            span *= policy.GROWTH_WIDENING
        return False

    def _backlog_at(self, at: float) -> float:
        window = self._window
        index = bisect_left(window, at, key=_AT)
        if index in (0, len(window)):
            return window[min(index, len(window) - 1)].backlog or 0
        before, after = window[index - 1], window[index]
        share = (at - before.at) / (after.at - before.at)
        return (before.backlog or 0) * (1 - share) + (after.backlog or 0) * share


def rate(samples: Sequence[Sample], count: str) -> float | None:
    """Events a second, if they were counted for most of the time."""
    total = known = whole = 0.0
    for sample in samples:
        whole += sample.span
        if (events := getattr(sample.flow, count)) is not None:
            total += events
            known += sample.span
    return total / known if known and known >= policy.KNOWN_SHARE * whole else None


def _leaving(samples: Sequence[Sample]) -> float | None:
    starts = rate(samples, "starts")
    return rate(samples, "completions") if starts is None else starts


def _noise(samples: Sequence[Sample], unknown: float | None = None) -> float:
    """By how much chance alone would move the backlog over these samples."""
    span = sum(sample.span for sample in samples)
    arrivals, leaving = rate(samples, "arrivals"), _leaving(samples)
    if arrivals is not None and leaving is not None:
        return math.sqrt((arrivals + leaving) * span)
    if unknown is not None:
        return unknown
    moves = sum(abs((a.backlog or 0) - (b.backlog or 0)) for a, b in pairwise(samples))
    return math.sqrt(moves + policy.NOISE_FLOOR_JOBS)


def _real_rise(top: int) -> float:
    return max(policy.LEAST_GROWTH_JOBS, policy.PEAK_NOISES * math.sqrt(top))
