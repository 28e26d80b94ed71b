"""Faults in a seeded order. `make chaos` runs many more of them."""

import os
import random
import sys
import threading
import time

import pytest

from tests.outages.site import health, post, states
from tests.outages.test_own_faults import full, gone, locked
from tests.support.waiting import throughout, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

SEEDS = [int(seed) for seed in os.environ.get("CHAOS_SEEDS", "1").split()]
ROUNDS = int(os.environ.get("CHAOS_ROUNDS", "1"))


def set_clock(file, shift):
    file.with_suffix(".new").write_text(str(shift))
    file.with_suffix(".new").rename(file)


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_acknowledged_is_lost(site, serve, redis_server, tmp_path, seed):
    chance, clock = random.Random(seed), tmp_path / "shift"
    set_clock(clock, 0)
    config = f'{site.config}[sources.far]\nkind = "celery"\nurl = "{redis_server.url}"\n'
    monitor = serve(
        config + '[queues."*"]\nmode = "observe"\n[queues."far/q*"]\nwait = { warn = "2d" }',
        server=f'poll = "300ms"\nredis = "{redis_server.url}"',
        env={"CLOCK_SHIFT": clock},
        program=[sys.executable, "-m", "tests.outages.shifted"],
    )
    assert post([monitor], "crons/live/runs", {"id": "1"})
    runs, deaths, reporting = [], [], threading.Lock()

    def finish_a_run(number):
        if len(runs) < 90 and post(
            [monitor], f"crons/brief/runs/r{number}/finish", {"state": "succeeded"}
        ):
            runs.append(f"r{number}")

    def report_a_death(number):
        """Each on its own queue, from a worker whose clock is anywhere."""
        at, failure = (
            random.Random(number).uniform(-1e9, 1e9),
            {"id": "j", "error": "E", "final": True},
        )
        report = {"process": f"p{number}", "seq": 0, "since": at - 1, "at": at, "worker": "w"}
        report |= {"end": "goodbye", "system": "celery"}
        report["queues"] = {f"q{number}": {"failed": 1, "dead": 1, "failures": [failure]}}
        envelope = {"sent_at": at, "reports": [report]}
        with reporting:
            if len(deaths) < 300 and post([monitor], "reports", envelope):
                deaths.append(f"far/q{number}")

    site.keep_calling(lambda _: post([monitor], "crons/live/runs/1/beat", {}), 0.3)
    stops = [
        site.keep_calling(finish_a_run, 0.4 * ROUNDS),
        site.keep_calling(report_a_death, 0.2 * ROUNDS),
    ]

    def last(least=0.2):
        time.sleep(chance.uniform(least, 2.5))

    def kill():
        monitor.kill()
        monitor.start()

    def store_fault(fault):
        with fault(monitor):
            until(lambda: health(monitor)[0] == 503, 20, "the truth from /healthz")
            last()

    def hang_redis():
        redis_server.freeze()
        last(2)
        redis_server.thaw()

    def lost():
        found = monitor.get("/api/v1/incidents?limit=1000")["incidents"]
        return set(deaths) - {each["target"] for each in found if each["cause"] == "dead_jobs"}

    def step_clock(seconds):
        with reporting:
            # Windows begin afresh after a step back, so what they hold must have been told.
            until(lambda: seconds > 0 or not lost(), 30, lost, every=0.5)
            set_clock(clock, float(clock.read_text()) + seconds)

    faults = [
        *[kill] * 3,
        *(lambda fault=fault: store_fault(fault) for fault in (locked, full, gone)),
        lambda: redis_server.connect().flushall(),
        hang_redis,
        lambda: step_clock(90),
        lambda: step_clock(-90),
    ] * ROUNDS
    chance.shuffle(faults)
    for fault in faults:
        last()
        fault()
    for stop in stops:
        stop()

    until(lambda: health(monitor) == (200, {"status": "ok", "problems": [], "leader": True}), 30)
    kept = {run["id"] for run in monitor.get("/api/v1/crons/brief/runs?limit=1000")["runs"]}
    assert len(runs) > 5 and kept >= set(runs)

    assert len(deaths) > 10
    until(lambda: not lost(), 30, lost, every=0.5)

    def still_running():
        assert states(monitor, "live") == ["running"]

    throughout(still_running, 1)
    assert post([monitor], "crons/dead/runs", {"id": "1"})
    until(lambda: states(monitor, "dead") == ["killed"])
