import json
import sys

import pytest

from headway.model.figures import percentile
from tests.support.old_versions import CELERY_5_3, environment_with
from tests.support.processes import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def env(request, sdk_env, redis_server):
    old = getattr(request, "param", None) == "5.3"
    return {**sdk_env, "BROKER": redis_server.url, **(environment_with(CELERY_5_3) if old else {})}


@pytest.fixture
def worker(spawn, env):
    started = []

    def start(*options, **extra):
        command = ["-m", "celery", "-A", "tests.sdk.celery_app", "worker", "-n", "w@test"]
        quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat", "-Q", "mail,sms"]
        started.append(spawn(sys.executable, *command, *quiet, *options, env={**env, **extra}))
        return started[-1]

    yield start
    for process in started:
        assert "Headway missed" not in process.output(), process.output()
        assert "Signal handler" not in process.output(), process.output()


@pytest.fixture
def publish(run, env):
    def send(*lines, **extra):
        return run("\n".join(["from tests.sdk.celery_app import *", *lines]), **{**env, **extra})

    return send


@pytest.mark.parametrize(
    ("env", "pool", "slots"),
    [
        ("current", "prefork", 2),
        ("current", "threads", 2),
        ("current", "solo", 1),
        ("current", "gevent", 2),
        ("current", "eventlet", 2),
        ("5.3", "prefork", 2),
    ],
    indirect=["env"],
)
def test_every_outcome_is_counted_once(worker, publish, collector, pool, slots):
    process = worker("-P", pool, "-c", slots)
    port = free_port()
    publish(
        "for _ in range(5): send.delay('SECRET')",
        "send.apply_async(queue='sms', exchange='texts', routing_key='to.phone')",
        "broken.apply_async(['SECRET'], task_id='broken')",
        "flaky.apply_async(task_id='flaky')",
        f"fetch.apply_async(['http://127.0.0.1:{port}/SECRET'], task_id='fetch')",
        "rejected.apply_async(task_id='rejected')",
        "ignored.delay(); replaced.delay(); eager.delay(); send.apply()",
    )
    counts = {"enqueued": 13, "started": 17, "first_starts": 13, "succeeded": 10, "done": 6}
    collector.wait_for("mail", **counts, failed=7, dead=3)
    collector.wait_for("sms", enqueued=1, started=1, first_starts=1, succeeded=1, done=1)
    assert process.stop() == 0
    assert collector.counts("mail") == {**counts, "failed": 7, "dead": 3}
    assert {
        f.id: (f.error, f.attempt, f.final, f.dependency)
        for f in collector.failures("mail").values()
    } == {
        "broken": ("KeyError", 3, True, None),
        "flaky": ("Retry", 1, False, "crm"),
        "fetch": ("URLError", 2, True, f"http 127.0.0.1:{port}"),
        "rejected": ("Reject", 1, True, None),
    }
    assert collector.failures("mail")["broken"].where.endswith(" in broken")
    assert collector.failures("mail")["broken"].ref == "order-3"
    assert collector.recovered("mail") == ["flaky"]
    assert collector.outcomes("mail", "tasks")["broken"] == (0, 3)
    assert collector.buckets("mail", "waits").total() == 17
    assert not any(b"SECRET" in body for _, _, body in collector.requests)

    workers = [report for report in collector.reports if report.worker]
    assert {(report.system, report.worker) for report in workers} == {("celery", "w@test")}
    (main,) = {report.process for report in workers if not report.parent}
    assert {report.parent for report in workers} <= {None, main}
    assert {report.unfollowed for report in workers} == {None}
    first = collector.stored[main, 0]
    assert (sorted(first.serves), first.slots) == (["mail", "sms"], slots)
    assert {r.process for r in workers} == {r.process for r in workers if r.end == "goodbye"}


@pytest.mark.parametrize("env", ["current", "5.3"], indirect=True)
def test_lost_children_are_failures_reported_once(worker, publish, collector):
    worker("-c", 3)
    publish(
        "killer.apply_async(task_id='killer')",
        "stuck.apply_async(task_id='stuck')",
        "returning_killer.apply_async(task_id='returning')",
    )
    counts = {"enqueued": 3, "started": 5, "first_starts": 3, "succeeded": 1}
    collector.wait_for("mail", **counts, failed=4, dead=2)
    assert {
        f.id: (f.error, f.attempt, f.final, f.dependency)
        for f in collector.failures("mail").values()
    } == {
        "killer": ("WorkerLostError", 1, True, None),
        "stuck": ("TimeLimitExceeded", 1, True, "ledger"),
        "returning": ("WorkerLostError", 2, False, None),
    }
    died = [(job.id, job.attempt) for report in collector.ends("died") for job in report.running]
    assert {("killer", 1), ("returning", 1), ("returning", 2)} <= set(died)
    assert collector.recovered("mail") == ["returning"]
    refs = {f.id: f.ref for f in collector.failures("mail").values()}
    assert refs == {"killer": "order-1", "stuck": "order-2", "returning": None}
    assert sum(tally.task_seconds.get("stuck", 0) for tally in collector.tallies("mail")) > 0.5


def test_children_that_run_one_task_each_lose_no_count(worker, publish, collector):
    publish("for _ in range(4): nap.delay(0)")
    process = worker("-c", 2, "--max-tasks-per-child", 1)
    collector.wait_for("mail", enqueued=4, started=4, first_starts=4, succeeded=4)
    assert process.stop() == 0
    assert collector.ends("died") == []


@pytest.mark.parametrize("env", ["current", "5.3"], indirect=True)
def test_the_main_process_tells_what_it_holds_and_serves(worker, publish, collector):
    worker("-c", 1)
    publish(
        "nap.apply_async([60], task_id='running')",
        "nap.apply_async([0], task_id='prefetched')",
        "nap.apply_async([0], task_id='due', countdown=0.1)",
        "nap.apply_async([0], task_id='future', countdown=600)",
    )
    until(lambda: any(r.holds == ["due", "prefetched", "running"] for r in collector.reports), 40)
    job = until(lambda: next((job for job in collector.running() if job.stack), None))
    assert (job.id, job.task, len(job.stack)) == ("running", "nap", 1)
    assert job.stack[0].startswith("tests/sdk/celery_app.py:")
    publish("app.control.add_consumer('spare')", "app.control.cancel_consumer('sms')")
    until(lambda: any(sorted(r.serves or []) == ["mail", "spare"] for r in collector.reports))


@pytest.mark.parametrize("env", ["current", "5.3"], indirect=True)
def test_declared_errors_rate_limits_and_run_times_are_told_by_task(worker, publish, collector):
    worker("-c", 1)
    publish(
        "declined.apply_async([True], task_id='ordinary')",
        "declined.apply_async([False], task_id='bug')",
        "nap.delay(0.3); send.delay(); send.delay(); limited.delay(); limited.delay()",
    )
    until(lambda: collector.total("mail", "succeeded") == 4, 60)
    failures = {f.id: (f.task, f.expected) for f in collector.failures("mail").values()}
    assert failures == {"ordinary": ("declined", True), "bug": ("declined", False)}
    runs = collector.task_runs("mail")
    counts = {task: sum(buckets.values()) for task, buckets in runs.items()}
    assert counts == {"nap": 1, "send": 2, "limited": 1}
    assert percentile(runs["nap"], 0.5) > 0.25
    report = until(lambda: next((r for r in collector.reports if r.throttled), None))
    assert (report.throttled, report.excused) == (["limited"], True)


def test_a_task_that_is_terminated_on_purpose_is_no_death(worker, publish, collector):
    worker("-c", 1)
    publish("nap.apply_async([60], task_id='unwanted')")
    until(collector.running, 40)
    publish("app.control.revoke('unwanted', terminate=True, signal='KILL')")
    (last,) = until(
        lambda: [report for report in collector.reports if report.parent and report.end]
    )
    assert (last.end, last.running, collector.failures("mail")) == ("goodbye", [], {})


def test_stamps_and_waits(worker, publish, collector, redis_server):
    worker("-P", "solo")
    until(lambda: collector.reports, 40)
    publish("relay.apply_async(task_id='relay')", "nap.apply_async([0], queue='sms', countdown=2)")
    with redis_server.connect() as redis:
        until(lambda: redis.llen("spare") == 2)
        retry, other = (json.loads(raw)["headers"] for raw in redis.lrange("spare", 0, -1))
    assert (retry["id"], other["task"]) == ("relay", "send")
    assert other["headway_first_at"] == other["headway_enqueued_at"]
    assert retry["headway_first_at"] < other["headway_first_at"] < retry["headway_enqueued_at"]
    collector.wait_for("sms", enqueued=1, started=1, first_starts=1, succeeded=1)
    assert percentile(collector.buckets("sms", "waits"), 0.5) < 1.8


def test_a_pool_of_unknown_ways_is_reported_as_such(worker, collector):
    worker("-P", "custom", CELERY_CUSTOM_WORKER_POOL="tests.sdk.celery_app:OwnPool")
    first = until(lambda: collector.reports, 40)[0]
    assert first.unfollowed == "it does not know the pool tests.sdk.celery_app:OwnPool"
    assert sorted(first.serves) == ["mail", "sms"]


def test_the_sdk_adds_no_broker_command(run, env, redis_server, collector):
    def commands(instrument):
        with redis_server.connect() as redis:
            redis.flushall()
            redis.config_resetstat()
            run(ROUND_TRIP.format(instrument=instrument), **env)
            stats = redis.info("commandstats")
        # How often a worker polls or restores depends on timing, not on its tasks.
        return {name: stat["calls"] for name, stat in stats.items() if stat["calls"] >= 50}

    plain = commands(False)
    assert collector.reports == []
    instrumented = commands(True)
    assert collector.total("celery", "succeeded") == 100
    assert plain.keys() == instrumented.keys() >= {"cmdstat_lpush", "cmdstat_brpop"}
    assert all(abs(plain[name] - instrumented[name]) < 20 for name in plain)


ROUND_TRIP = """
import celery, signal
app = celery.Celery(broker=os.environ["BROKER"])
if {instrument}:
    headway.instrument(app)

@app.task(name="step")
def step(number):
    if number == 99:
        os.kill(os.getpid(), signal.SIGTERM)

for number in range(100):
    step.delay(number)
app.worker_main("worker -P solo --without-mingle --without-gossip --without-heartbeat".split())
"""
