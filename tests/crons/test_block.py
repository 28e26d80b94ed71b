"""`headway.cron` in Python."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import headway
from tests.crons.harness import DEAD_AFTER, FAST, PATCHES, at
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def here(site, monkeypatch):
    """A site that this very process reports to."""

    def start(config=""):
        started = site(config)
        for name in ("HEADWAY_TOKEN", "HEADWAY_REDIS_URL"):
            monkeypatch.delenv(name, raising=False)
        for name, value in started.env().items():
            monkeypatch.setenv(name, str(value))
        return started

    return start


def test_blocks_and_decorators_sync_and_async(here):
    site = here(f"[crons.job]\n{FAST}")
    with headway.cron("job") as run:
        run.progress("40 of 900 \udc80")
        until(lambda: site.cron()["progress"] == "40 of 900 ?")
        with pytest.raises(headway.Skipped, match="has been going"), headway.cron("job"):
            raise AssertionError("it must not run")
    assert run.fence == 1

    @headway.cron("job")
    def divide(a, b):
        headway.cron.progress("dividing")
        return a / b

    @headway.cron("job")
    async def double(a):
        await asyncio.sleep(0)
        return 2 * a

    assert (divide(6, 3), asyncio.run(double(4))) == (2, 8)
    with pytest.raises(ZeroDivisionError):
        divide(1, 0)
    for code in (0, 5):
        with pytest.raises(SystemExit), headway.cron("job"):
            raise SystemExit(code)
    runs = site.runs()
    assert [(run["state"], run["exit_code"]) for run in runs] == [
        ("succeeded", None),
        ("skipped", None),
        ("succeeded", None),
        ("succeeded", None),
        ("failed", None),
        ("succeeded", None),
        ("failed", 5),
    ]
    assert runs[4]["progress"] == "dividing" and "return a / b" in runs[4]["output"]


def test_a_block_that_times_out_is_broken_into_wherever_it_runs(here):
    site = here('[crons.job]\nmax_runtime = "0.3s"\n')
    handler = signal.getsignal(signal.SIGURG)

    @headway.cron("job")
    def stubborn(pause):
        while True:
            try:
                time.sleep(pause)
            except Exception:
                continue

    async def waiting():
        with pytest.raises(headway.cron.Stopped, match="max_runtime"):
            async with headway.cron("job"):
                await asyncio.Event().wait()
        # A plain `with` in a task must not throw into the event loop.
        with pytest.raises(headway.cron.Stopped), headway.cron("job"):
            await asyncio.Event().wait()
        await asyncio.sleep(0)
        return asyncio.current_task().cancelling()

    on_main = threading.current_thread() is threading.main_thread()
    with pytest.raises(headway.cron.Stopped):
        stubborn(300 if on_main else 0.01)
    with ThreadPoolExecutor(1) as threads, pytest.raises(headway.cron.Stopped):
        threads.submit(stubborn, 0.01).result()
    assert asyncio.run(waiting()) == 0
    assert site.states() == ["timed_out"] * 4
    assert "time.sleep(pause)" in site.runs()[0]["output"]
    assert signal.getsignal(signal.SIGURG) == handler


def test_a_frozen_block_is_stopped_on_waking_even_in_a_long_sleep(site):
    site = site(f"[crons.job]\n{FAST}")
    old = site.python(
        "import headway, time\nwith headway.cron('job'):\n"
        "    print('begun'); time.sleep(300); print('worked')"
    )
    until(lambda: "begun" in old.output(), what=old.output)
    old.signal_all(signal.SIGSTOP)  # Which its stand-in does not get.
    site.reaches("killed")
    site.run()
    old.signal_all(signal.SIGCONT)
    assert old.popen.wait(20) == 1
    assert "Stopped: job: it had been given up for dead" in old.output()
    assert site.states() == ["killed", "succeeded"]


@pytest.mark.parametrize("patch", PATCHES)
def test_a_block_that_holds_the_gil_is_alive_until_it_is_killed(site, patch):
    site = site(f"[crons.job]\n{FAST}")
    holding = site.python(
        f"{PATCHES[patch]}\nimport ctypes, headway\nwith headway.cron('job'):\n"
        "    ctypes.PyDLL(None).sleep(300)"
    )

    def beaten_for():
        return [at(run["last_beat_at"]) - at(run["started_at"]) for run in site.runs()]

    until(lambda: max(beaten_for(), default=0) > DEAD_AFTER, 30, holding.output, every=0.2)
    assert site.states() == ["running"]
    holding.stop(signal.SIGKILL)
    site.reaches("killed")


GREENLETS = """
import headway, threading, time

def job(name, work):
    try:
        with headway.cron(name):
            work()
        print(name, "finished")
    except headway.cron.Stopped:
        print(name, "stopped")

def spin():
    while True:
        pass

def nap():
    while others[0].is_alive() or others[1].is_alive():
        time.sleep(0.05)

others = [threading.Thread(target=job, args=each) for each in (
    ("waits", lambda: time.sleep(300)), ("spins", spin)
)]
for other in others:
    other.start()
job("bystander", nap)
job("waits", lambda: time.sleep(300))
"""


@pytest.mark.parametrize("patch", ["gevent", "eventlet"])
def test_a_timeout_stops_its_own_greenlet_and_no_other(site, patch):
    site = site("".join(f'[crons.{name}]\nmax_runtime = "0.5s"\n' for name in ("waits", "spins")))
    process = site.python(PATCHES[patch] + GREENLETS)
    assert process.popen.wait(60) == 0, process.output()
    told = ["bystander finished", "spins stopped", "waits stopped", "waits stopped"]
    assert sorted(process.output().splitlines()) == told


def test_a_task_that_is_cancelled_while_it_waits_for_its_turn_gives_up(here):
    site = here()
    site.post("job/runs", {"id": "silent"})

    async def impatient():
        async with asyncio.timeout(0.5), headway.cron("job"):
            raise AssertionError("it must not run")

    with pytest.raises(TimeoutError):
        asyncio.run(impatient())
    assert site.states() == ["running"]


def test_mistakes_show_before_anything_runs():
    with pytest.raises(ValueError, match="a cron's name"):
        headway.cron("two words")
    with pytest.raises(TypeError, match="generator"):
        headway.cron("job")(lambda: (yield))
