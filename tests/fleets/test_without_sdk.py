"""What a bare URL alone gives."""

import json

import pytest

from tests.fleets.watch import config_for
from tests.support.processes import run_headway

pytestmark = pytest.mark.slow


@pytest.fixture
def sdk():
    return False


def check(*args):
    result = run_headway("check", *args, "--json")
    assert not result.stderr
    (queue,) = json.loads(result.stdout)["queues"]
    return result.returncode, queue


def test_check_finds_a_queue_that_nobody_serves(fleet, tmp_path):
    fleet.enqueue(5)
    status, queue = check(fleet.url, "--for", "1s")
    assert (status, queue["id"], queue["pending"]["count"]) == (0, f"{fleet.kind}/mail", 5)
    assert queue["pending"]["oldest_is"] == ("at_least" if fleet.kind == "celery" else "exact")
    assert queue["limits"]["wait"] == {"warn_s": 60, "critical_s": 300, "default": True}
    config = tmp_path / "tight.toml"
    config.write_text(config_for(fleet, warn=0.5, critical=1))
    status, queue = check("-c", config, "--for", "2s")
    assert (status, queue["cause"]) == (2, "no_consumer")


def test_frozen_pool(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up()
    fleet.freeze_pool()
    watch.names("stalled", "hung")


def test_arrivals_above_capacity(fleet, watching):
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    fleet.traffic(16)
    watch.names("overloaded", seconds=20)


def test_job_that_always_fails(fleet, watching):
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    job = fleet.enqueue(kind="fails", back_off=1)
    watch.until(lambda q: (q["max_attempts"] or 0) > 3)
    assert watch.names("poison")[1]["subject"] == job
