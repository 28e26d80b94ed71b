"""Each way in which a real worker loses a job, or runs one twice, is in its reports."""

import json
import os
import signal
import sys
from collections import Counter

import pytest
import rq

from tests.support.old_versions import CELERY_5_3, DRAMATIQ_1, RQ_1, environment_with
from tests.support.waiting import until

pytestmark = pytest.mark.slow

QUIET = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
CELERY = [sys.executable, "-m", "celery", "-A", "tests.sdk.losing_app", "worker", *QUIET]


def dropped(collector, queue="mail"):
    found = Counter()
    for tally in collector.tallies(queue):
        for drop in tally.dropped:
            found[drop.reason, drop.task] += drop.count
    return dict(found)


def repeatable(collector, queue="mail"):
    return [job_id for tally in collector.tallies(queue) for job_id, _ in tally.repeatable]


def overheld(collector):
    return {each.id: each for report in collector.reports for each in report.overheld}


def wait_for_drops(collector, expected, process):
    until(
        lambda: dropped(collector) == expected, 60, lambda: (dropped(collector), process.output())
    )
    assert "Headway missed" not in process.output(), process.output()
    assert {report.unfollowed for report in collector.reports} == {None}


DISCARDED = """
from tests.sdk.losing_app import *
app.control.revoke("unwanted")
for _ in range(3):
    app.send_task("renamed")
send.apply_async(serializer="pickle")
publish("{not json", {"task": "send"})
publish("{not json", {})
publish("[]", {})
publish("[[], 7, {}]", {"task": "broken"})
publish("[[], {}, {}]", {"task": "broken", "eta": "tomorrow"})
send.apply_async(expires=-1)
send.apply_async(countdown=1, expires=0.5)
send.apply_async(task_id="unwanted", countdown=3)
app.send_task("renamed", queue="everyone")
send.apply_async(queue="everyone")
wait.apply_async(["never"], task_id="cut-short")
"""


@pytest.mark.parametrize("old", [False, True])
def test_celery_discards(spawn, run, sdk_env, redis_server, collector, old):
    env = {**sdk_env, "BROKER": redis_server.url, **(environment_with(CELERY_5_3) if old else {})}
    worker = spawn(*CELERY, "-c", 2, env=env)
    until(lambda: any(report.serves for report in collector.reports), 60, worker.output)
    run(DISCARDED, **env)
    expected = {
        ("unknown_task", "renamed"): 3,
        ("unreadable", "send"): 2,
        ("unreadable", None): 2,
        ("unreadable", "broken"): 2,
        ("expired", "send"): 2,
        ("revoked", "send"): 1,
    }
    wait_for_drops(collector, expected, worker)
    until(collector.running)
    assert collector.total("mail", "failed") == collector.total("mail", "succeeded") == 0
    if not old:
        os.kill(worker.pid, signal.SIGQUIT)
        worker.popen.wait(60)
        failure = until(lambda: collector.failures("mail"), 30, worker.output)["cut-short"]
        assert (failure.error, failure.final, failure.ref) == ("WorkerShutdown", True, "never")
        assert collector.total("mail", "failed") == 1


def test_celery_holds_tasks_past_the_visibility_timeout(
    spawn, run, sdk_env, redis_server, collector, tmp_path
):
    options = {
        "visibility_timeout": 2,
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
    }
    settings = json.dumps({"broker_transport_options": options})
    env = {**sdk_env, "BROKER": redis_server.url, "SETTINGS": settings}
    worker = spawn(*CELERY, "-c", 4, env=env)
    until(lambda: any(report.serves for report in collector.reports), 60, worker.output)
    run(
        """
        from tests.sdk.losing_app import *
        wait.apply_async(["go"], task_id="acknowledged")
        wait_late.apply_async(["go"], task_id="long")
        send.apply_async(task_id="tomorrow", countdown=86400)
        """,
        **env,
    )
    until(lambda: collector.total("mail", "started") > 2 and "long" in overheld(collector), 60)
    (tmp_path / "go").touch()
    until(lambda: repeatable(collector).count("long") >= 2, 60, worker.output)
    assert set(repeatable(collector)) == {"long"}
    held = overheld(collector)
    assert {job: each.is_running for job, each in held.items()} == {"long": True, "tomorrow": False}
    assert {(each.queue, each.timeout, each.timeout_s) for each in held.values()} == {
        ("mail", "visibility", 2)
    }
    assert held["tomorrow"].held_s > 86000
    until(lambda: [r.overheld for r in collector.reports if r.serves][-1][0].id == "tomorrow")


@pytest.mark.parametrize(("old", "queues"), [(False, ["mail"]), (True, ["mail", "sms"])])
def test_rq_skips_expired_jobs(spawn, sdk_env, redis_server, collector, old, queues):
    with redis_server.connect() as redis:
        queue = rq.Queue("mail", connection=redis)
        for job_id in ("first", "kept", "third", "last"):
            queue.enqueue("time.time", job_id=job_id, ttl=None if job_id == "kept" else 1)
        until(lambda: not redis.exists("rq:job:last", "rq:job:third", "rq:job:first"))
    command = ["-m", "rq.cli", "worker", "-w", "headway.rq.Worker", "-u", redis_server.url]
    env = {**sdk_env, **(environment_with(RQ_1) if old else {})}
    worker = spawn(sys.executable, *command, *queues, env=env)
    wait_for_drops(collector, {("expired", None): 3}, worker)
    until(lambda: collector.total("mail", "succeeded") == 1)
    assert repeatable(collector) == []


def test_rq_runs_a_job_again_while_its_first_horse_goes_on(
    spawn, sdk_env, redis_server, collector, tmp_path
):
    command = ["-m", "rq.cli", "worker", "-w", "headway.rq.Worker", "-u", redis_server.url, "mail"]
    with redis_server.connect() as redis:
        queue = rq.Queue("mail", connection=redis)
        queue.enqueue("tests.sdk.rq_jobs.wait_for", "go", job_id="twice", retry=rq.Retry(1))
        first = spawn(sys.executable, *command, env=sdk_env)
        try:
            until(collector.running, 60, first.output)
            os.kill(first.pid, signal.SIGKILL)
            first.popen.wait()
            queue.started_job_registry.cleanup(timestamp=2**33)
        finally:
            (tmp_path / "go").touch()
        spawn(sys.executable, *command, env=sdk_env)
    until(lambda: repeatable(collector) == ["twice"] * 2, 60, lambda: repeatable(collector))


DRAMATIQ = """
import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Middleware, SkipMessage

class Gate(Middleware):
    def before_process_message(self, broker, message):
        if "fail" in message.args:
            message.fail()
        if "skip" in message.args:
            raise SkipMessage

broker = RedisBroker(url=os.environ["BROKER"])
broker.add_middleware(Gate())
dramatiq.set_broker(broker)
headway.instrument(broker)

@dramatiq.actor(queue_name="mail")
def send(*_):
    pass

@dramatiq.actor(queue_name="mail", max_age=1)
def fresh():
    pass

broker.emit_after("process_boot")
for arguments in (["skip"], ["fail"], ["skip", "fail"], []):
    send.send(*arguments)
fresh.send()
broker.enqueue(send.message().copy(actor_name="renamed"))
# As a worker that has lost its heartbeat leaves it: an hour old, and on the queue a second time.
old = send.message().copy(message_id="twice", message_timestamp=int(time.time() - 3600) * 1000)
for copy in "ab":
    broker.do_enqueue("mail", copy, old.copy(options={"redis_message_id": copy}).encode())
broker.declare_queue("odd")
broker.do_enqueue("odd", "odd", b"{not json")
dramatiq.Worker(broker, worker_threads=1).start()
time.sleep(120)
"""


@pytest.mark.parametrize("old", [False, True])
def test_dramatiq_discards(script, redis_server, collector, old):
    worker = script(
        DRAMATIQ, BROKER=redis_server.url, **(environment_with(DRAMATIQ_1) if old else {})
    )
    expected = {
        ("revoked", "send"): 1,
        ("rejected", "send"): 2,
        ("expired", "fresh"): 1,
        ("unknown_task", "renamed"): 1,
    }
    wait_for_drops(collector, expected, worker)
    until(lambda: dropped(collector, "odd") == {("unreadable", None): 1})
    until(lambda: collector.total("mail", "succeeded") == 3)
    assert (collector.total("mail", "failed"), repeatable(collector)) == (0, ["twice"] * 2)
