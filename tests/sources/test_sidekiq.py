"""Sidekiq 6.4, written by the gem. What later versions do differently is written by hand."""

import json
import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import EMPTY
from headway.sources import Unreadable, discover
from tests.sources.systems.foreign import Judged
from tests.sources.systems.sidekiq import APP, SidekiqDriver
from tests.support.processes import free_port
from tests.support.servers import program
from tests.support.waiting import until


@pytest.fixture
def sidekiq(request):
    with closing(SidekiqDriver(request)) as driver:
        yield driver


def counts(queue):
    states = (queue.pending, queue.running, queue.retrying, queue.scheduled, queue.dead)
    return [state.count for state in states]


def test_the_shared_sets_are_split_by_queue(sidekiq):
    for queue, many in (("mail", 3), ("sms", 1)):
        for _ in range(many):
            sidekiq.back_off(queue)
            sidekiq.bury(queue)
        sidekiq.enqueue(queue, count=10 * many)
    sidekiq.enqueue("reports", delay=500, count=2)
    queues = sidekiq.watch().all()
    assert {name: counts(queue) for name, queue in queues.items()} == {
        "mail": [30, 0, 3, 0, 3],
        "sms": [10, 0, 1, 0, 1],
        "reports": [0, 0, 0, 2, 0],
    }
    assert "secret" not in repr(queues)


def test_a_large_shared_set_is_estimated_and_says_so(sidekiq):
    for step in range(30):
        sidekiq.enqueue("mail", delay=1000 + step, count=30)
        sidekiq.enqueue("sms", delay=1000 + step, count=10)
    watch = sidekiq.watch()
    mail, sms = (watch(name).scheduled for name in ("mail", "sms"))
    assert (mail.count + sms.count, mail.count_is) == (1200, "estimate")
    assert mail.count == approx(900, rel=0.1)
    assert "There are 1,200" in watch.reading.notes[0]


@pytest.mark.parametrize("unit", [float, lambda seconds: int(seconds * 1000)], ids=["s", "ms"])
def test_both_units_of_time_give_the_age_within_a_second(sidekiq, unit):
    since = time.time() - 300
    sidekiq.enqueue("mail")
    sidekiq.restamp("mail", unit(since))
    sidekiq.enqueue("mail")
    job = {"jid": "a", "queue": "mail", "retry_count": 2, "failed_at": unit(since)}
    sidekiq.redis.zadd("retry", {json.dumps(job): time.time() + 60})
    watch, now = sidekiq.watch(), time.time()
    [mail] = watch.source.read(now).queues
    assert mail.pending.oldest_s == mail.retrying.oldest_s == approx(now - since, abs=0.01)
    assert (mail.ahead_s, mail.jobs[0].attempts) == (0, 3)


def test_the_processes_of_later_versions_are_read(sidekiq):
    info = {"capsules": {"default": {"concurrency": 5, "weights": {"mail": 0}}}}
    work = {"queue": "mail", "run_at": int(time.time()), "payload": json.dumps({"jid": "a"})}
    sidekiq.redis.sadd("processes", "host:1")
    sidekiq.redis.hset("host:1", mapping={"info": json.dumps(info), "quiet": "false"})
    sidekiq.redis.hset("host:1:work", "thread", json.dumps(work))
    sidekiq.redis.expire("host:1", 60)
    mail = sidekiq.watch()()
    assert (mail.workers, [job.id for job in mail.jobs]) == (("host:1",), ["a"])


def test_a_quiet_or_silent_process_is_no_worker_and_its_job_is_orphaned(sidekiq):
    sidekiq.enqueue("mail")
    identity = sidekiq.hold("mail")
    judged = Judged(sidekiq)
    assert judged.watch().workers == (identity,)
    sidekiq.call("beat", queues=["mail"], quiet=True)
    assert (judged.watch().workers, judged.watch().jobs[0].orphaned) == ((), False)
    sidekiq.call("beat", queues=["mail"])
    sidekiq.redis.expire(identity, 25)
    assert judged.polls(6) == ("warning", "orphaned")
    assert judged.last.consumers == 0


@pytest.mark.parametrize("queues", [["mail"], ["mail", "sms"]], ids=["alone", "shared"])
def test_a_stopped_process_and_a_draining_burst_are_told_apart(sidekiq, queues):
    sidekiq.enqueue("mail", count=60)
    identity = sidekiq.call("beat", queues=queues)
    judged = Judged(sidekiq)
    verdict = judged.polls(10, lambda: [sidekiq.complete("mail") for _ in range(3)])
    assert verdict == ("ok", "draining")
    assert judged.alarms == set()
    assert judged.last.completions_per_min == (approx(36, rel=0.2) if len(queues) == 1 else None)
    assert judged.polls(12) == ("critical", "stalled")
    sidekiq.redis.delete(identity)
    assert judged.polls(1) == ("critical", "no_consumer")


def test_a_due_job_is_pending_at_once_and_the_poller_is_blamed_after_its_grace(sidekiq):
    sidekiq.enqueue("mail", delay=4)
    judged = Judged(sidekiq)
    assert judged.polls(6)[0] == "ok"
    assert (judged.last.pending.count, judged.last.scheduled) == (1, EMPTY)
    assert judged.polls(3) == ("warning", "scheduler_stalled")


@pytest.mark.parametrize("queues", [["mail"], ["mail", "sms"]])
def test_a_queue_with_retries_says_if_its_successes_cannot_be_seen(sidekiq, queues):
    sidekiq.back_off("mail")
    sidekiq.call("beat", queues=queues)
    assert ("all queues together" in sidekiq.watch()().notes[0]) == (len(queues) > 1)


def test_failures_name_their_dependency(sidekiq):
    port = free_port()
    for _ in range(3):
        sidekiq.back_off("mail", how={"port": port})
    judged = Judged(sidekiq)
    assert judged.polls(6) == ("warning", "dependency")
    assert judged.last.findings[0].subject == f"127.0.0.1:{port}"


def test_a_few_failures_among_successes_are_no_outage(sidekiq):
    """Even where no queue's own successes can be counted."""
    sidekiq.call("beat", queues=["mail", "sms"])
    for _ in range(4):
        sidekiq.back_off("mail")
    judged = Judged(sidekiq)
    judged.polls(25, lambda: (sidekiq.enqueue("mail"), sidekiq.complete("mail")))
    assert judged.alarms == set()
    assert judged.last.retrying.count == 4


def test_a_job_that_keeps_failing_is_poison(sidekiq):
    job_id = sidekiq.back_off("mail")
    judged = Judged(sidekiq)
    verdict = judged.polls(7, lambda: (sidekiq.call("retry_all"), sidekiq.complete("mail")))
    assert verdict == ("warning", "poison")
    assert judged.last.findings[0].subject == job_id


def test_a_namespace_is_found_and_resque_is_not(sidekiq):
    sidekiq.enqueue("mail")
    for key in ("queues", "queue:mail"):
        sidekiq.redis.rename(key, f"shop:{key}")
    sidekiq.redis.sadd("resque:queues", "mail")
    sidekiq.redis.rpush("resque:queue:mail", '{"class":"SendMail","args":[]}')
    sidekiq.redis.set("resque:stat:processed", 1)
    [(name, settings)] = discover(sidekiq.reader_url, 20).items()
    assert (name, settings.prefix) == ("sidekiq", "shop")
    assert sidekiq.watch(prefix="shop")().pending.count == 1
    with pytest.raises(Unreadable, match=r'unrecognised layout: nothing in "resque:queue:\*"'):
        sidekiq.watch(prefix="resque").all()


@pytest.mark.slow
def test_a_real_process_works_off_a_queue_and_leaves(sidekiq, spawn):
    sidekiq.enqueue("mail", count=20)
    watch = sidekiq.watch()
    assert watch().workers == ()
    env = {"REDIS_URL": sidekiq.url}
    process = spawn(program("sidekiq"), "-r", APP, "-q", "mail", "-c", "2", env=env)
    until(lambda: process.popen.poll() is None and not sidekiq.redis.llen("queue:mail"), 60)
    until(lambda: sidekiq.redis.scard("processes"), 60, process.output)
    readings = [watch()]
    process.stop()
    readings.append(watch())
    assert [len(mail.workers) for mail in readings] == [1, 0]
    assert sum(mail.completions or 0 for mail in readings) == 20


def test_counters_that_await_a_heartbeat_give_no_zero(sidekiq):
    sidekiq.enqueue("mail")
    sidekiq.hold("mail")
    watch = sidekiq.watch()
    assert [watch(later=later).completions for later in (0, 1, 5, 12)] == [None, None, None, 0]
