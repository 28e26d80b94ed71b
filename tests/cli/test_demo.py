"""The demo, from a wheel installed outside the checkout, so that packaging is proved too."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import HEADWAY, ROOT, free_port, listening
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def are_gone(pids):
    def is_gone(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
        except OSError:
            return True

    return all(map(is_gone, pids))


def test_the_demo_from_a_wheel_names_every_act(spawn, tmp_path):
    site, temp = tmp_path / "site", tmp_path / "temp"
    temp.mkdir()
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, ROOT]
    subprocess.run(pip, check=True, capture_output=True)
    assert (site / "headway/web/templates").is_dir()
    listen = f"127.0.0.1:{free_port()}"
    env = {"PYTHONPATH": site, "TMPDIR": temp}
    demo = spawn(*HEADWAY, "demo", "--listen", listen, "--exit-after", "75s", env=env)
    children = until(lambda: "Overload." in demo.output() and demo.family(), 90, demo.output)
    assert demo.popen.wait(90) == 0
    summary = demo.output().partition("What Headway said:")[2]
    for act, said in {
        "healthy": "ok, flowing",
        "long report": "ok, flowing",
        "burst": "ok, draining",
        "declined cards": "ok, flowing",
        "bad deploy": "warning, failing",
        "stall": "(warning|critical), stalled",
        "dependency down": "(warning|critical), dependency",
        "poison": "warning, poison",
        "overload": "(warning|critical), overloaded",
        "cron crash": "killed, then ok",
    }.items():
        assert re.search(f"{act} +{said}", summary), demo.output()
    assert re.search(r"shop/billing: warning.*KeyError", demo.output())
    assert len(children) >= 6
    assert are_gone(children)
    assert list(temp.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_however_the_demo_ends_its_workers_do(spawn, tmp_path, number):
    port = free_port()
    demo = spawn(*HEADWAY, "demo", "--listen", f"127.0.0.1:{port}", env={"TMPDIR": tmp_path})
    until(lambda: listening(port) and "Burst." in demo.output(), 60, demo.output)
    children = demo.family()
    assert demo.stop(number) == (0 if number == signal.SIGINT else -number)
    until(lambda: are_gone(children))
    assert "Traceback" not in demo.output()
