import msgspec
from msgspec.structs import astuple

from headway.model.figures import figure
from headway.model.points import Point
from headway.model.samples import Flow, Sample, merge
from headway.web.api.series import build_series
from tests.web.stage import sample


def series_of(samples, width=5, rate_window=5):
    stored = msgspec.msgpack.encode(samples)
    series = build_series(msgspec.msgpack.decode(stored, type=list[Point]), width, rate_window)
    assert len({len(column) for column in astuple(series)}) == 1
    return series


def test_an_unbroken_watch_has_no_gap():
    series = series_of([sample(at) for at in (100, 105, 110)])
    assert series.at == [100, 105, 110]
    assert (series.arrivals_per_min, series.completions_per_min) == ([120] * 3, [60] * 3)


def test_a_restart_is_a_gap_and_its_first_poll_has_no_rate():
    series = series_of([sample(100), sample(106, span=0), sample(111)], rate_window=60)
    assert series.oldest_pending_s == [1, None, 1, 1]
    assert series.arrivals_per_min == [120, None, None, 120]


def test_a_hole_between_rolled_up_samples_is_a_gap():
    series = series_of([sample(60, span=60), sample(120, span=60), sample(600, span=60)], 60)
    assert series.oldest_pending_s == [1, 1, None, 1]


def test_a_peak_survives_roll_up_and_thinning():
    minute = merge([sample(5 * n, wait=400 if n == 3 else 2) for n in range(1, 13)])
    series = series_of([minute, sample(120, span=60), sample(180, span=60)], width=300)
    assert series.oldest_pending_s == [400]


def test_unknown_is_null_and_an_empty_queue_is_zero():
    series = series_of(
        [Sample(100, 5), Sample(105, 5, pending=figure(0, None), flow=Flow(0, 0, 0))]
    )
    assert series.oldest_pending_s == series.completions_per_min == [None, 0]
    assert series.failures_per_min == [None, 0]
    assert series.oldest_pending_is == ["unknown", "exact"]


def test_qualities_are_kept():
    pending = figure(9, 30, count_is="at_least", oldest_is="at_least")
    series = series_of([Sample(100, 5, pending, figure(0, 0), flow=Flow(4, derived=True))])
    assert series.oldest_pending_is == series.pending_is == ["at_least"]
    assert series.arrivals_is == ["estimate"]


def test_rates_are_averaged_over_their_window():
    samples = [sample(100 + 5 * n, arrivals=20 * (n == 1)) for n in range(5)]
    assert series_of(samples, rate_window=10).arrivals_per_min == [0, 120, 120, 0, 0]
