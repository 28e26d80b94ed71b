"""`headway probe` fails only where a restart would help. No monitor runs in these tests."""

import subprocess
import sys
import time

import pytest

from headway.sdk.draft import Draft
from headway.sdk.host import state_folder
from headway.sdk.state_file import StateFile
from tests.support.processes import environment, run_headway
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow
STRICT = ("--stuck-after", "1.5s")


@pytest.fixture
def probe(fleet):
    return lambda *args: run_headway("probe", *args, env={"HEADWAY_STATE_DIR": fleet.folder})


def passes(probe, *args, seconds=3):
    def check():
        result = probe(*args)
        assert (result.returncode, result.stdout.count(": ok")) == (0, 1), result

    throughout(check, seconds, every=0.3)


def fails(probe):
    return until(lambda: (result := probe(*STRICT)).returncode == 1 and result.stdout, every=0.3)


@pytest.mark.parametrize("system", ["celery"])
def test_a_frozen_pool_fails_while_its_main_process_answers_pings(fleet, probe):
    (worker,) = fleet.start_workers(slots=2)
    until(lambda: ": ok" in probe().stdout)
    fleet.freeze_pool()
    passes(probe, *STRICT, seconds=2)
    fleet.enqueue(4)
    assert "holds work, and has started none" in fails(probe)
    ping = [sys.executable, "-m", "celery", "-b", fleet.url, "inspect", "ping", "-t", "3"]
    assert b"pong" in subprocess.run(ping, env=environment(), capture_output=True).stdout
    worker.kill()
    result = until(lambda: (result := probe(*STRICT)).returncode == 0 and result)
    assert "No instrumented worker" in result.stdout
    assert list(fleet.folder.glob("headway-*/*.ledger*")), "the dead worker's files are there"


def test_a_long_job_counts_only_with_the_flag_and_never_in_a_dependency(fleet, probe):
    fleet.start_workers()
    fleet.enqueue(kind="long")
    fleet.enqueue(3)
    assert "has run for" in fails(probe)
    assert probe().returncode == 0
    fleet.mail_api.hang()
    fleet.switch("let-go")
    until(lambda: probe(*STRICT).returncode == 0)
    passes(probe, *STRICT)


def test_the_wait_for_a_broker_is_not_held_against_a_worker_afterwards(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADWAY_STATE_DIR", str(tmp_path))
    now = time.monotonic()
    draft = Draft({"process": "p", "parent": None, "worker": "w1"}, now - 100, 0)
    for ago, excused in ((100, False), (99, True), (9, False)):
        draft.apply(("describe", now - ago, {"holds": ["j1"], "excused": excused}))
    file = StateFile(state_folder(), draft)
    env = {"HEADWAY_STATE_DIR": tmp_path}
    statuses = [run_headway("probe", "--stuck-after", s, env=env).returncode for s in ("90s", "5s")]
    file.remove()
    assert statuses == [0, 1]


@pytest.mark.parametrize("system", ["celery"])
def test_a_broker_outage_passes(fleet, probe):
    fleet.start_workers()
    fleet.enqueue(40)
    until(lambda: ": ok" in probe().stdout)
    fleet.broker.freeze()
    passes(probe, *STRICT, seconds=5)
    fleet.broker.kill()
    passes(probe, *STRICT)
    fleet.broker.start()


def test_a_bad_duration_is_refused():
    result = run_headway("probe", "--stuck-after", "soon")
    assert (result.returncode, '"soon" is not a duration' in result.stderr) == (3, True)
