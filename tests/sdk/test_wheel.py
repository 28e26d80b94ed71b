"""headway-sdk, installed alone in an environment of its own."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

from headway.cli.run import command as run_command
from tests.fleets.fleets import FLEETS
from tests.fleets.watch import Watch
from tests.support import old_versions
from tests.support.processes import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound, pytest.mark.xdist_group("sdk-wheel")]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", ROOT / "packaging/sdk"], check=True, capture_output=True)
    return folder


def run(folder, program, *args, **env):
    env |= {"HEADWAY_STATE_DIR": str(folder)}
    command = [folder / "bin" / program, *args]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_it_needs_nothing_else(alone, serve):
    site = next(alone.glob("lib/*/site-packages"))
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == [
        "headway",
        "headway_sdk",
    ]
    every_name = "import headway; [getattr(headway, name) for name in headway.__all__]"
    assert run(alone, "python", "-c", every_name).stderr == ""
    assert run(alone, "headway", "probe", "--stuck-after=1m").returncode == 0
    monitor = serve()
    run(alone, "headway", "run", "job", "--", "/bin/sh", "-c", "exit 7", HEADWAY_URL=monitor.url)
    assert monitor.get("/api/v1/crons/job/runs")["runs"][0]["exit_code"] == 7
    refused = run(alone, "headway", "serve")
    assert (refused.returncode, "only headway-sdk is installed" in refused.stderr) == (3, True)


def test_its_help_names_every_option_of_run(alone):
    shown = run(alone, "headway", "run", "--help").stderr.split()
    public = [each for each in run_command.params if not getattr(each, "hidden", False)]
    options = [name for each in public for name in each.opts if name.startswith("-")]
    assert [name for name in options if name not in shown] == []


def test_both_wheels_have_the_version_of_the_changelog():
    """pip leaves an install as it is when a wheel or a git URL has the same version."""
    files = (ROOT / "pyproject.toml", ROOT / "packaging/sdk/pyproject.toml")
    versions = {tomllib.loads(file.read_text())["project"]["version"] for file in files}
    assert versions == {re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0]}


@pytest.mark.parametrize(
    ("system", "pins"), [("celery", old_versions.CELERY_5_3), ("rq", old_versions.RQ_1)]
)
def test_it_reports_from_the_oldest_supported_workers(alone, tmp_path, serve, system, pins):
    site = next(alone.glob("lib/*/site-packages"))
    path = os.pathsep.join(map(str, (site, old_versions.install(pins), ROOT)))
    with FLEETS[system](tmp_path) as fleet:
        fleet.start_workers(PYTHONPATH=path)
        watch = Watch(fleet, serve)
        watch.warm_up(back_off=1)
        fleet.mail_api.refuse()
        assert watch.names("dependency")[1]["subject"] == "mail-api"
