"""The clock for late starts. The bench begins on 4 January at 02:00 UTC."""

import pytest

from headway.crons.settings import CronSettings
from headway.crons.tables import CronTables
from tests.crons.harness import at

NIGHTLY = {"schedule": "0 3 * * *"}
PINGED = {"ping_id": "aaaaaaaa-0000-4000-8000-000000000000"}


def test_a_slot_is_missed_once_when_its_grace_ends(bench):
    job = bench(**NIGHTLY)
    assert job.sweep() == at("2027-01-04T03:01Z")
    job.wait_until("2027-01-04T03:00:59Z")
    assert job.status().status == "ok"
    for _ in range(3):
        job.wait(2)
    assert [(run.state, run.started_at) for run in job.runs()] == [
        ("missed", at("2027-01-04T03:00Z"))
    ]
    assert job.status().cause == "missed"
    job.run()
    assert (job.states(), job.status().status) == (["missed", "succeeded"], "ok")


def test_a_start_a_few_seconds_early_belongs_to_its_slot(bench):
    job = bench(**NIGHTLY)
    job.wait_until("2027-01-04T02:59:55Z")
    job.run()
    assert job.status().next_at.isoformat() == "2027-01-05T03:00:00+00:00"
    job.wait(3600)
    assert job.states() == ["succeeded"]


def test_a_run_by_hand_before_the_slot_does_not_meet_it(bench):
    job = bench(**NIGHTLY)
    job.run()
    job.wait(7200)
    assert job.states() == ["succeeded", "missed"]


def test_a_skipped_slot_is_not_also_missed(bench):
    job = bench(**NIGHTLY, dead_after=86400)
    job.start("long")
    job.wait(3600)
    job.start("next")
    job.wait(3600)
    assert job.states() == ["running", "skipped"]


def test_neither_clock_change_gives_a_false_miss(bench):
    for begin, starts in {
        "2027-03-27T12:00Z": ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"],
        "2027-10-30T12:00Z": ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"],
    }.items():
        bench(now=begin)
        job = bench(now=begin, schedule="30 2 * * *", timezone="Europe/Prague")
        for start in starts:
            job.wait_until(start)
            job.run()
            for _ in range(9):
                job.wait(1200)
    assert job.states() == ["succeeded"] * 4


def test_every_counts_from_the_previous_run(bench):
    job = bench(every=600)
    for pause in (200, 650, 100, 655):
        job.wait(pause)
        job.run()
    assert round(job.status().next_at.timestamp() - job.now) == 600
    job.wait(659)
    assert "missed" not in job.states()
    job.wait(2)
    job.wait(1200)
    assert job.states() == ["succeeded"] * 4 + ["missed"] * 3


def test_every_allows_for_a_loop_that_sleeps_between_runs(bench):
    job = bench(every=600, dead_after=1000)
    job.start("a")
    job.wait(300)
    job.finish("a")
    job.wait(600)
    assert job.states() == ["succeeded"]


def test_a_result_kept_through_an_outage_meets_its_slot(bench):
    job = bench(**NIGHTLY)
    job.outage(7200)
    job.wait(2)
    assert job.status().status == "ok"
    job.finish("a", took_s=100, finished_ago_s=3500)
    job.wait(3600)
    assert job.states() == ["succeeded"]


def test_a_job_that_did_not_run_during_an_outage_is_missed_afterwards(bench):
    job = bench(**NIGHTLY)
    job.outage(7200)
    job.wait(61)
    assert job.states() == ["missed"]


def test_a_result_that_comes_after_the_verdict_replaces_it(bench):
    job = bench(**NIGHTLY)
    job.wait(7200)
    assert job.states() == ["missed"]
    job.finish("a", took_s=100, finished_ago_s=3500)
    job.wait(60)
    assert (job.states(), job.status().status) == (["succeeded"], "ok")


def test_a_ping_that_an_outage_may_have_lost_is_excused_once(bench):
    job = bench(**NIGHTLY, **PINGED)
    job.outage(7200)
    job.wait(3700)
    assert (job.states(), job.status().status) == ([], "ok")
    assert "cannot tell" in job.status().notes[0]
    job.wait(86400)
    assert job.states() == ["missed"]


def test_a_job_that_pings_when_it_ends_has_time_to_run(bench):
    job = bench(**NIGHTLY, **PINGED)
    assert job.sweep() == at("2027-01-04T04:00Z")


@pytest.mark.parametrize(
    ("given", "grace"),
    [
        ({"schedule": "*/10 * * * *"}, 300),
        ({"every": 30}, 60),
        ({"every": 86400}, 3600),
        ({"every": 86400, "grace": 60}, 60),
    ],
)
def test_the_grace_of_pings_leaves_the_next_slot_alone(given, grace):
    given = given | PINGED
    assert CronTables({"job": CronSettings(**given)}, {"job": set(given)})["job"].grace == grace


def test_an_outage_at_another_time_excuses_nothing(bench):
    job = bench(**NIGHTLY, **PINGED)
    job.outage(600)
    job.wait(7200)
    assert job.states() == ["missed"]


def test_a_new_schedule_is_not_held_against_the_past(bench):
    bench(schedule="0 0 1 1 *")
    job = bench(now="2027-06-01T12:00Z", **NIGHTLY)
    job.wait(3600)
    assert job.states() == []


def test_a_long_outage_records_a_bounded_number_of_misses(bench):
    for settings in ({"schedule": "* * * * *"}, {"every": 0.5}):
        job = bench(**settings)
        before = len(job.runs())
        job.outage(5 * 86400 + 0.25)
        job.wait(61)
        assert len(job.runs()) - before == 100


def test_runs_in_another_zone_get_a_note(bench):
    job = bench(**NIGHTLY, timezone="Europe/Prague", now="2027-01-04T00:00Z")
    job.wait_until("2027-01-04T03:00:01Z")
    job.run()
    assert job.states() == ["missed", "succeeded"]
    assert '"UTC"' in job.status().notes[0]
