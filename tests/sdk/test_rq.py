import socket
import sys

import pytest
from rq.command import send_stop_job_command

from tests.support.old_versions import RQ_1, environment_with
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def env(request, sdk_env):
    old = getattr(request, "param", None) == "1.16"
    return {**sdk_env, **(environment_with(RQ_1) if old else {})}


@pytest.fixture
def worker(spawn, env, redis_server):
    started = []

    def start(*options, **extra):
        command = ["-m", "rq.cli", "worker", "-w", "headway.rq.Worker", "-u", redis_server.url]
        options = [*options, "-n", "w1", "mail", "sms"]
        started.append(spawn(sys.executable, *command, *options, env={**env, **extra}))
        return started[-1]

    yield start
    for process in started:
        assert "Headway missed" not in process.output(), process.output()


@pytest.fixture
def enqueue(run, env, redis_server):
    def send(*lines):
        head = [
            "import redis, rq; from tests.sdk.rq_jobs import *",
            f"put = rq.Queue('mail', connection=redis.from_url({redis_server.url!r})).enqueue",
        ]
        run("\n".join([*head, *lines]), **env)

    return send


@pytest.mark.parametrize("env", ["current", "1.16"], indirect=True)
def test_every_outcome_is_counted_once(worker, enqueue, collector, tmp_path):
    enqueue(
        "for _ in range(5): put(send, 'SECRET')",
        "put(broken, 'SECRET', job_id='broken', retry=rq.Retry(3))",
        f"put(flaky, {str(tmp_path / 'mark')!r}, job_id='flaky', retry=rq.Retry(5))",
        "put(killer, job_id='killer', retry=rq.Retry(1))",
    )
    worker("--burst")
    until(lambda: any(not report.parent for report in collector.ends("goodbye")), 40)
    counts = {"started": 13, "first_starts": 8, "succeeded": 6, "done": 5, "failed": 7, "dead": 2}
    assert collector.counts("mail") == counts
    assert {f.id: (f.error, f.attempt, f.final) for f in collector.failures("mail").values()} == {
        "broken": ("KeyError", 4, True),
        "flaky": ("ValueError", 1, False),
        "killer": ("WorkHorseKilled", 2, True),
    }
    assert collector.recovered("mail") == ["flaky"]
    assert collector.outcomes("mail", "tasks")["tests.sdk.rq_jobs.send"] == (5, 0)
    runs = {task: sum(each.values()) for task, each in collector.task_runs("mail").items()}
    assert runs == {"tests.sdk.rq_jobs.send": 5, "tests.sdk.rq_jobs.flaky": 1}
    for failure in collector.failures("mail").values():
        assert failure.task == f"tests.sdk.rq_jobs.{failure.id}"
        assert failure.ref == failure.id
    assert collector.buckets("mail", "waits").total() == 13
    assert not any(b"SECRET" in body for _, _, body in collector.requests)

    first = collector.reports[0]
    assert (first.system, first.serves, first.slots) == ("rq", ["mail", "sms"], 1)
    assert {report.worker for report in collector.reports} == {"w1"}
    died = [(r.parent, r.running[0].id, r.running[0].attempt) for r in collector.ends("died")]
    assert sorted(died) == [(first.process, "killer", 1), (first.process, "killer", 2)]
    assert (collector.reports[-1].process, collector.reports[-1].end) == (first.process, "goodbye")
    until(lambda: list((tmp_path / "state").glob("*/*")) == [])


def test_a_long_job_is_seen_and_a_time_limit_names_the_service(worker, enqueue, collector):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        enqueue(
            f"put(fetch, 'http://{address}/', job_id='fetch', job_timeout=1)",
            "put(asks_again, job_id='again', at_front=True)",
            "put(stuck, job_id='stuck')",
        )
        worker()
        job = until(
            lambda: next((j for j in collector.running() if "stuck" in str(j.stack)), 0), 40
        )
    assert (job.id, job.task, job.dependency) == ("stuck", "tests.sdk.rq_jobs.stuck", "ledger")
    failures = collector.failures("mail")
    assert failures["fetch"].error == "JobTimeoutException"
    assert failures["fetch"].dependency == f"http {address}"
    assert (failures["again"].error, failures["again"].final) == ("Retry", False)


def test_horses_report_for_themselves_with_no_state_folder(worker, enqueue, collector, tmp_path):
    (tmp_path / "file").touch()
    enqueue("put(send); put(send)")
    process = worker("--burst", HEADWAY_STATE_DIR=tmp_path / "file")
    until(lambda: len(collector.ends("goodbye")) == 3, 40)
    assert collector.counts("mail") == {"started": 2, "first_starts": 2, "succeeded": 2, "done": 2}
    assert "Headway" not in process.output()


def test_a_job_that_is_stopped_on_purpose_is_no_death(worker, enqueue, collector, redis_server):
    enqueue("put(stuck, job_id='unwanted', retry=rq.Retry(3))")
    worker()
    until(collector.running, 40)
    with redis_server.connect() as redis:
        send_stop_job_command(redis, "unwanted")
    failure = until(lambda: collector.failures("mail"))["unwanted"]
    assert (failure.error, failure.final) == ("JobStopped", True)
    (last,) = until(lambda: [report for report in collector.reports if report.end])
    assert (last.end, last.running) == ("goodbye", [])
