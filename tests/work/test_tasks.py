import time

import pytest
from click.testing import CliRunner

from headway.cli.tasks import command
from headway.model.baselines import Baseline, Share, TaskBaseline
from headway.model.figures import figure, histogram
from headway.model.work import FailedJob, TaskWork, Work
from headway.store.queues import baselines
from tests.support.history import add_samples
from tests.web.stage import healthy, sample
from tests.work.recording import record


def ran(jobs, seconds, died=0):
    runs, waits = histogram([seconds] * jobs), histogram([4.0] * jobs)
    return TaskWork(jobs, died, died, busy_s=jobs * seconds, runs=runs, waits=waits)


def tasks(stage, query=""):
    return {each["name"]: each for each in stage.get(f"/api/v1/tasks?{query}").json()["tasks"]}


def test_expected_errors_are_not_held_against_the_usual_share(stage):
    store = stage.service.store
    stage.show(healthy("mail", reported=True))
    usual = {name: TaskBaseline(0, 0, died=Share(1000, 0)) for name in ("refund", "charge")}
    with store.write() as db:
        baselines.save(store, db, {"shop/mail": Baseline(by_task=True, tasks=usual)})
    sampled = (("refund", True), ("charge", True), ("charge", False))
    failures = tuple(
        FailedJob(job_id=str(n), at=time.time(), attempts=1, final=True, task=task, expected=known)
        for n, (task, known) in enumerate(sampled)
    )
    work = Work({"refund": ran(90, 1, died=10), "charge": ran(60, 1, died=40)}, failures=failures)
    record(store, {"shop/mail": work})

    found = tasks(stage, "queue=shop/mail").values()
    assert [(each["died"], each["died_as_expected"]) for each in found] == [(10, 10), (40, 20)]
    text = stage.get("/tasks?queue=shop/mail").text
    assert text.count("is usual") == 1
    assert "20% fail for good with an unexpected error, where 0% is usual" in text
    assert "10% all expected" in text
    assert "50% of them expected" in stage.get("/task?queue=shop/mail&name=charge").text


def test_figures_against_the_usual_and_the_range_before(stage):
    store, now = stage.service.store, time.time()
    stage.show(
        healthy("mail", reported=True, pending=figure(100, 9)), healthy("sms", reported=True)
    )
    usual = TaskBaseline(0, 0, histogram([0.25] * 500), died=Share(1000, 20))
    with store.write() as db:
        baselines.save(store, db, {"shop/mail": Baseline(by_task=True, tasks={"receipt": usual})})
    record(store, {"shop/mail": Work({"receipt": ran(1, 1)})}, now - 9000)
    record(store, {"shop/mail": Work({"digest": ran(30, 0.5)})}, now - 5000)
    work = Work(
        {"receipt": ran(60, 1, died=40), "digest": ran(20, 1)}, pending={"digest": 75, "new": 25}
    )
    record(store, {"shop/mail": work, "shop/sms": Work({"text": ran(80, 1)})})

    found = tasks(stage, "queue=shop/mail")
    receipt, digest, new = found.values()
    assert list(found) == ["receipt", "digest", "new"]
    assert (receipt["succeeded"], receipt["failed"], receipt["died_share"]) == (60, 40, 0.4)
    assert (receipt["busy_share"], digest["pending_share"]) == (0.75, 0.75)
    assert (new["succeeded"], new["pending"], new["usual"]) == (0, 25, None)
    assert [receipt[each]["p50"] for each in ("run_s", "wait_s")] == pytest.approx([1, 4], rel=0.09)
    assert (receipt["usual"]["died_share"], digest["before"]["succeeded"]) == (0.02, 30)
    assert tasks(stage)["text"]["busy_share"] == 0.5
    assert tasks(stage, "range=1d")["digest"]["before"] is None

    printed = CliRunner().invoke(command, ["--server", stage.url]).output
    for text in (stage.get("/tasks").text, stage.get("/queue?id=shop/mail").text, printed):
        assert "4 times as long as usual" in text
        assert "40% fail for good, where 2% is usual" in text
        assert "twice as long as in the" in text
    slowest = stage.get("/tasks?sort=slower").text.partition("By task")[2]
    assert slowest.index("receipt") < slowest.index("digest") < slowest.index("text")
    assert "Median usually 260 ms 1 s" in stage.get("/task?queue=shop/mail&name=receipt").text


def test_what_cannot_be_seen_is_not_zero_and_estimates_are_marked(stage):
    stage.show(healthy("mail", pending=figure(5000, 9)), healthy("sms", pending=figure(3, 9)))
    sampled = Work(is_estimate=True, pending={"digest": 5000}, pending_is_estimate=True)
    only_failures = Work({"text": TaskWork(failed=2, died=2)}, is_estimate=True, pending={"": 3})
    record(stage.service.store, {"shop/mail": sampled, "shop/sms": only_failures})
    digest, text = (tasks(stage)[name] for name in ("digest", "text"))
    assert [digest[key] for key in ("succeeded", "failed", "pending_is")] == [
        None,
        None,
        "estimate",
    ]
    assert [text[key] for key in ("succeeded", "died", "died_share", "pending")] == [
        None,
        2,
        None,
        None,
    ]
    assert "~5,000" in stage.get("/tasks").text


def test_a_tasks_history_tells_idle_from_unwatched(stage):
    stage.show(healthy("mail", reported=True))
    start = time.time() // 60 * 60 - 600
    record(stage.service.store, {"shop/mail": Work({"receipt": ran(30, 1)})}, start + 5)
    add_samples(stage.service.history, {"shop/mail": sample(start + 65)})
    stage.post("/api/v1/deploys", {"label": "v2"})
    found = stage.get("/api/v1/tasks/history?queue=shop/mail&task=receipt").json()
    assert found["series"]["succeeded_per_min"][:3] == [30, 0, None]
    assert [mark["label"] for mark in found["deploys"]] == ["v2"]


def test_bad_queries(stage):
    stage.show(healthy("mail"))
    for path, status in {
        "/api/v1/tasks?queue=shop/mail": 200,
        "/api/v1/tasks?queue=shop/nope": 404,
        "/api/v1/tasks?range=1y": 400,
        "/api/v1/tasks?queue=%00": 400,
        "/api/v1/tasks/history?queue=shop/mail&until=1970-01-01T00:00:00Z": 200,
        "/task?queue=shop/mail&name=nope": 200,
        "/search": 200,
    }.items():
        assert stage.get(path).status == status, path
