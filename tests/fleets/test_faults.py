"""Each fault, on real workers, must be named by the critical limit plus four polls."""

import json

import pytest

from tests.fleets.watch import QUEUE
from tests.fleets.work import SECRET
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_frozen_pool(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up()
    fleet.freeze_pool()
    queue, _ = watch.names("stalled", "hung")
    assert queue["consumers"] >= 1
    watch.until(lambda q: q["status"] == "critical" and q["cause"] in ("stalled", "hung"))
    assert watch.monitor.request(f"/health/queues/{QUEUE}")[0] == 503


def test_deadlocked_jobs_are_shown_with_their_stack(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up()
    fleet.switch("deadlock")
    queue, finding = watch.names("hung")
    assert "perform" in finding["evidence"]["stack"][-1]
    assert (queue["running"]["count"], queue["running"]["count_is"]) == (2, "exact")
    fleet.switch("deadlock", on=False)
    watch.until(lambda q: q["status"] == "ok")


def test_mail_api_refuses_with_every_job_in_back_off(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    # The last job of this traffic may still be on its way, and then fails with the others.
    watch.warm_up(back_off=120)
    fleet.traffic(0)
    watch.until(lambda q: not q["pending"]["count"] and not q["running"]["count"])
    fleet.mail_api.refuse()
    fleet.enqueue(6, back_off=120)
    queue, finding = watch.names("dependency")
    assert finding["subject"] == "mail-api"
    assert "will not help" in queue["summary"]
    assert queue["pending"]["count"] == 0
    assert queue["dependency_errors"] == {"mail-api": queue["retrying"]["count"]}
    assert queue["retrying"]["count"] >= 6


def test_no_job_is_called_poison_in_or_after_an_outage(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up(back_off=1)
    fleet.switch("no-block")
    fleet.mail_api.refuse()
    _, finding = watch.names("dependency")
    assert finding["subject"] in ("mail-api", f"http 127.0.0.1:{fleet.mail_api.port}")
    watch.until(lambda q: q["max_attempts"] > 4)
    fleet.mail_api.work()
    watch.until(lambda q: q["status"] == "ok" and not q["retrying"]["count"])
    assert "poison" not in {f["cause"] for queue in watch.seen for f in queue["findings"]}


def test_mail_api_hangs(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up()
    fleet.mail_api.hang()
    queue, finding = watch.names("dependency")
    assert finding["subject"] == "mail-api"
    assert "All 2 slots" in queue["summary"] or "2 jobs are held" in queue["summary"]


def test_bad_deploy(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up(back_off=2)
    fleet.switch("bad-deploy")
    _, finding = watch.names("failing")
    assert finding["subject"] == "ValueError"
    assert SECRET not in json.dumps(watch.monitor.status())


def test_job_that_always_fails(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching()
    watch.warm_up()
    job = fleet.enqueue(kind="fails", back_off=0.3)
    queue, finding = watch.names("poison")
    assert (queue["status"], finding["subject"]) == ("warning", job)
    assert queue["max_attempts"] > 3
    watch.until(lambda q: "Other jobs succeed" in q["summary"] and len(q["findings"]) == 1)
    assert watch.monitor.request(f"/health/queues/{QUEUE}")[0] == 200


def test_job_that_kills_its_worker(fleet, watching):
    fleet.start_workers(slots=3)
    watch = watching()
    watch.warm_up()
    watch.recovering = True
    job = fleet.enqueue(kind="kills")
    # The evidence is the second death, and Celery may take five seconds to see the first.
    _, finding = watch.names("poison", seconds=20)
    assert finding["subject"] == job
    watch.until(lambda q: q["findings"] and q["findings"][0]["evidence"].get("workers_killed"))


def test_arrivals_above_capacity(fleet, watching):
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    fleet.traffic(16)
    _, finding = watch.names("overloaded", seconds=20)
    assert finding["evidence"]["workers_needed"] >= 2
    assert finding["evidence"]["arrivals_per_min"] > finding["evidence"]["completions_per_min"]
    assert {queue["status"] for queue in watch.seen[:-1]} <= {"ok", "warning"}


def test_worker_killed_mid_job(fleet, watching):
    (victim,) = fleet.start_workers()
    watch = watching()
    job = fleet.enqueue(kind="long")
    watch.until(lambda q: q["running"]["count"] == 1 and q["consumers"] == 1)
    fleet.start_workers()
    fleet.traffic(3)
    victim.kill()
    _, finding = watch.names("orphaned")
    assert finding["subject"] == job


def test_queue_with_no_worker(fleet, watching):
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    fleet.enqueue(3, queue="sms")
    queue, _ = watch.names("no_consumer", queue_id="shop/sms")
    assert (queue["pending"]["count"], queue["pending"]["oldest_is"]) == (3, "exact")
    assert watch.queue()["status"] == "ok"


@pytest.mark.parametrize("system", ["celery", "rq"])
def test_last_worker_vanishes_with_nothing_waiting(fleet, watching):
    (worker,) = fleet.start_workers()
    watch = watching()
    watch.until(lambda q: q["consumers"] == 1)
    watch.until(lambda q: q["dependency_errors"] is not None)  # The SDK has been heard.
    worker.kill()
    queue, _ = watch.names("no_consumer")
    assert (queue["status"], queue["consumers"]) == ("warning", 0)


def test_one_worker_of_three_fails_everything(fleet, watching):
    fleet.start_workers(2)
    watch = watching()
    watch.warm_up(6, back_off=0.3)
    (broken,) = fleet.start_workers(FLEET_BROKEN="1")
    _, finding = watch.names("bad_worker")
    assert finding["subject"].startswith(broken.name)


def test_jobs_return_without_a_result(fleet, watching):
    fleet.start_workers()
    watch = watching(more='completion = "explicit"')
    watch.warm_up()
    fleet.switch("no-result")
    watch.names("no_result")
    watch.until(lambda q: q["completions_per_min"] == 0 and q["cause"] == "no_result")


def test_job_uses_up_its_retries(fleet, watching):
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    job = fleet.enqueue(kind="fails", retries=1)
    queue, finding = watch.names("dead_jobs")
    assert (queue["status"], finding["subject"], queue["dead"]["count"]) == ("warning", job, 1)


@pytest.mark.parametrize("system", ["rq"])
def test_no_scheduler(fleet, watching):
    fleet.scheduler = []
    fleet.start_workers()
    watch = watching()
    watch.warm_up()
    fleet.enqueue(delay=1)
    queue, _ = watch.names("scheduler_stalled")
    assert queue["pending"]["count"] >= 1


@pytest.mark.parametrize("system", ["celery", "rq"])
def test_broker_down_or_hung(fleet, watching):
    fleet.enqueue(2)
    watch = watching(warn=600, critical=900)
    watch.until(lambda q: q["pending"]["count"] == 2)
    for trouble, cure, left in (
        (fleet.broker.freeze, fleet.broker.thaw, 2),
        (fleet.broker.kill, fleet.broker.start, 0),
    ):
        trouble()
        queue, _ = watch.names("unreadable")
        assert queue["status"] == watch.monitor.status()["status"] == "unknown"
        for state in ("pending", "running", "retrying", "scheduled", "dead"):
            assert set(queue[state].values()) == {None, "unknown"}
        assert queue["arrivals_per_min"] is queue["consumers"] is None
        assert watch.monitor.request(f"/health/queues/{QUEUE}")[0] == 503
        assert watch.monitor.request("/healthz")[0] == 200
        cure()
        until(lambda left=left: watch.queue()["pending"]["count"] == left)
