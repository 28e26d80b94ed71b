"""Celery's gevent and eventlet pools, watched by a real server."""

import socket
import sys

import pytest

from headway.sources.celery.queue import BLIND_SPOT
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def site(serve, spawn, run, redis_server, tmp_path):
    config = f'[sources.shop]\nkind = "celery"\nurl = "{redis_server.url}"\n'
    config += '[queues."shop/mail"]\nwait = { warn = "3s" }\nrun = { warn = "3s" }\n'
    monitor = serve(config, server='poll = "0.5s"')
    env = {"HEADWAY_URL": monitor.url, "HEADWAY_STATE_DIR": tmp_path, "BROKER": redis_server.url}

    def queue():
        return monitor.queue("shop/mail") or {}

    def start(pool, sending):
        command = "-m celery -A tests.sdk.celery_app worker --without-mingle -Q mail -c 4 -P"
        worker = spawn(sys.executable, *command.split(), pool, env=env)
        until(lambda: queue().get("consumers") == 1, 60, worker.output)
        assert queue()["notes"] == [BLIND_SPOT]
        run(f"from tests.sdk.celery_app import *\n{sending}", **env)
        return worker

    return start, queue


def test_jobs_that_all_meet_their_hard_time_limit_are_failures(site):
    start, queue = site
    worker = start("gevent", "for _ in range(40): stuck.delay()")
    until(lambda: queue()["cause"] == "dependency", 60, queue)
    assert queue()["findings"][0]["subject"] == "ledger"
    assert {job["error"] for job in queue()["suspects"] if job["error"]} == {"TimeLimitExceeded"}
    assert "Headway" not in worker.output()


def test_jobs_that_hang_have_a_stack_and_a_service(site):
    start, queue = site
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        worker = start("eventlet", f"for _ in range(6): fetch.delay('http://{address}')")
        until(lambda: queue()["cause"] == "dependency", 60, queue)
        finding = queue()["findings"][0]
    assert finding["subject"] == f"http {address}"
    assert finding["evidence"]["stack"][0].endswith(" in fetch")
    assert "Headway" not in worker.output()
