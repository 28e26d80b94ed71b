"""Turns stored points into the columns of a chart. All pure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from headway.model.figures import Quality
from headway.model.points import Point


class Series(Struct):
    """Columns of one length. Null is unknown, and a row of nulls is a gap in the watch."""

    at: list[float] = []
    oldest_pending_s: list[float | None] = []
    oldest_pending_is: list[Quality] = []
    oldest_running_s: list[float | None] = []
    oldest_running_is: list[Quality] = []
    pending: list[int | None] = []
    pending_is: list[Quality] = []
    arrivals_per_min: list[float | None] = []
    arrivals_is: list[Quality] = []
    completions_per_min: list[float | None] = []
    failures_per_min: list[float | None] = []


def build_series(points: Sequence[Point], width: float, rate_window: float) -> Series:
    """A row for every `width` seconds, with the highest ages and the latest count in them."""
    series = Series()
    for stretch in _unbroken(points, width):
        if series.at:
            _add_row(series, [Point((series.at[-1] + stretch[0].at) / 2)], [])
        first = end = 0
        for _, group in groupby(stretch, key=lambda point: point.at // width):
            period = list(group)
            end += len(period)
            while stretch[first].at <= period[-1].at - rate_window and first < end - len(period):
                first += 1
            _add_row(series, period, stretch[first:end])
    return series


def highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def per_minute(points: Sequence[Point], count: Callable[[Point], int | None]) -> float | None:
    jobs = seconds = 0.0
    for point in points:
        if point.span and (known := count(point)) is not None:
            jobs += known
            seconds += point.span
    return round(60 * jobs / seconds, 3) if seconds else None


def _unbroken(points: Sequence[Point], width: float) -> Iterator[Sequence[Point]]:
    start = 0
    for index in range(1, len(points)):
        point = points[index]
        # A rolled-up point does not say where in its period a hole was; a small one is not shown.
        if not point.span or point.at - point.span - points[index - 1].at > width / 2:
            yield points[start:index]
            start = index
    if points:
        yield points[start:]


def _add_row(series: Series, period: list[Point], trailing: Sequence[Point]) -> None:
    last = period[-1]
    waited = max(period, key=lambda point: _rank(point.highest_wait_s))
    ran = max(period, key=lambda point: _rank(point.highest_run_s))
    arrivals = per_minute(trailing, lambda point: point.flow.arrivals)
    # A source that sees only a backlog misses the jobs that pass between two polls.
    doubtful = last.flow.derived or last.running.count is None
    series.at.append(round(last.at, 3))
    series.oldest_pending_s.append(waited.highest_wait_s)
    series.oldest_pending_is.append(_quality(waited.highest_wait_s, waited.pending.oldest_is))
    series.oldest_running_s.append(ran.highest_run_s)
    series.oldest_running_is.append(_quality(ran.highest_run_s, ran.running.oldest_is))
    series.pending.append(last.pending.count)
    series.pending_is.append(last.pending.count_is)
    series.arrivals_per_min.append(arrivals)
    series.arrivals_is.append(_quality(arrivals, "estimate" if doubtful else "exact"))
    series.completions_per_min.append(per_minute(trailing, lambda point: point.flow.completions))
    series.failures_per_min.append(per_minute(trailing, _failures))


def _failures(point: Point) -> int | None:
    """None seen is not none, where no outcome can be seen at all."""
    flow = point.flow
    return None if flow.completions is None and not flow.failures else flow.failures


def _rank(age: float | None) -> float:
    return -1 if age is None else age


def _quality(value: float | None, of_last_poll: Quality) -> Quality:
    if value is None:
        return "unknown"
    return "at_least" if of_last_poll == "unknown" else of_last_poll
