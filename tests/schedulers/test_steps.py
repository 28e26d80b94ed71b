"""A run from its sending to its end."""

from itertools import permutations

import pytest

from headway.crons.messages import Finish, Retry, Start
from headway.crons.settings import CronSettings
from headway.incidents import assessments, sharing
from headway.model.shared import Shared
from tests.incidents.bench import on_both_stores
from tests.schedulers.story import HOUR, Story


@pytest.fixture
def story(store):
    made = Story(store)
    made.start(made.every(HOUR))
    return made


def test_news_gives_the_same_run_in_any_order_and_when_repeated(story):
    steps = [("started", 1), ("retrying", 1), ("started", 2), ("succeeded", 2)]
    for order in permutations(steps):
        run = story.send(story.every(HOUR))
        story.deliver(*(story.news(run, event, attempt=n) for event, n in order * 2))
    assert {(run.state, run.steps.attempt) for run in story.runs()} == {("succeeded", 2)}


def test_a_retry_belongs_to_its_run_and_its_delay_is_no_wait(story):
    run = story.send(story.every(HOUR))
    story.work(run, "retrying", reason="Timeout", delay_s=1000)
    story.wait(900)
    assert (story.cron().status, story.cron().running) == ("ok", False)
    assert story.cron().summary.startswith("Attempt 1 of a run did not succeed (Timeout)")
    story.work(run, "failed", attempt=2, reason="Timeout")
    assert story.cron().summary.endswith(": Timeout, after 2 attempts.")
    assert Shared("task", "work") in sharing.of_cron(story.cron())
    assert story.states() == ["failed"]


def test_a_run_may_wait_as_long_as_its_queue_allows(story):
    story.queue = story.queue._replace(oldest_at=story.now)
    run = story.send(story.every(HOUR))
    story.wait(290)
    assert story.cron().status == "ok"
    story.wait(430)
    assert story.cron().summary == "A run was sent, but it has waited 12 min in shop/default."
    assert sharing.of_cron(story.cron()) == (Shared("queue", "shop/default"),)
    story.work(run, "started")
    assert (story.cron().status, story.cron().running) == ("ok", True)


@pytest.mark.parametrize(
    ("crons", "status"), [({}, "ok"), ({"*": CronSettings(grace=300)}, "critical")]
)
def test_the_queue_gets_to_say_first_why_a_run_waits_unless_grace_is_set(store, crons, status):
    story = Story(store, crons)
    story.queue = story.queue._replace(oldest_at=story.now, verdict_lag_s=20)
    story.start()
    story.send(story.every(HOUR))
    story.wait(315)
    assert story.cron().status == status
    story.wait(6)
    assert story.cron().status == "critical"


@pytest.mark.parametrize(
    ("crons", "status"), [({}, "ok"), ({"*": CronSettings(grace=30)}, "critical")]
)
def test_a_backlog_that_drains_excuses_a_wait_unless_grace_is_set(store, crons, status):
    story = Story(store, crons)
    story.queue = story.queue._replace(oldest_at=story.now, is_draining=True)
    story.start()
    story.send(story.every(HOUR))
    story.wait(900)
    assert story.cron().status == status


@on_both_stores
def test_a_lasting_backlog_keeps_few_runs_and_does_not_flap(story):
    story.queue = story.queue._replace(oldest_at=story.now)
    waiting = []
    for _ in range(20):
        waiting.append((story.send(story.every(30)), story.now))
        story.wait(30)
    assert len(story.runs()) <= 7
    for run, sent_at in waiting[:8]:
        story.work(run, waited_s=story.now - sent_at)
        assert story.cron().status == "critical"
    for run, sent_at in waiting[8:]:
        story.work(run, waited_s=story.now - sent_at)
    assert (story.cron().status, set(story.states())) == ("ok", {"succeeded"})


def test_a_run_that_leaves_its_queue_unreported_is_neither_ok_nor_sent(story):
    story.send(story.every(HOUR))
    story.queue = story.queue._replace(oldest_at=story.now + 30)
    story.wait(40)
    story.wait(600)
    assert (story.cron().status, story.cron().cause) == ("unknown", "unreported")
    assert assessments.of_cron(story.cron()).problem is None
    story.work(story.send(story.every(HOUR)))
    assert story.cron().status == "ok"


@on_both_stores
def test_a_worker_that_falls_silent_has_died_and_a_redelivery_is_the_same_run(story):
    run = story.send(story.every(HOUR))
    news = story.news(run, "started")
    for _ in range(3):
        story.deliver(news)
        story.wait(90)
    assert story.cron().running
    story.wait(10)
    assert "its worker died or is cut off" in story.cron().summary
    story.work(run)
    assert story.states() == ["succeeded"]


def test_an_end_that_was_lost_in_a_long_outage_is_no_death(story):
    story.work(story.send(story.every(HOUR)), "started")
    story.wait(600, heard=False)
    for _ in range(4):
        story.wait(35)
    assert story.cron().cause == "unreported"


@pytest.mark.parametrize(("then", "state"), [(None, "killed"), ("retrying", "running")])
def test_a_dead_childs_job_waits_for_word_from_its_main_process(story, then, state):
    run = story.send(story.every(HOUR))
    story.deliver(story.news(run, "started"), end="died")
    story.wait(10)
    assert story.cron().status == "ok"
    if then:
        story.work(run, then, started_at=None)
    story.wait(10)
    assert story.states() == [state]


@pytest.mark.parametrize(("every", "tolerated"), [(5, 4), (60, 1), (HOUR, 0)])
def test_a_frequent_entry_tolerates_a_few_failures(story, every, tolerated):
    for _ in range(tolerated + 1):
        assert story.cron().status == "ok"
        story.work(story.send(story.every(every)), "failed")
    assert story.cron().status == "critical"


def test_runs_of_a_frequent_entry_that_expire_count_once_that_lasts(story):
    for _ in range(6):
        assert story.cron().status == "ok"
        story.wait(61)
        story.work(story.send(story.every(60)), "expired")
    assert (story.cron().status, story.cron().cause) == ("critical", "skipped")


def test_a_scheduled_run_is_never_stopped_and_holds_no_lock(store):
    story = Story(store, {"job": CronSettings(max_runtime=30)})
    story.start()
    run = story.send(story.every(HOUR))
    story.wait(25)
    story.work(run, "started")
    story.wait(25)
    assert story.ledger.start("job", Start("block"), story.now).state == "running"
    story.wait(10)
    assert story.states() == ["timed_out", "running"]
    assert "has not stopped it" in story.cron().advice


def test_a_block_that_is_to_be_retried_frees_its_cron_and_keeps_its_run(store):
    story = Story(store, {"job": CronSettings(every=HOUR)})
    ledger, began_at = story.ledger, story.now
    ledger.start("job", Start("one", job_id="task"), story.now)
    retry = Retry("task", "default", delay_s=200)
    ledger.finish("job", "one", Finish("failed", reason="Timeout", retry=retry), story.now)
    story.wait(200)
    assert (story.cron().status, story.cron().stage) == ("ok", "retrying")
    assert ledger.start("job", Start("two", job_id="task"), story.now).state == "running"
    ledger.finish("job", "two", Finish("failed", retry=retry), story.now)
    [run] = story.runs()
    assert (run.asked_at, run.steps.attempt) == (began_at, 2)
    story.wait(600)
    assert "is to be tried again, but it has waited" in story.cron().summary
