"""Canaries through real workers."""

import signal

import pytest

from tests.alerts.receivers import Receiver
from tests.fleets.watch import QUEUE
from tests.support import old_versions
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow

CANARY = f'[queues."{QUEUE}"]\ncanary = "1s"'
LIMITS = {"warn": 2, "critical": 4}
OLD = {"celery": old_versions.CELERY_5_3, "rq": old_versions.RQ_1}


def has_passed(depth):
    return lambda queue: queue["canary"] and queue["canary"]["depth"] == depth


def out(fleet):
    if fleet.kind == "sql":
        return len(fleet.leftovers())
    with fleet.broker.connect() as client:
        return client.llen("mail") + client.hlen("unacked") + client.llen("rq:queue:mail")


@pytest.mark.parametrize("sdk", [False])
def test_a_frozen_fleet_with_no_traffic_turns_critical_and_canaries_do_not_pile_up(fleet, watching):
    (worker,) = fleet.start_workers()
    watch = watching(more=CANARY, **LIMITS)
    watch.until(has_passed("pickup"))
    watch.stays_silent(3)
    assert {(q["cause"], q["pending"]["count"]) for q in watch.seen} == {("idle", 0)}
    assert not any(q["arrivals_per_min"] or q["completions_per_min"] for q in watch.seen)

    fleet.freeze_pool() if fleet.kind == "celery" else worker.signal_all(signal.SIGSTOP)
    queue = watch.until(lambda q: q["status"] == "critical")
    assert (queue["cause"], queue["pending"]["count"]) == ("canary_failing", 0)

    def at_most_one():
        assert out(fleet) <= 1

    throughout(at_most_one, 3)
    worker.signal_all(signal.SIGCONT)
    watch.until(lambda q: q["status"] == "ok" and q["canary"]["stage"] == "done")
    watch.monitor.process.stop()
    assert fleet.leftovers() == []


def test_a_failing_check_names_the_dependency_with_no_traffic(fleet, watching):
    fleet.start_workers()
    watch = watching(more=CANARY, **LIMITS)
    stages = watch.until(has_passed("result"))["canary"]["stages_s"]
    assert list(stages) == ["picked_up", "run", "written"]
    assert list(stages.values()) == sorted(stages.values())
    for trouble, error in ((fleet.mail_api.refuse, "URLError"), (fleet.mail_api.hang, "Timeout")):
        fleet.mail_api.work()
        watch.until(lambda q: q["status"] == "ok" and not q["canary"]["failed_checks"])
        trouble()
        queue, finding = watch.names("dependency")
        assert (finding["subject"], queue["canary"]["stage"]) == ("mail-api", "checking")
        assert error in queue["summary"]
    assert not any(q["completions_per_min"] for q in watch.seen)


@pytest.mark.parametrize("system", ["celery", "rq"])
@pytest.mark.parametrize(("sdk", "depth"), [(False, "pickup"), (True, "result")])
def test_the_oldest_supported_workers_run_it(fleet, watching, depth):
    (worker,) = fleet.start_workers(**old_versions.environment_with(OLD[fleet.kind]))
    watch = watching(more=CANARY)
    watch.until(has_passed(depth))
    fleet.enqueue()
    watch.stays_silent(3)
    assert watch.queue()["canary"]["since_success_s"] < 3
    assert "Traceback" not in worker.output(), worker.output()


def test_one_that_waits_in_a_draining_burst_raises_nothing(fleet, watching):
    fleet.start_workers()
    watch = watching(more=CANARY, warn=3, critical=60)
    watch.until(has_passed("result"))
    watch.warm_up()
    fleet.traffic(0)
    fleet.enqueue(80)
    watch.stays_silent(until=lambda q: q["canary"]["since_success_s"] > 4)
    watch.stays_silent(2, until=lambda q: q["canary"]["since_success_s"] < 2)


def test_a_monitor_that_is_killed_finds_its_canary_again(fleet, watching):
    watch = watching(more=CANARY, **LIMITS)
    until(lambda: out(fleet))
    watch.monitor.kill()
    watch.monitor.start()
    queue, finding = watch.names("canary_failing")
    assert (finding["subject"], queue["pending"]["count"], out(fleet)) == ("waiting", 0, 1)


@pytest.mark.parametrize("system", ["table"])
def test_a_canary_over_http(fleet, watching):
    receiver = fleet.enter_context(Receiver())
    watch = watching(more=f'{CANARY}\ncanary_url = "{receiver.url}/secret-path"', **LIMITS)
    watch.until(has_passed("result"))
    for reply, words in (
        ((500, {}, "no workflow at /secret-path"), "HTTP 500"),
        ((200, {}, '{"message":"Workflow was started"}'), "When Last Node Finishes"),
    ):
        receiver.replies[:] = [reply] * 100
        queue = watch.until(lambda q, w=words: q["cause"] == "canary_failing" and w in q["summary"])
        assert queue["findings"][0]["subject"] == "calling"
    page = watch.monitor.request(f"/queue?id={QUEUE}")[2].decode()
    assert "stuck here" in page
    assert "secret-path" not in f"{watch.seen}{page}{watch.monitor.process.output()}"
    receiver.replies.clear()
    watch.until(lambda q: q["status"] == "ok")
    assert fleet.leftovers() == []
