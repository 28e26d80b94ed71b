"""Bull and BullMQ, written by the npm packages."""

import json
import sys
import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import EMPTY
from headway.sources import Unreadable, discover
from tests.sources.drivers import Watch
from tests.sources.systems.bull import BullDriver, BullMq5Driver, BullMqDriver
from tests.sources.systems.foreign import Judged
from tests.support import old_versions
from tests.support.processes import run_headway
from tests.support.waiting import until

DRIVERS = {"bull": BullDriver, "bullmq": BullMqDriver, "bullmq5": BullMq5Driver}
only_bull = pytest.mark.parametrize("bull", ["bull"], indirect=True)
only_bullmq = pytest.mark.parametrize("bull", ["bullmq", "bullmq5"], indirect=True)
REFUSED = "connect ECONNREFUSED 10.0.0.7:2525"


@pytest.fixture(params=DRIVERS)
def bull(request):
    with closing(DRIVERS[request.param](request)) as driver:
        yield driver


def fill(bull, count, ago=0, queue="mail", **options):
    options |= {"timestamp": int((time.time() - ago) * 1000)}
    bull.call("fill", queue, count=count, options=options)


def test_a_known_population_is_counted_and_aged_within_a_second(bull):
    fill(bull, 5)
    for _ in range(3):
        bull.complete("mail")
    bull.hold("mail")
    bull.hold("mail")
    bull.bury("mail")
    bull.back_off("mail")
    fill(bull, 4, delay=60_000)
    since = time.time() - 100
    fill(bull, 300, ago=100)
    fill(bull, 70, priority=3)
    watch = bull.watch()
    before = time.time()
    mail = watch()
    states = (mail.pending, mail.running, mail.retrying, mail.scheduled, mail.dead)
    assert [state.count for state in states] == [370, 2, 1, 4, 1]
    assert {state.count_is for state in states} == {"exact"}
    assert mail.pending.oldest_s == approx(before - since, abs=1)
    assert mail.pending.oldest_is == "exact"
    assert "secret" not in repr(mail)


@pytest.mark.parametrize("oldest", [0, 1, 50, 100])
def test_the_oldest_job_is_found_whatever_its_priority(bull, oldest):
    bull.enqueue("mail", ago=900, priority=oldest)
    for priority in (0, 1, 50, 100):
        fill(bull, 120, priority=priority)
    pending = bull.watch()().pending
    assert (pending.count, pending.oldest_is) == (481, "exact")
    assert pending.oldest_s == approx(900, abs=30)


def test_a_starved_priority_is_followed_from_job_to_job(bull):
    first = bull.enqueue("mail", ago=900, priority=100)
    bull.enqueue("mail", ago=600, priority=100)
    for priority in (50, 100):
        fill(bull, 120, priority=priority)
    watch = bull.watch()
    assert [watch().pending.oldest_s for _ in range(2)] == approx([900, 900], abs=30)
    bull.call("job", id=first, method="remove")
    assert watch().pending.oldest_s == approx(600, abs=30)


def test_with_too_many_priorities_the_age_is_a_lower_bound(bull):
    for priority in range(1, 21):
        fill(bull, 60 if priority == 1 else 4, priority=priority)
    assert bull.watch()().pending.oldest_is == "at_least"


def test_a_paused_queue_keeps_its_jobs_and_is_no_stall(bull):
    fill(bull, 2, ago=500)
    bull.call("queue", method="pause")
    bull.enqueue("mail")
    judged = Judged(bull)
    assert judged.polls(4) == ("warning", "paused")
    assert judged.last.pending.count == 3
    bull.call("queue", method="resume")
    assert not judged.watch().paused


def test_a_due_job_that_nobody_promotes_waits_for_a_worker(bull):
    bull.enqueue("mail", delay=10)
    judged = Judged(bull)
    assert judged.polls(2) == ("ok", "idle")
    assert judged.polls(22) == ("critical", "no_consumer")
    assert judged.alarms == {"no_consumer"}


def test_a_promoted_job_waits_from_its_due_time(bull):
    bull.enqueue("mail")
    job_id = bull.enqueue("mail", delay=86_400, ago=86_400 + 50)
    bull.complete("mail")  # BullMQ promotes as it takes a job.
    if bull.kind == "bull":
        bull.call("promote_due")
    assert bull.redis.lrange("bull:mail:wait", 0, -1) == [job_id.encode()]
    assert bull.watch()().pending.oldest_s == approx(50, abs=30)


def test_an_old_job_that_is_retried_or_promoted_by_hand_is_not_late(bull):
    retried, early = bull.bury("mail", ago=86_400), bull.enqueue("mail", delay=86_400, ago=3600)
    bull.call("job", id=retried, method="retry")
    bull.call("job", id=early, method="promote")
    watch = bull.watch()
    pending = watch().pending
    assert (pending.count, pending.oldest_s) == (2, approx(0, abs=30))
    assert pending.oldest_is == ("at_least" if bull.kind == "bull" else "exact")
    assert watch(later=100).pending.oldest_s == approx(100, abs=30)


def test_the_values_in_an_error_are_not_kept(bull):
    bull.enqueue("mail")
    bull.call("fail", error="No user 'Ann Lee' <ann@example.com>")
    assert [job.error for job in bull.watch()().jobs] == ["No user '***' <***>"]


def test_a_dead_job_that_was_seen_running_waits_anew_when_all_are_retried(bull):
    bull.enqueue("mail", ago=86_400, attempts=2, backoff=1)
    bull.call("fail", error="bad row")
    watch = bull.watch()
    watch()
    if bull.kind == "bull":
        bull.call("promote_due")
    bull.call("fail", error="bad row")
    bull.call("queue", method="retryJobs")
    bull.redis.delete("bull:mail:events")
    pending = watch(later=3600).pending
    assert (pending.count, pending.oldest_s, pending.oldest_is) == (1, 0, "at_least")


@only_bullmq
def test_a_limit_that_is_not_spent_is_not_blamed(bull):
    fill(bull, 3)
    bull.call("queue", method="setGlobalRateLimit", args=[2, 60_000])
    watch = bull.watch()
    throttled = [(bull.complete("mail"), watch().throttled)[1] for _ in range(2)]
    assert throttled == [False, True]


@only_bullmq
@pytest.mark.parametrize("events", ["kept", "trimmed"])
def test_a_parent_waits_from_when_its_children_are_done(bull, events):
    bull.call("flow", timestamp=int((time.time() - 3600) * 1000))
    mail = bull.watch()()
    assert (mail.pending.count, mail.scheduled.count) == (1, 1)
    bull.complete("mail")
    if events == "trimmed":
        bull.redis.xtrim("bull:mail:events", 1, approximate=False)
        bull.redis.xadd("bull:mail:events", {"event": "drained"}, maxlen=1, approximate=False)
    mail = bull.watch()()
    assert (mail.pending.count, mail.scheduled) == (1, EMPTY)
    assert mail.pending.oldest_s < 30


def test_a_stopped_worker_and_a_draining_burst_are_told_apart(bull):
    fill(bull, 60, removeOnComplete=True)
    judged = Judged(bull)
    assert judged.polls(10, lambda: [bull.complete("mail") for _ in range(3)]) == ("ok", "draining")
    assert judged.alarms == set()
    # A duplicate uses up an id, and is no progress.
    status, cause = judged.polls(12, lambda: bull.enqueue("mail", jobId="once"))
    assert status == "critical"
    assert cause in ("no_consumer", "stalled")
    assert judged.watch(later=judged.later).starts == 0


@pytest.mark.slow
def test_workers_are_counted_by_queue_and_database(bull):
    watch = bull.watch(queues=("mail", "mai"))
    assert watch().workers == ()
    bull.call("work", options={"name": "w1"})
    bull.call("work", options={"name": "w1"})
    bull.call("work", url=bull.url[:-1] + "1")
    until(lambda: sum(c["name"].startswith("bull:") for c in bull.redis.client_list()) == 3)
    assert len(set(watch().workers)) == 2
    assert watch("mai").workers == ()
    bull.call("stop_workers")
    until(lambda: watch().workers == ())


@pytest.mark.slow
def test_a_rate_limit_is_not_a_stall(bull):
    fill(bull, 5)
    bull.call("work", options={"limiter": {"max": 1, "duration": 3_600_000}})
    judged = Judged(bull)
    until(lambda: (mail := judged.watch()).succeeded_at and mail.workers and not mail.running.count)
    assert judged.polls(8) == ("warning", "throttled")
    assert (judged.last.pending.count, judged.last.scheduled.count) == (4, 0)
    assert judged.alarms == {"throttled"}
    assert "rate limit" in judged.last.summary


@pytest.mark.slow
def test_a_worker_that_hangs_is_named_so(bull):
    fill(bull, 3)
    bull.call("work", ms="for ever")
    judged = Judged(bull)
    until(lambda: (mail := judged.watch()).running.oldest_s and mail.workers)
    assert judged.polls(23) == ("critical", "hung")


def test_a_job_whose_lock_has_run_out_is_orphaned(bull):
    bull.enqueue("mail")
    job_id = bull.hold("mail")
    judged = Judged(bull)
    assert judged.polls(2)[0] == "ok"
    bull.redis.delete(f"bull:mail:{job_id}:lock")
    assert judged.polls(7) == ("warning", "orphaned")


def test_failures_name_their_dependency_with_no_sdk(bull):
    judged = Judged(bull, queues=("mail",))
    judged.polls(1)
    for _ in range(3):
        bull.back_off("mail", REFUSED)
    judged.later = 0.1
    assert judged.polls(6) == ("warning", "dependency")
    assert judged.last.findings[0].subject == "10.0.0.7:2525"


def test_a_job_that_keeps_failing_is_poison(bull):
    job_id = bull.enqueue("mail", attempts=100)
    judged = Judged(bull)
    assert judged.polls(7, lambda: bull.call("fail", error="bad row")) == ("warning", "poison")
    assert judged.last.findings[0].subject == job_id


def test_jobs_that_the_application_removes(bull):
    """Only BullMQ's events tell how they ended."""
    watch = bull.watch(queues=("mail",))
    bull.enqueue("mail", removeOnComplete=True)
    watch()
    fill(bull, 2, removeOnComplete=True)
    for _ in range(3):
        bull.complete("mail")
    bull.bury("mail", removeOnFail=True)
    mail = watch()
    assert (mail.arrivals, mail.starts, mail.dead) == (3, 4, EMPTY)
    if bull.kind == "bull":
        assert (mail.completions, mail.succeeded_at) == (None, None)
    else:
        assert (mail.completions, sum(mail.runs.values())) == (3, 3)
        assert [(job.state, job.error) for job in mail.jobs] == [("dead", "ConnectionRefusedError")]
        assert (mail.tasks["send"].succeeded, mail.jobs[0].task) == (3, "send")


@only_bull
@pytest.mark.parametrize("left_over", ["nothing", "a finished job", "a counter"])
def test_a_read_in_which_no_job_ends_counts_no_zero_if_none_would_be_seen(bull, left_over):
    if left_over == "a finished job":
        bull.enqueue("mail")
        bull.complete("mail")
    elif left_over == "a counter":
        bull.redis.hset("bull:mail:metrics:completed", "count", 7)
    fill(bull, 2, removeOnComplete=True)
    watch = bull.watch()
    counts = [watch().completions, watch().completions]
    for _ in range(2):
        bull.complete("mail")
        counts += [watch().completions, watch().completions]
    assert counts == [None] * 6
    bull.enqueue("mail")
    bull.complete("mail")
    assert [watch().completions, watch().completions] == [1, 0]


@pytest.mark.slow
@pytest.mark.cpu_bound
def test_more_jobs_than_a_read_takes_events_are_still_counted(bull):
    bull.enqueue("mail")
    bull.call("work", options={"metrics": {"maxDataPoints": 5}} if bull.kind == "bull" else {})
    watch = bull.watch()
    until(lambda: watch().succeeded_at)
    watch()
    fill(bull, 600, removeOnComplete=True)
    keys = ("bull:mail:wait", "bull:mail:active")
    until(lambda: not bull.redis.exists(*keys), 60)
    mail = watch()
    assert (mail.arrivals, mail.starts, mail.completions) == (600, 600, 600)


@only_bull
def test_n8n_is_found_and_judged_although_it_keeps_no_finished_job(bull):
    """The options with which n8n adds a job."""
    n8n = {"removeOnComplete": True, "removeOnFail": True, "queue": "jobs"}
    fill(bull, 1, priority=100, **n8n)
    bull.complete("jobs")
    assert list(discover(bull.reader_url, 20)) == ["bull"]
    fill(bull, 1, ago=400, priority=100, **n8n)
    fill(bull, 150, priority=100, **n8n)
    fill(bull, 150, priority=50, **n8n)
    watch = bull.watch()
    assert watch("jobs").pending.oldest_s == approx(400, abs=30)
    bull.complete("jobs")
    jobs = watch("jobs")
    assert (jobs.pending.count, jobs.starts, jobs.completions) == (300, 1, None)


@only_bull
@pytest.mark.slow
def test_a_check_of_an_n8n_with_long_workflows_does_not_say_that_none_finishes(bull):
    fill(bull, 5, priority=100, removeOnComplete=True, removeOnFail=True, queue="jobs")
    bull.complete("jobs")
    bull.hold("jobs")
    result = run_headway("check", bull.reader_url, "--for", "2s", "--json")
    [jobs] = json.loads(result.stdout)["queues"]
    assert (jobs["completions_per_min"], jobs["completions_is"]) == (None, "unknown")


def test_both_kinds_and_any_prefix_are_found_from_a_bare_url(request):
    with closing(BullDriver(request)) as old, closing(BullMqDriver(request)) as new:
        old.enqueue("old:mail")
        new.enqueue("mail")
        new.call("enqueue", prefix="{shop}:eu", queue="sms")
        new.redis.mset({"user:7:id": 7, "bq:bee:id": 1})
        new.redis.hset("bq:bee:jobs", "1", "{}")
        new.redis.lpush("bq:bee:active", "1")
        found = {name: Watch(each) for name, each in discover(new.reader_url, 20).items()}
        queues = {name: list(watch.all()) for name, watch in found.items()}
        for watch in found.values():
            watch.source.close()
    assert queues == {"bull": ["old:mail"], "bullmq": ["mail"], "bullmq-shop-eu": ["sms"]}


def test_the_other_kind_is_named(request):
    with closing(BullDriver(request)) as old, closing(BullMqDriver(request)) as new:
        old.enqueue("mail")
        with pytest.raises(Unreadable, match=r'unrecognised layout.*of Bull, .* kind = "bull"'):
            new.watch().all()


@only_bullmq
def test_an_unknown_version_or_layout_is_unreadable(bull):
    bull.enqueue("mail")
    bull.redis.set("bull:sms:wait", "text")
    with pytest.raises(Unreadable, match='unrecognised layout: "bull:sms:wait" is not a list'):
        bull.watch(queues=("sms",)).all()
    bull.redis.hset("bull:mail:meta", "version", "bullmq:7.0.0")
    with pytest.raises(Unreadable, match=r"unrecognised version.*BullMQ 7"):
        bull.watch().all()


@only_bull
def test_a_missing_permission_is_named(bull):
    bull.enqueue("mail")
    bull.redis.execute_command("ACL", "SETUSER", "headway", "-client|list")
    watch = bull.watch()
    assert (watch().pending.count, watch().workers) == (1, None)
    assert "CLIENT LIST" in watch.reading.notes[0]
    bull.redis.execute_command("ACL", "SETUSER", "headway", "-llen")
    with pytest.raises(Unreadable, match=r"(?i)permission denied.*llen") as refusal:
        watch()
    assert "pass@" not in str(refusal.value)


PYTHON_WORKERS = """
import asyncio, sys
from bullmq import Worker

async def work(job, token):
    pass

async def main():
    options = {"connection": sys.argv[1]}
    workers = [Worker("mail", work, options | more) for more in ({}, {}, {"name": "w1"})]
    workers.append(Worker("sms", work, options))
    await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.slow
def test_workers_in_python_are_counted_once_each(request, spawn):
    pins = ("bullmq==3.4.4", "msgpack==1.2.3", "semver==3.1.0", "croniter==2.0.7", "pytz==2025.2")
    with closing(BullMqDriver(request)) as app:
        for queue in ("mail", "sms"):
            app.enqueue(queue)
        env = old_versions.environment_with(pins)
        process = spawn(sys.executable, "-c", PYTHON_WORKERS, app.url, env=env)
        watch = app.watch()
        until(
            lambda: [len(queue.workers or ()) for queue in watch.all().values()] == [3, 1],
            60,
            lambda: (process.output(), app.redis.client_list()),
        )
        assert "w1" in watch().workers
