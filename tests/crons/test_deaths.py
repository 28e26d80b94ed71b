"""Real runs that are killed, with the default beat: only a report can end them in time."""

import os
import signal
import subprocess

import pytest

from tests.support.processes import HEADWAY, environment
from tests.support.waiting import until

pytestmark = pytest.mark.slow

BLOCK = """
import logging, os, sys, threading, time, headway
logging.basicConfig(format="%(message)s")
with headway.cron("block"):
    print("x" * 40_000, file=sys.stderr)
    for n in range(5000):
        logging.warning("row %d", n)
    other = threading.Thread(target=logging.warning, args=["somebody else's"])
    other.start(), other.join()
    open("ready", "w").write("yes")
    while not os.path.exists("die"):
        time.sleep(0.05)
    print("last words", file=sys.stderr)
    os.kill(os.getpid(), 9)
"""
CLOSES_ALL = """
import os, sys, time, headway
with headway.cron("closer"):
    print("before", file=sys.stderr)
    os.closerange(3, 1000)
    time.sleep(1)
assert "write" not in vars(sys.stderr)
"""


def last(site, name):
    return (site.runs(name) or [{"state": None, "output": None}])[-1]


def test_a_killed_wrapper_or_block_is_reported_with_its_last_words(site):
    site = site()
    job = "echo first >&2; until [ -e die ]; do sleep 0.05; done; echo last words >&2; sleep 0.2; "
    job += "kill -9 $PPID; sleep 300"
    site.begin(job, "file")
    piped = subprocess.Popen(
        [*HEADWAY, "run", "pipe", "--per-host", "--", "sh", "-c", job],
        cwd=site.folder,
        env=environment(**site.env()),
        stderr=subprocess.PIPE,
    )
    block, closer = site.python(BLOCK), site.python(CLOSES_ALL)
    site.written("ready", block)
    # The beats bring it, for the case that the whole host goes.
    for name, text in [("file", "first\n"), ("pipe", "first\n"), ("block", "row 4999\n")]:
        until(lambda name=name, text=text: (last(site, name)["output"] or "").endswith(text))
    (site.folder / "die").touch()
    for name in ("file", "pipe", "block"):
        until(lambda name=name: last(site, name)["state"] == "killed", 30)
        run = last(site, name)
        assert run["output"].endswith("\nlast words\n") and "somebody" not in run["output"]
        assert "out-of-memory" in run["reason"]
    assert piped.communicate()[1] == b"first\nlast words\n"
    assert closer.popen.wait(20) == 0
    run = last(site, "closer")
    assert (run["state"], run["late_result"], run["output"]) == ("succeeded", None, "before\n")


def test_a_signal_that_ends_the_command_is_named(site):
    site = site()
    site.begin("echo $$ > pid; exec sleep 300")
    os.kill(int(site.written("pid")), signal.SIGTERM)
    site.reaches("killed")
    assert site.runs()[0]["reason"] == "ended by signal 15 (SIGTERM)"
