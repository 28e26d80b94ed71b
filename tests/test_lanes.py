"""The lanes, in a run of a small suite with the project's own settings."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT, environment

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound]

SUITE = """
import time, pytest

def note(text):
    with open("order", "a") as file:
        print(text, file=file)

@pytest.mark.slow
@pytest.mark.parametrize("n", range(6))
def test_waits(n):
    note("deadline")

@pytest.mark.slow
@pytest.mark.cpu_bound
def test_computes():
    time.sleep(2)
    note("computed")

def test_fails():
    note("failed")
    assert False
"""


def test_deadlines_wait_for_the_first_lane_and_each_test_runs_once(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    options = ["-c", ROOT / "pyproject.toml", "--rootdir", tmp_path, "-p", "tests.support.lanes"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-n", "3", "--basetemp=tmp", "test_suite.py"],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "1 failed, 7 passed" in done.stdout.splitlines()[-1], done.stdout
    order = (tmp_path / "order").read_text().split()
    assert (sorted(order[:2]), order[2:]) == (["computed", "failed"], ["deadline"] * 6)
