"""`headway.job` under gevent and eventlet."""

import ssl

import pytest
import trustme

from tests.sdk.collector import Collector
from tests.support.processes import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PATCHES = {
    "gevent": "import gevent as green, gevent.monkey; gevent.monkey.patch_all()\n",
    "eventlet": (
        "import warnings; warnings.simplefilter('ignore')\n"
        "import eventlet as green; green.monkey_patch(); warnings.resetwarnings()\n"
    ),
}
IMPORT = "from headway import dependency, job\n"
ONE_JOB = "with headway.job('first'): pass\n"

HANGS = """
import socket, urllib.request
mute = socket.create_server(("127.0.0.1", 0))
port = mute.getsockname()[1]
print("port", port)

def fetch():
    urllib.request.urlopen(f"http://127.0.0.1:{port}/")

def listen():
    socket.create_connection(("127.0.0.1", port)).recv(1)

def nap():
    with dependency("ledger"):
        time.sleep(60)

def work(call):
    with job("q", id=call.__name__), green.Timeout(3.2):
        call()

def quietly(call):
    try:
        work(call)
    except green.Timeout:
        pass

greenlets = [green.spawn(quietly, call) for call in (fetch, listen, nap)]
[each.get() if hasattr(each, "get") else each.wait() for each in greenlets]
"""


@pytest.fixture(params=PATCHES)
def patch(request):
    return PATCHES[request.param]


@pytest.mark.parametrize("when", ["before", "after the import", "after a job"])
def test_each_greenlet_has_its_own_stack_and_service(run, collector, patch, when):
    opening = {"before": "", "after the import": IMPORT, "after a job": ONE_JOB}[when]
    output = run(opening + patch + IMPORT + HANGS)
    assert "Warning" not in output
    port = output.partition("port ")[2].split()[0]
    expected = {
        "fetch": f"http 127.0.0.1:{port}",
        "listen": f"connection 127.0.0.1:{port}",
        "nap": "ledger",
    }
    seen = {job.id: job for job in collector.running() if job.stack}
    assert {name: job.dependency for name, job in seen.items()} == expected
    failures = collector.failures("q")
    assert {name: failure.dependency for name, failure in failures.items()} == expected
    for name in expected:
        assert seen[name].stack[0].endswith(" in quietly")
        assert seen[name].stack[2].endswith(f" in {name}")
        assert failures[name].where.endswith(f" in {name}")


def test_a_job_that_never_yields_is_still_reported(script, collector, patch):
    blocks = """
from headway.sdk.native import unpatched
def work():
    with job("q"):
        unpatched("time", "sleep")(60)
green.spawn(work)
time.sleep(60)
"""
    script(patch + IMPORT + blocks)
    stack = until(lambda: next((job.stack for job in collector.running() if job.stack), None), 30)
    assert stack[-1].endswith(" in work")


def test_a_greenlet_that_is_killed_has_not_failed(run, collector, patch):
    kills = """
def work():
    with job("q"):
        time.sleep(60)
victim = green.spawn(work)
time.sleep(0.01)
victim.kill()
"""
    run(patch + IMPORT + kills)
    assert collector.counts("q") == {"started": 1, "first_starts": 1}


def test_an_outage_is_logged_by_the_application_s_own_thread(run, patch):
    logs = """
import logging
from headway.sdk.native import thread_id
main = thread_id()
logging.getLogger("headway").addFilter(lambda record: print("main:", thread_id() == main))
"""
    output = run(patch + logs + ONE_JOB, HEADWAY_URL=f"http://127.0.0.1:{free_port()}")
    assert output == "main: True\n"


@pytest.mark.parametrize("patch", ["", *PATCHES.values()], ids=["plain", *PATCHES])
def test_reports_go_over_tls(script, tmp_path, patch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = Collector()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    waits = "while not os.path.exists('heard'): time.sleep(0.05)\n"
    with server:
        env = {"HEADWAY_URL": f"https://localhost:{server.server_port}"}
        process = script(patch + ONE_JOB + waits, SSL_CERT_FILE=tmp_path / "ca.pem", **env)
        until(lambda: len(server.requests) > 1, 30, process.output)
        (tmp_path / "heard").touch()
        assert (process.popen.wait(30), process.output()) == (0, "")
    assert server.total("first", "succeeded") == 1
