import socket
import sys

import pytest

from tests.support.old_versions import DRAMATIQ_1, environment_with
from tests.support.waiting import until

pytestmark = pytest.mark.slow

APP = """
import gevent.monkey, sys
if sys.argv[1:]:
    gevent.monkey.patch_all()
import os, time, urllib.request
import dramatiq, headway
from dramatiq.brokers.redis import RedisBroker

broker = RedisBroker(url=os.environ["BROKER"])
dramatiq.set_broker(broker)
headway.instrument(broker)

@dramatiq.actor(queue_name="q", max_retries=0)
def fetch(url):
    headway.ref("order-1")
    urllib.request.urlopen(url, timeout=3.2)

@dramatiq.actor(queue_name="cards", throws=LookupError)
def charge():
    raise KeyError

broker.emit_after("process_boot")
charge.send()
for _ in range(2):
    fetch.send(os.environ["SERVICE"])
dramatiq.Worker(broker, worker_threads=1).start()
time.sleep(60)
"""


@pytest.mark.parametrize("mode", ["threads", "gevent", "1.17"])
def test_a_stack_begins_in_the_actor(spawn, sdk_env, redis_server, collector, mode):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        env = {**sdk_env, "BROKER": redis_server.url, "SERVICE": f"http://{address}"}
        env |= environment_with(DRAMATIQ_1) if mode == "1.17" else {}
        process = spawn(sys.executable, "-c", APP, *[mode] * (mode == "gevent"), env=env)
        job = until(
            lambda: next((j for j in collector.running() if j.stack), None), 60, process.output
        )
        failure = until(lambda: collector.failures("q").get(job.id), 30, process.output)
        [declined] = until(lambda: list(collector.failures("cards").values()), 30, process.output)
    assert (job.task, failure.task, failure.expected) == ("fetch", "fetch", False)
    assert (declined.task, declined.final, declined.expected) == ("charge", True, True)
    assert job.ref == failure.ref == "order-1"
    assert {"q", "cards"} <= set(collector.reports[-1].serves)
    assert job.stack[0].endswith(" in fetch") and failure.where.endswith(" in fetch")
    assert job.dependency == failure.dependency == f"http {address}"
    assert any(len(report.holds or ()) >= 2 for report in collector.reports)
    assert {report.unfollowed for report in collector.reports} == {None}
