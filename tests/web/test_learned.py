"""What the API and a queue's page say of a baseline that the real engine has learned."""

import pytest

from headway.config.load import load_config
from headway.engine.baselines.describe import describe
from headway.engine.baselines.learner import task_of
from headway.model.baselines import Backlog, Baseline, KnownError
from headway.model.figures import UNKNOWN, histogram
from headway.model.limits import Limits
from headway.store.queues import baselines
from tests.engine.story import DEFAULTS, T0, Story, failure, moving, still, worker
from tests.web.stage import MARKUP, healthy

MINUTE, HOUR, DAY = 60, 3600, 86400


def show(stage, baseline):
    stage.show(healthy("mail"))
    with stage.service.store.write() as db:
        baselines.save(stage.service.store, db, {"shop/mail": baseline})
    return stage.get("/api/v1/baselines?queue=shop/mail").json(), stage.get("/queue?id=shop/mail")


def invoices(t):
    failed = [failure(t, error="CardDeclined", final=True, task="invoice", where="billing.py:41")]
    runs = {"invoice": histogram([2.0] * 48 + [600.0])}
    said = worker(passed=49, failed=failed, tasks={"invoice": (49, 1)}, task_runs=runs)
    return {"dead": UNKNOWN, "running": UNKNOWN, "workers_say": [said]}


def test_run_times_shares_and_errors(stage):
    learned, page = show(stage, Story(DEFAULTS).play(20 * MINUTE, invoices).queue.baseline)
    [task], [error] = learned["tasks"], learned["errors"]
    assert (task["name"], task["retries"]["share"]) == ("invoice", 0)
    assert task["deaths"]["share"] == pytest.approx(0.02, rel=0.05)
    assert task["deaths"]["jobs"] == pytest.approx(12_000, rel=0.05)
    figures = [task["runs"][key] for key in ("p50_s", "p95_s", "longest_s", "shown_s", "sent_s")]
    assert figures == pytest.approx([2, 2, 600, 900, 1800], rel=0.1)
    assert error["kind"] == "CardDeclined at billing.py"
    for words in ("Learned from 20 min", "2% of 11,", error["kind"], "When work usually arrives"):
        assert words in page.text


def test_the_gap_that_it_names_is_the_one_that_is_sent():
    story = Story(Limits(poll=60)).play(2 * HOUR, lambda t: moving(t, 20, 20))
    gaps = describe("shop/mail", story.queue.baseline, story.limits, T0 + story.t).gaps
    assert gaps.usual_s == pytest.approx(60)
    stopped = still(story.t)
    assert story.play(gaps.sent_s - 2 * MINUTE, lambda t: stopped).sent == set()
    assert story.play(4 * MINUTE, lambda t: stopped).sent == {"silent"}


def test_recurring_waits_and_batches(stage):
    pauses = [Backlog(T0 + day * DAY, 100, 3, unserved=True) for day in range(2)]
    batches = [Backlog(T0 + day * DAY, 1200, 5000, 9, 3, subsided=True) for day in range(2)]
    behind = [Backlog(T0, 600, 2, behind_long_jobs=True, running=4)] * 2
    learned, page = show(stage, Baseline(T0, DAY, backlogs=pauses + batches + behind))
    waits = learned["waits"]
    assert (waits["usual_s"], waits["shown_s"], waits["sent_s"]) == (100, 125, 300)
    assert waits["batches"] == [{"jobs": 5000, "wait_s": 1200, "usual_up_to_s": 1800}]
    assert waits["behind_long_jobs_s"] > 600
    assert "Behind ordinary long jobs" in page.text
    assert "about 5,000 jobs, with waits of 20 min" in page.text


def test_many_tasks_stay_bounded_and_their_names_stay_text(stage):
    baseline = Baseline(T0, DAY, by_task=True, accepted_at=T0, accepted={f"worker {MARKUP}"})
    baseline.errors[MARKUP] = KnownError(MARKUP, T0, T0, dependency=MARKUP)
    for number in range(1000):
        task_of(baseline, f"{MARKUP}{number}").runs = histogram([1.0] * (1 + number % 7))
    learned, page = show(stage, baseline)
    assert len(learned["tasks"]) == 200
    assert f"{MARKUP}6" in page.text
    assert "192 more tasks" in page.text
    assert MARKUP not in page.body


def test_a_queue_with_no_baseline_says_so_and_an_unknown_one_is_refused(stage):
    stage.show(healthy("mail"))
    assert stage.get("/api/v1/baselines?queue=shop/mail").json()["as_of"] is None
    text = stage.get("/queue?id=shop/mail").text
    assert "only begun to watch" in text
    assert "poison after more than 5 (default)" in text
    assert stage.get("/api/v1/baselines?queue=shop/other").status == 404
    assert stage.get("/api/v1/baselines").status == 400


def test_settings_win_and_are_listed(stage, tmp_path):
    (tmp_path / "headway.toml").write_text(
        '[queues."shop/*"]\nfailures = { warn = "5%" }\nexpect = "10m"\ndead_jobs = "any"\n'
        'expected_errors = ["Card*"]\n[tasks."inv*"]\nrun = { warn = "20m", critical = "1h" }'
    )
    stage.stop()
    stage.service.config = load_config(tmp_path / "headway.toml")
    stage.start()
    learned, page = show(stage, Story(DEFAULTS).play(MINUTE, invoices).queue.baseline)
    runs = learned["tasks"][0]["runs"]
    assert (runs["is_set"], runs["sent_s"], learned["gaps"]["sent_s"]) == (True, 1200, 600)
    for words in ("warning at 5%", "Card*", "each one is sent", "every 10 min", "critical at 1 h"):
        assert words in page.text
