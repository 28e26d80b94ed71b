"""The same job, with and without Headway, sees the same process and ends in the same way."""

import json
import os
import re
import shlex
import signal
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT, Process
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound]

NOBODY = 65534
UNIQUE = r"[0-9a-f-]{32,36}|pymp?-[\w-]+"
"""Ids, and billiard's temporary files."""
CELERY = "-m celery -q -A tests.sdk.twins.celery_app worker -c 2 -n w@test"
CELERY += " --without-mingle --without-gossip --without-heartbeat"
DRAMATIQ = "tests.sdk.twins.dramatiq_app -p 1 -t 1"
LOOP = "-m tests.sdk.twins.loop"
POOLS = ("prefork", "threads", "solo", "gevent", "eventlet")
WORKERS = {
    **{pool: f"{CELERY} -P {pool}" for pool in POOLS},
    "rq": "-m tests.sdk.twins.rq_worker",
    "dramatiq": f"-m dramatiq {DRAMATIQ}",
    "dramatiq-gevent": f"{Path(sys.executable).with_name('dramatiq-gevent')} {DRAMATIQ}",
    "loop": LOOP,
    "loop-gevent": f"{LOOP} gevent",
    "loop-eventlet": f"{LOOP} eventlet",
}

BARE = "unset HOME LANG"
READ_ONLY = "mount -t tmpfs -o ro none $HEADWAY_STATE_DIR"
FULL = "mount -t tmpfs -o size=16k none $HEADWAY_STATE_DIR"
FULL += "; head -c 16k /dev/zero > $HEADWAY_STATE_DIR/filler"


def readable():
    """Celery imports much after `--uid`, and Python or the clone may be where only root can go."""
    lines, paths = [], []
    python = Path(sysconfig.get_path("stdlib"))
    folders = ROOT, ROOT / "src", python, python / "lib-dynload", sysconfig.get_path("purelib")
    for number, folder in enumerate(folders):
        paths.append(f"$HEADWAY_STATE_DIR/{number}")
        lines += [f"mkdir -p {paths[-1]}", f"mount --bind {shlex.quote(str(folder))} {paths[-1]}"]
    return "; ".join([*lines, f"export PYTHONPATH={':'.join(paths)}"])


HOSTILE = {
    "loop, with no locale or home": (LOOP, BARE),
    "loop, on a read-only disk": (LOOP, READ_ONLY),
    "loop, on a full disk": (LOOP, FULL),
    "loop, as a dropped user": (f"{LOOP} {NOBODY}", ""),
    "prefork, bare and as a dropped user": (f"{CELERY} --uid {NOBODY}", f"{BARE}; {readable()}"),
    "gevent, bare and on a read-only disk": (WORKERS["gevent"], f"{BARE}; {READ_ONLY}"),
    "rq, bare and on a full disk": (WORKERS["rq"], f"{BARE}; {FULL}"),
}


class Twin:
    def __init__(self, folder, broker, command):
        self.folder = folder
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "broker").write_text(broker)
        if folder.name == "watched":
            (folder / "watched").touch()
        self.process = Process(command, folder.with_suffix(".log"), cwd=folder)

    def look(self):
        (self.folder / "look").touch()
        until((self.folder / "seen").exists, 60, self.process.output)
        return json.loads(re.sub(UNIQUE, "~", (self.folder / "seen").read_text()))

    def stop(self):
        """Ask for a shutdown while the job runs. Returns the status and the lines of output."""
        self.process.popen.send_signal(signal.SIGTERM)
        (self.folder / "finish").touch()
        status = self.process.popen.wait(60)
        text = re.sub(rf"{UNIQUE}|\d+", "~", self.process.output())
        # Dramatiq's supervisor runs no job, and its lines depend on when the signal meets it.
        lines = (line for line in text.splitlines() if "[dramatiq.MainProcess]" not in line)
        return status, sorted(filter(None, lines))


@pytest.fixture
def compare(collector, redis_server):
    twins = []

    def run(arguments, preparation=""):
        apart = ["unshare", "--mount"] if "mount" in preparation else []
        if (apart or str(NOBODY) in arguments) and os.geteuid():
            pytest.skip("only root can mount, or change its user")
        env = {"PATH": os.defpath, "PYTHONPATH": ROOT, "HOME": base, "LANG": "C.UTF-8"}
        env |= {"HEADWAY_URL": collector.url, "HEADWAY_STATE_DIR": state}
        env |= {"PYTHONUNBUFFERED": 1, "dramatiq_worker_timeout": 100}
        command = [*apart, "env", "-i", *(f"{name}={value}" for name, value in env.items())]
        command += ["sh", "-ec", f'{preparation}\nunset PWD; exec "$@"', "-"]
        command += [sys.executable, *arguments.split()]
        for database, name in enumerate(("plain", "watched")):
            broker = f"redis://127.0.0.1:{redis_server.port}/{database}"
            twins.append(Twin(base / name, broker, command))
        plain, watched = twins
        # By now the SDK has its thread, its file and its connection.
        until(collector.running, 60, watched.process.output)
        assert watched.look() == plain.look()
        assert watched.stop() == plain.stop()
        assert "the job has ended" in watched.process.output()
        until(lambda: collector.total("q", "succeeded") == 1)
        assert {report.unfollowed for report in collector.reports} == {None}
        assert collector.ends("died") == []
        return state

    with tempfile.TemporaryDirectory() as name:  # A dropped user cannot enter `tmp_path`.
        base = Path(name)
        base.chmod(0o755)
        state = base / "state"
        state.mkdir()
        state.chmod(0o1777)
        yield run
        for twin in twins:
            twin.process.kill()


@pytest.mark.parametrize("worker", WORKERS)
def test_on_an_ordinary_host(compare, worker):
    compare(WORKERS[worker])


@pytest.mark.parametrize("case", HOSTILE)
def test_on_a_hostile_host(compare, case):
    state = compare(*HOSTILE[case])
    if "dropped" in case:
        assert list(state.glob(f"headway-{NOBODY}-*"))


def test_a_state_file_that_is_cut_short_harms_no_job(run, collector):
    run("""
        import pathlib
        for _ in range(3):
            with headway.job("q"):
                for path in pathlib.Path("state").glob("*/*"):
                    os.truncate(path, 0)
    """)
    assert collector.total("q", "succeeded") == 3


def test_a_job_may_close_every_descriptor_and_open_its_own(script, collector, tmp_path):
    process = script("""
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.02)

        with headway.job("q"):
            wait_for("close")
            os.closerange(3, 100)
            own = [open(f"own-{number}", "w") for number in range(10)]
        wait_for("finish")
        for file in own:
            file.write("mine")
    """)
    until(lambda: collector.requests)
    (tmp_path / "close").touch()
    until(lambda: collector.total("q", "succeeded"), 30, process.output)
    (tmp_path / "finish").touch()
    assert process.popen.wait(30) == 0
    assert [path.read_text() for path in tmp_path.glob("own-*")] == ["mine"] * 10


def test_state_is_for_its_owner_alone(script, tmp_path):
    state = tmp_path / "new" / "state"
    script("os.umask(0)\nwith headway.job('q'): time.sleep(60)", HEADWAY_STATE_DIR=state)
    (file,) = until(lambda: list(state.glob("*/*")))
    modes = [path.stat().st_mode & 0o777 for path in (state.parent, state, file.parent, file)]
    assert modes == [0o700, 0o700, 0o700, 0o600]


def test_jobs_run_where_the_sdk_can_no_longer_be_imported(run):
    output = run("""
        sys.modules["inspect"] = None  # As after a change to a user who cannot read it.
        for _ in range(2):
            with headway.job("q", id=1):
                headway.dependency("api")(print)("ran")
                headway.done()
    """)
    assert (output.split().count("ran"), output.count("headway.job does nothing")) == (2, 1)


def test_the_application_s_tracers_see_no_report(run, collector):
    output = run("""
        import http.client
        http.client.HTTPConnection.putrequest = print
        with headway.job("q"):
            pass
    """)
    assert (output, collector.total("q", "succeeded")) == ("", 1)
