import sys
import textwrap

import pytest

from tests.sdk.collector import Collector


@pytest.fixture
def collector():
    with Collector() as server:
        yield server
    assert server.refusals == []


@pytest.fixture
def sdk_env(collector, tmp_path):
    return {"HEADWAY_URL": collector.url, "HEADWAY_STATE_DIR": tmp_path / "state"}


@pytest.fixture
def script(spawn, sdk_env, tmp_path):
    """Start Python on some source, in a process that reports to the collector."""

    def start(source, **env):
        path = tmp_path / "app.py"
        path.write_text("import os, sys, time, headway\n" + textwrap.dedent(source))
        return spawn(sys.executable, path, env={**sdk_env, **env})

    return start


@pytest.fixture
def run(script):
    """Run some source to its end, and return its output."""

    def finish(source, status=0, **env):
        process = script(source, **env)
        assert process.popen.wait(60) == status, process.output()
        assert "Headway missed" not in process.output(), process.output()
        return process.output()

    return finish
