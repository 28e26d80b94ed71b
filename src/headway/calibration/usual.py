"""The ranges of a queue's usual samples, and whether there are enough of them. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from headway.calibration.faults import run_age, wait_age
from headway.calibration.report import Range, Ranges, Shortfall
from headway.model.durations import DAY_S, say_duration
from headway.model.figures import Histogram, bucket_seconds
from headway.model.samples import Sample, add_counts
from headway.model.wording import counted

HOUR_S = 3600
ENOUGH_JOBS = 100
ENOUGH_IN_A_WEEK = 5
"""A queue that never has ENOUGH_JOBS must still get limits some day."""
WEEK_S = 6.5 * DAY_S


def range_of(weighted: Iterable[tuple[float, float]], highest: float = 0.0) -> Range | None:
    """From (seconds, weight) pairs. `highest` is a peak that lay between them."""
    pairs = sorted(weighted)
    if not pairs:
        return None

    def quantile(share: float) -> float:
        left = share * sum(weight for _, weight in pairs)
        for seconds, weight in pairs:
            if (left := left - weight) <= 0:
                return round(seconds, 3)
        return round(pairs[-1][0], 3)

    return Range(quantile(0.5), quantile(0.95), round(max(pairs[-1][0], highest), 3))


def ranges(samples: Sequence[Sample]) -> Ranges:
    """Ages are weighted by time, as a roll-up stands for many polls."""
    pending = [(age, s.span) for s in samples if (age := s.pending.oldest_s) is not None]
    running = [
        (min(age, run_age(s)), s.span) for s in samples if (age := s.running.oldest_s) is not None
    ]
    return Ranges(
        oldest_pending=range_of(pending, max(map(wait_age, samples), default=0)),
        wait=_of_jobs(sample.flow.waits for sample in samples),
        oldest_running=range_of(running, max(map(run_age, samples), default=0)),
        run=_of_jobs(sample.flow.runs for sample in samples),
    )


def _of_jobs(parts: Iterable[Histogram]) -> Range | None:
    return range_of((bucket_seconds(bucket), n) for bucket, n in add_counts(parts).items())


def jobs_in(samples: Sequence[Sample]) -> int | None:
    """None for a bare broker, which misses the jobs that pass between two polls."""
    counts = [
        count
        for sample in samples
        if sample.running.count is not None
        for count in [sample.flow.completions or sample.flow.starts]
        if count is not None
    ]
    return sum(counts) if counts else None


def peak_hour(samples: Sequence[Sample]) -> tuple[int, Ranges] | None:
    """The hour of the day, in UTC, in which jobs wait longest; among equals, the busiest."""
    hours: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        hours[int(sample.at % DAY_S // HOUR_S)].append(sample)

    def load(hour: int) -> tuple[float, float]:
        span = watched_s(hours[hour])
        waited = sum((sample.pending.oldest_s or 0) * sample.span for sample in hours[hour])
        return round(waited / span), (jobs_in(hours[hour]) or 0) / span

    seen = [hour for hour in hours if watched_s(hours[hour]) >= HOUR_S / 2]
    if len(seen) < 2:
        return None
    busiest = max(seen, key=load)
    return busiest, ranges(hours[busiest])


def watched_s(samples: Iterable[Sample]) -> float:
    return sum(sample.span for sample in samples)


def shortfall(samples: Sequence[Sample], usual: Sequence[Sample]) -> Shortfall | None:
    """What is missing before every hour of the day, and enough jobs, have been seen."""
    for_hours, jobs, watched = _until_all_hours(samples, usual), jobs_in(usual), watched_s(samples)
    enough = ENOUGH_IN_A_WEEK if watched >= WEEK_S else ENOUGH_JOBS
    more_jobs = 0 if jobs is None else max(0, enough - jobs)
    if not more_jobs:
        why = "to have seen every hour of the day without a fault"
        summary = f"It needs about {say_duration(for_hours)} more history, {why}."
        return Shortfall(round(for_hours), 0, summary) if for_hours else None
    wanted = counted(more_jobs, "more job")
    if not jobs:
        also = f", and about {say_duration(for_hours)} more history" if for_hours else ""
        summary = f"No job has passed in usual times. It needs {wanted}{also}."
        return Shortfall(round(for_hours) or None, more_jobs, summary)
    for_jobs = more_jobs * watched / jobs
    if watched < WEEK_S and jobs >= ENOUGH_IN_A_WEEK:
        for_jobs = min(for_jobs, WEEK_S - watched)
    more_s = max(for_hours, for_jobs)
    summary = f"It needs about {say_duration(more_s)} more history, for a whole day and {wanted}."
    return Shortfall(round(more_s), more_jobs, summary)


def _until_all_hours(samples: Sequence[Sample], usual: Sequence[Sample]) -> float:
    """How long until the last hour of the day that has not been seen well comes round again."""
    end = samples[-1].at

    def by_hour(chosen: Sequence[Sample]) -> list[float]:
        seconds = [0.0] * 24
        for sample in chosen:
            seconds[int((end - sample.at) % DAY_S // HOUR_S)] += sample.span
        return seconds

    for hours_ago, (well, at_all) in enumerate(zip(by_hour(usual), by_hour(samples), strict=True)):
        # An hour that has had a fault on three days will not be any better on the fourth.
        if well < HOUR_S / 2 and at_all < 2.5 * HOUR_S:
            return max(DAY_S - hours_ago * HOUR_S - well, DAY_S - watched_s(usual))
    return 0.0
