import time

import pytest
from pytest import approx
from rq import Queue, Worker

from headway.model.figures import EMPTY
from headway.sources import discover
from headway.sources.rq.canary import canary_id
from headway.sources.rq.workers import GRACE_S
from tests.sources.drivers import Watch
from tests.support.waiting import throughout, until


@pytest.mark.parametrize("rq", ["rq"], indirect=True)
def test_a_canary_is_no_work_at_any_step_on_its_way_to_a_work_horse(rq):
    queue = Queue("mail", connection=rq.redis)
    worker = Worker([queue], connection=rq.redis)
    worker.register_birth()
    watch = rq.watch()
    watch()
    job = queue.enqueue("time.time", job_id=canary_id("mail"))
    for step in (
        lambda: worker.dequeue_job_and_maintain_ttl(None),
        lambda: worker.prepare_execution(job),
        lambda: worker.prepare_job_execution(job, remove_from_intermediate_queue=True),
    ):
        step()
        mail = watch()
        assert (mail.pending, mail.running) == (EMPTY, EMPTY)
        assert (mail.arrivals, mail.starts, mail.started_at) == (0, 0, None)


@pytest.mark.slow
def test_a_killed_worker_is_gone_and_its_job_orphaned(rq):
    job_id = rq.enqueue("mail")
    worker = rq.hold("mail")
    watch = rq.watch()
    mail = watch()
    assert (mail.workers, mail.jobs[0].worker, mail.jobs[0].orphaned) == (("w1",), "w1", False)
    worker.kill()
    assert watch().workers == ("w1",), "it may be reconnecting"
    late = rq.watch()
    until(lambda: watch().workers == late().workers == ())
    assert rq.redis.sismember("rq:workers", "rq:worker:w1")
    assert [(job.id, job.orphaned) for job in watch().jobs] == [(job_id, True)]


@pytest.mark.slow
def test_a_worker_that_loses_its_subscription_is_not_gone(rq):
    rq.enqueue("other")
    rq.start_worker("mail")
    watch = rq.watch()
    assert (watch().workers, watch().pending) == (("w1",), EMPTY)
    rq.redis.client_kill_filter(_type="pubsub")
    watch()
    rq.enqueue("mail")
    until(lambda: watch().succeeded_at, 60)

    def alive():
        assert watch().workers == ("w1",)

    throughout(alive, GRACE_S + 0.5)


@pytest.mark.slow
def test_a_worker_that_says_goodbye_is_gone_at_once_and_its_last_jobs_count(rq):
    worker = rq.start_worker("mail")
    watch = rq.watch()
    watch()
    rq.enqueue("mail", result_ttl=0)
    rq.enqueue("mail")
    until(lambda: rq.redis.zcard("rq:finished:mail"), 60)
    # RQ acts on a signal that comes between two jobs only after the next one.
    until(lambda: rq.redis.info("clients")["blocked_clients"], 60)
    # Its pubsub thread sometimes keeps the process alive after it has signed off.
    worker.popen.terminate()
    until(lambda: rq.redis.hexists("rq:worker:w1", "death"), 60)
    mail = watch()
    assert (mail.workers, mail.completions, mail.completions_by_worker) == ((), 2, {"w1": 2})


@pytest.mark.slow
def test_a_worker_of_several_queues_is_credited_by_queue_or_not_at_all(rq):
    rq.start_worker("mail", "sms")
    watch = rq.watch()
    watch.all()

    def after(count):
        key = "rq:worker:w1"
        until(lambda: rq.redis.hget(key, "successful_job_count") == b"%d" % count, 60)
        return watch.all()

    rq.enqueue("mail")
    queues = after(1)
    assert (queues["mail"].completions_by_worker, queues["sms"].completions) == ({"w1": 1}, 0)
    rq.enqueue("sms", result_ttl=0)
    queues = after(2)
    assert (queues["mail"].completions, queues["sms"].completions) == (0, None)


@pytest.mark.slow
def test_an_expired_lease_is_an_orphan_and_stays_where_it_is(rq):
    job_id = rq.enqueue("mail", job_id="0" * 32)
    rq.hold("mail")
    assert [(job.id, job.orphaned) for job in rq.watch()(later=200).jobs] == [(job_id, True)]
    assert rq.redis.zcard("rq:wip:mail") == 1


def test_attempts_rise_as_retries_are_used(rq):
    job_id = rq.enqueue("mail", function="fail", retries=[3, 0])
    watch, seen = rq.watch(), []
    for _ in range(4):
        rq.complete("mail")
        mail = watch()
        seen += [(job.id, job.state, job.attempts, mail.arrivals or 0) for job in mail.jobs]
    states = ["pending", "pending", "pending", "dead"]
    assert seen == [(job_id, state, number + 1, 0) for number, state in enumerate(states)]
    assert mail.jobs[0].error == "ConnectionRefusedError"


def test_due_jobs_are_overdue_until_a_scheduler_promotes_them(rq):
    rq.enqueue("mail", delay=-3600)
    watch = rq.watch()
    mail = watch(later=40)
    assert mail.overdue == mail.pending
    assert (mail.overdue.count, mail.overdue.oldest_s) == (1, approx(40, abs=20))
    rq.call("promote", queue="mail")
    mail = watch()
    assert (mail.overdue, mail.pending.count, mail.started_at) == (EMPTY, 1, None)


def test_a_job_that_waits_for_another_is_scheduled(rq):
    rq.enqueue("mail", depends_on=rq.enqueue("mail"))
    mail = rq.watch()()
    assert (mail.pending.count, mail.scheduled.count) == (1, 1)


def test_expired_jobs_are_not_pending(rq):
    for _ in range(3):
        rq.redis.delete(f"rq:job:{rq.enqueue('mail')}")
    watch = rq.watch()
    assert watch().pending == EMPTY
    rq.redis.rpush("rq:queue:mail", *(f"expired-{number}" for number in range(80)))
    rq.enqueue("mail")
    rq.redis.rpush("rq:queue:mail", *(f"also-{number}" for number in range(60)))
    watch = rq.watch()
    assert watch().pending.oldest_s is None
    pending = watch(later=100).pending
    assert (pending.count, pending.oldest_s) == (1, approx(100, abs=20))


def test_a_job_put_at_the_front_hides_no_older_one(rq):
    rq.stamp_ahead("mail", -500)
    watch = rq.watch()
    watch()
    rq.enqueue("mail", at_front=True)
    mail = watch()
    assert (mail.pending.oldest_s, mail.started_at) == (approx(500, abs=20), None)


def test_suspended_workers_are_a_pause(rq):
    rq.enqueue("mail")
    watch = rq.watch()
    assert not watch().paused
    rq.redis.set("rq:suspended", 1)
    assert watch().paused


@pytest.mark.parametrize("rq", ["rq"], indirect=True)
def test_prefixes_are_discovered_and_other_systems_are_not(rq):
    rq.enqueue("mail")
    rq.redis.sadd("shop:queues", "shop:queue:sms")
    rq.redis.rpush("shop:queue:sms", "1")
    rq.redis.hset("shop:job:1", mapping={"status": "queued", "enqueued_at": "2024-01-01T00:00:00Z"})
    rq.redis.sadd("resque:queues", "default")
    found = discover(rq.reader_url, 20)
    assert found == {"rq": rq.settings(), "rq-shop": rq.settings(prefix="shop")}
    assert Watch(found["rq-shop"])("sms").pending.oldest_s == approx(
        time.time() - 1704067200, abs=20
    )


@pytest.mark.parametrize("rq", ["rq"], indirect=True)
def test_nothing_in_redis_can_break_a_read(rq):
    dead = rq.bury("mail")
    rq.redis.xadd(f"rq:results:{dead}", {"exc_string": "not base64 or zlib"})
    rq.redis.hset(f"rq:job:{dead}", mapping={"retries_left": "many", "ended_at": "0000"})
    rq.redis.rpush("rq:queue:mail", b"\xff", "text")
    rq.redis.set("rq:job:text", "not a hash")
    rq.redis.set("rq:scheduled:mail", "not a zset")
    rq.redis.zadd("rq:wip:mail", {"gone": "+inf"})
    rq.redis.sadd("rq:workers", "rq:worker:odd")
    rq.redis.hset("rq:worker:odd", mapping={"birth": "x", "queues": ",", "failed_job_count": "x"})
    mail = rq.watch()()
    assert (mail.pending, mail.running, mail.dead.count, mail.jobs[0].error) == (
        EMPTY,
        EMPTY,
        1,
        None,
    )


@pytest.mark.slow
def test_results_kept_in_one_queue_do_not_vouch_for_another_of_the_same_worker(rq):
    watch = rq.watch(queues=("mail", "sms"))
    rq.enqueue("mail")
    for _ in range(3):
        rq.enqueue("sms", result_ttl=0)
    watch()
    watch(later=30)
    rq.start_worker("mail", "sms")
    until(lambda: rq.redis.hget("rq:worker:w1", "successful_job_count") == b"4", 60)
    queues = watch.all()
    assert (queues["mail"].completions, queues["sms"].completions) == (1, None)


@pytest.mark.parametrize("rq", ["rq"], indirect=True)
def test_jobs_that_a_rate_limit_holds_back_are_pending_and_throttled(rq):
    for queue in ("mail", "mail", "mail", "sms"):
        rq.enqueue(queue, limit=["provider", 1])
    watch = rq.watch()
    watch()
    queues = watch.all(later=5)
    mail, sms = queues["mail"], queues["sms"]
    assert (mail.pending.count, mail.pending.count_is, mail.throttled) == (3, "exact", True)
    assert (sms.pending.count, sms.pending_tasks, sms.throttled) == (1, {rq.task: 1}, True)
    # The job that was let through has not been taken, which no limit explains.
    stalled = watch(later=100)
    assert (stalled.throttled, stalled.pending.oldest_s >= 100) == (False, True)
    for _ in range(60):
        rq.enqueue("bulk", limit=["other", 1])
    watch = rq.watch()
    assert watch("bulk").pending.count == 60
    rq.complete("mail")
    mail = watch()
    assert (mail.pending.count, mail.arrivals, mail.drops) == (2, 0, ())


def test_a_description_that_is_no_call_names_no_task(rq):
    rq.enqueue("mail", description="Mail secret@example.com (urgent)")
    rq.enqueue("mail")
    mail = rq.watch()()
    assert (mail.pending_tasks, "secret" in repr(mail)) == ({rq.task: 1}, False)
