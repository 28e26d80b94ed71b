"""What is due, who is to blame when it is not sent, and what a scheduler's status says."""

import pytest
from msgspec.structs import replace

from headway.crons.scheduled import naming, status
from headway.crons.settings import CronSettings
from headway.crons.sweep import tidy
from headway.incidents import assessments
from headway.model.scheduler_news import Listing, RunNews
from headway.sdk.cron.protocol import is_name
from tests.incidents.bench import on_both_stores
from tests.schedulers.story import HOUR, Story

DAY = 24 * HOUR


@pytest.fixture
def story(store):
    return Story(store)


def sent_about(story):
    """The targets that would be sent about."""
    found = [
        assessments.of_scheduler(story.scheduler()),
        *map(assessments.of_cron, story.crons().values()),
    ]
    return [each.target for each in found if each.problem and not each.problem.quiet]


@on_both_stores
def test_a_dead_scheduler_is_one_incident_within_the_grace_of_its_first_missed_slot(story):
    story.start(story.at(600, "a"), story.at(620, "b"), story.at(DAY, "c"))
    story.alive.clear()
    story.wait(50)
    assert story.scheduler().status == "ok"
    story.wait(550)
    assert (story.scheduler().status, sent_about(story)) == ("warning", [])
    story.wait(59)
    assert (story.scheduler().missed, sent_about(story)) == (("a",), ["scheduler/beat"])
    story.wait(30)
    assert "It has not sent a and b. The first was due 89 s ago." in story.scheduler().summary
    assert [cron.cause for cron in story.crons().values()] == [*["scheduler_silent"] * 2, None]
    assert sent_about(story) == ["scheduler/beat"]

    # It comes back, makes up one run, and has forgotten the other.
    story.start(story.at(0, "a"), story.at(DAY, "b"), story.at(DAY, "c"), process="new")
    story.work(story.send(story.at(DAY, "a"), "new"), key="a")
    story.wait(100)
    assert [cron.status for cron in story.crons().values()] == ["ok", "warning", "ok"]
    assert (story.scheduler().status, sent_about(story)) == ("ok", [])


def test_a_frozen_loop_is_silent_although_its_process_reports(story):
    story.start(story.every(10))
    story.alive.clear()
    frozen_at, story.now = story.now, story.now + 70
    story.report(going_at=frozen_at, looped_at=frozen_at)
    story.wait(0)
    assert "is frozen" in story.scheduler().summary


def test_a_running_scheduler_that_passes_over_an_entry_is_that_crons_fault(story):
    story.start(story.every(10))
    story.wait(69)
    assert story.cron().status == "ok"
    story.wait(2)
    story.wait(100)
    assert story.cron().summary.endswith("was missed: Celery beat did not send it.")
    assert (story.states(), sent_about(story)) == (["missed"], ["cron/job"])
    story.work(story.send(story.every(10)))
    assert story.cron().status == "ok"


def test_a_scheduler_that_sleeps_as_planned_gets_its_turn_first(story):
    story.start(story.every(10))
    story.alive.clear()
    asleep_at, story.now = story.now, story.now + 200
    story.report(looped_at=asleep_at)
    story.wait(0)
    assert (story.states(), sent_about(story)) == ([], [])


@pytest.mark.parametrize("change", ["removed", "slowed", "left out"])
def test_a_change_of_schedule_is_no_missed_run(story, change):
    story.start(story.every(10), story.at(DAY, "other"))
    story.wait(40)
    if change == "left out":
        story.start(story.at(DAY, "other"))
    else:
        story.report(
            **{"removed": ["job"]} if change == "removed" else {"entries": [story.every(HOUR)]}
        )
    story.wait(600)
    assert ("job" in story.crons(), story.states()) == (change == "slowed", [])


def test_a_failing_entry_that_is_disabled_is_over_even_if_the_config_names_it(store):
    story = Story(store, {"job": CronSettings(grace=30)})
    story.start()
    story.work(story.send(story.every(HOUR)), "failed")
    story.report(removed=["job"])
    assert story.cron().status == "ok"
    assert "has been disabled or removed" in story.cron().notes[0]


def test_a_deploy_that_kills_the_old_process_and_drops_an_entry_raises_nothing(story):
    story.start(story.every(30, "dropped"), story.every(HOUR))
    story.alive.clear()
    story.wait(45)
    story.start(story.every(HOUR), process="new")
    for _ in range(10):
        story.wait(10)
        assert sent_about(story) == []
    assert list(story.crons()) == ["job"]


def test_a_fixed_time_that_a_restart_loses_is_missed(story):
    story.start(story.at(10), story.at(10, "often", "* * * * *"))
    story.alive.clear()
    story.wait(20)
    story.start(story.at(DAY - 10), story.at(50, "often", "* * * * *"), process="new")
    story.wait(51)
    assert "was restarted and had kept no record" in story.cron().summary
    assert sent_about(story) == ["cron/job"]


def test_an_interval_that_restarts_keep_putting_off_is_missed(story):
    for number in range(8):
        assert number == 0 or story.states() == [] or number > 6
        story.alive.clear()
        story.start(story.every(HOUR), process=f"p{number}")
        story.wait(HOUR / 2)
    assert story.states() == ["missed"]


def test_an_outage_of_headway_is_not_blamed_on_the_scheduler(story):
    story.start(story.every(10))
    story.wait(HOUR, heard=False)
    assert (story.scheduler().status, sent_about(story)) == ("unknown", [])
    story.send(story.every(10))
    story.wait(30)
    assert (story.scheduler().status, story.states()) == ("ok", ["running"])


def test_news_that_was_held_up_withdraws_the_missed_run(story):
    story.start(story.at(10))
    story.alive.clear()
    sent = RunNews("beat", "job", "late", "sent", story.now + 10, queue="default")
    story.wait(100)
    assert story.states() == ["missed"]
    story.report(entries=[story.at(DAY)], runs=[sent])
    assert story.states() == ["running"]


@pytest.mark.parametrize(
    ("alive", "per_host", "cause"),
    [("ab", False, "scheduler_doubled"), ("b", False, None), ("ab", True, None)],
)
def test_a_slot_that_is_sent_twice_counts_if_both_senders_go_on(store, alive, per_host, cause):
    story = Story(store, {"job": CronSettings(per_host=per_host)})
    for process in "ab":
        story.start(story.every(HOUR), process=process)
    story.send(story.every(HOUR), "a")
    story.wait(600)
    story.alive = set(alive)
    story.send(story.every(HOUR), "b")
    story.wait(5)
    assert story.scheduler().cause == cause
    story.alive = {"b"}
    story.wait(15)
    assert story.scheduler().cause is None


@pytest.mark.parametrize(("alive", "status"), [("ab", "warning"), ("a", "ok")])
def test_a_restart_of_headway_does_not_end_a_doubling(story, alive, status):
    for process in "ab":
        story.start(story.every(HOUR), process=process)
    for process in "ab":
        story.send(story.every(HOUR), process)
        story.wait(5)
    assert story.scheduler().cause == "scheduler_doubled"
    story.wait(20, heard=False)
    assert story.scheduler().status == "unknown"
    story.report("a")
    assert story.scheduler().status == "unknown"
    story.alive = set(alive)
    story.wait(11)
    assert story.scheduler().status == status


def test_two_that_take_turns_are_not_doubled(story):
    for process in "ab":
        story.start(story.every(60), process=process)
    for process in "abab":
        story.wait(60)
        story.send(story.every(60), process)
    assert story.scheduler().status == "ok"


@on_both_stores
def test_a_one_off_that_comes_and_goes_in_one_report_is_shown_for_a_day(story):
    story.start()
    run = story.send(Listing("job", words="Once", once=True), removed=["job"])
    story.work(run, "failed")
    assert story.cron().cause == "failed"
    story.wait(DAY + 1)
    assert story.crons() == {}
    story.now += 40 * DAY
    tidy(story.ledger, story.now)
    tidy(story.ledger, story.now)
    assert story.ledger.history("job", 1, story.now) is None


def test_a_schedule_that_cannot_be_asked_makes_a_long_silence_critical(story):
    story.start(Listing("job", words="Its own", opaque=True))
    story.alive.clear()
    story.wait(590)
    assert sent_about(story) == []
    story.wait(20)
    assert sent_about(story) == ["scheduler/beat"]


def test_a_schedule_in_the_config_wins_and_its_misses_are_told_under_the_scheduler(store):
    story = Story(store, {"job": CronSettings(every=100)})
    story.start(story.every(10))
    story.alive.clear()
    story.wait(170)
    assert (story.states(), sent_about(story)) == (["missed"], ["scheduler/beat"])


def test_a_scheduler_whose_clock_is_wrong_is_judged_by_ours(story):
    ahead = story.now + HOUR
    listing = replace(story.every(10), due_at=ahead + 10)
    story.report(is_whole=True, entries=[listing], sent_at=ahead, going_at=ahead)
    assert story.cron().next_at.timestamp() == story.now + 10


@pytest.mark.parametrize(
    ("key", "name"),
    [("Отчёт 2", "work"), ("日报", "work"), ("Mail - EU", "Mail-EU"), ("<lambda>-2", "lambda-2")],
)
def test_an_entry_gets_a_name_that_it_can_be_known_by(story, key, name):
    story.start(story.every(HOUR, key))
    assert set(story.crons()) == {name}


def test_namesakes_get_crons_of_their_own_and_keep_them(story):
    keys = ["a b", "a-b", "x" * 200, "x" * 201, "日次", "café"]
    story.start(*(story.every(HOUR, key) for key in keys))
    story.report(name="other", is_whole=True, entries=[story.every(HOUR, "a-b")])
    names = set(story.crons())
    assert len(names) == 7 and {"a-b", "beat.a-b", "other.a-b", "cafe"} < names
    assert all(map(is_name, [*names, *naming.candidates("s" * 100, "-")]))
    story.start(*(story.every(HOUR, key) for key in reversed(keys)), process="new")
    assert set(story.crons()) == names


def test_a_renamed_application_takes_over_its_crons(story):
    story.start(story.every(HOUR))
    story.alive.clear()
    story.wait(30)
    story.report(name="renamed", is_whole=True, entries=[story.every(HOUR)])
    assert story.cron().scheduler == "renamed"
    story.wait(601)
    assert [each.name for each in status.statuses(story.ledger, story.now)] == ["renamed"]


def test_a_server_that_has_lost_the_list_asks_for_it(story):
    assert story.report().send_all
    story.start()
    assert not story.report().send_all


def test_entries_past_the_limit_are_left_out_with_a_note(story, monkeypatch):
    monkeypatch.setattr("headway.crons.scheduled.intake.MAX_REGISTERED", 2)
    story.start(*(story.every(HOUR, key) for key in "abc"))
    assert len(story.crons()) == 2
    assert story.scheduler().notes[0].startswith("1 of its entries")
