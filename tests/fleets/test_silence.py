"""Harmless events, on real workers, must raise nothing."""

import pytest

from tests.fleets.watch import WARN

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("sdk", [True, False])
def test_burst_drains_past_warn_through_a_restart_of_the_monitor(fleet, watching):
    fleet.start_workers()
    watch = watching(critical=120)
    watch.warm_up(1)
    fleet.enqueue(80)
    watch.stays_silent(until=lambda q: q["cause"] == "draining" and q["drain_s"])
    watch.stays_silent(until=lambda q: q["pending"]["oldest_s"] > WARN)
    assert watch.monitor.process.stop() == 0
    watch.monitor.start()
    watch.stays_silent(until=lambda q: q["pending"]["count"] == 0)
    watch.stays_silent(1)


def test_future_jobs_idleness_and_a_warm_restart(fleet, watching):
    (worker,) = fleet.start_workers()
    watch = watching(warn=6, critical=8)
    fleet.enqueue()
    fleet.enqueue(20, delay=3600)
    watch.stays_silent(until=lambda q: q["scheduled"]["count"] == 20)
    # Celery puts the future jobs back on the list, where they look like a backlog.
    fleet.stop_worker(worker)
    watch.stays_silent(9)
    assert (watch.seen[-1]["pending"]["count"], watch.seen[-1]["cause"]) == (0, "idle")
    (worker,) = fleet.start_workers()
    fleet.traffic(3)
    watch.stays_silent(until=lambda q: q["completions_per_min"])
    fleet.start_workers(wait=False)
    fleet.stop_worker(worker)
    watch.stays_silent(8)
    assert watch.seen[-1]["scheduled"]["count"] == 20
