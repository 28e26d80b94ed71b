import subprocess
import sys
from contextlib import closing

import pytest

from tests.sources.drivers import CeleryDriver, RqDriver, SqlDriver
from tests.sources.systems import SYSTEMS
from tests.support import old_versions
from tests.support.processes import environment

RQ_VERSIONS = ["rq", "rq1"]
DATABASES = ["sqlite", "postgres", "mariadb"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave out the shared tests that a system `cannot` pass, and keep a `group` in one process."""
    for item in list(items):
        name = item.callspec.params.get("app") if hasattr(item, "callspec") else None
        if driver := SYSTEMS.get(name):
            if item.originalname in driver.cannot:
                items.remove(item)
            if driver.group:
                item.add_marker(pytest.mark.xdist_group(driver.group))
                item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def rq_apps():
    """One process for each version of RQ, since a process can import only one."""
    apps = {}

    def app(version):
        if version not in apps:
            env = old_versions.environment_with(old_versions.RQ_1) if version == "rq1" else {}
            command = [sys.executable, "-m", "tests.sources.rq_app"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            apps[version] = subprocess.Popen(command, env=environment(**env), **pipes)
            apps[version].env = env
        return apps[version]

    yield app
    for process in apps.values():
        process.kill()
        process.communicate()


def make_driver(name, request):
    fixture = request.getfixturevalue
    if name in SYSTEMS:
        return SYSTEMS[name](request)
    if name == "celery":
        return CeleryDriver(fixture("redis_server"))
    if name in RQ_VERSIONS:
        return RqDriver(fixture("redis_server"), fixture("rq_apps")(name), fixture("spawn"))
    driver = make_database(name, request).create()
    driver.reader_url = driver.server and driver.reader("jobs")
    return driver


def make_database(name, request):
    if name == "sqlite":
        return SqlDriver(f"sqlite:///{request.getfixturevalue('tmp_path')}/app.db")
    server = request.getfixturevalue(name)
    return SqlDriver(server.new_database(), server)


@pytest.fixture(params=["celery", *RQ_VERSIONS, *DATABASES, *SYSTEMS])
def app(request):
    with closing(make_driver(request.param, request)) as driver:
        yield driver


@pytest.fixture
def celery(request):
    with closing(make_driver("celery", request)) as driver:
        yield driver


@pytest.fixture(params=RQ_VERSIONS)
def rq(request):
    with closing(make_driver(request.param, request)) as driver:
        yield driver


@pytest.fixture(params=DATABASES)
def database(request):
    """With no table yet."""
    with closing(make_database(request.param, request)) as driver:
        yield driver


@pytest.fixture
def sqlite(request):
    with closing(make_database("sqlite", request)) as driver:
        yield driver
