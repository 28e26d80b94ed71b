import os
import signal

import pytest

from tests.support import servers
from tests.support.monitor import Monitor
from tests.support.processes import Process

pytest_plugins = ["tests.support.lanes"]

# A shell starts background jobs with Ctrl-C ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HEADWAY_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which is a failure here: {report.longrepr}"
    return report


@pytest.fixture
def redis_server():
    with servers.Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with servers.MariaDB() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def spawn(tmp_path):
    """Start a command in the background. It and its children end with the test."""
    started = []

    def start(*command, env=None):
        log = tmp_path / f"process-{len(started)}.log"
        started.append(Process(command, log, env, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def serve(tmp_path):
    """Start `headway serve`. A traceback in its log fails the test."""
    started = []

    def start(config="", **options):
        started.append(Monitor(tmp_path, config, **options))
        return started[-1].start()

    yield start
    for monitor in started:
        monitor.kill()
    for monitor in started:
        assert "Traceback" not in monitor.process.output(), monitor.process.output()
