"""What counts as usual, how much history is enough, and the limits that follow."""

import pytest
from msgspec.structs import replace

from headway.calibration import usual
from headway.calibration.faults import reasons_to_leave_out
from headway.calibration.records import Phase
from headway.calibration.suggest import cautions, round_up, suggest
from headway.config.queues import LimitSettings, QueueSettings
from headway.model.figures import UNKNOWN, figure
from headway.model.readings import Job
from headway.model.samples import Orphan
from tests.calibration.made import polls
from tests.calibration.week import DAY, HOUR

A_DAY = 288


def at_noon(*heights):
    return {day * A_DAY + 144: height for day, height in enumerate(heights) if height}


def highest_usual_wait(samples, phases=()):
    reasons = reasons_to_leave_out(samples, phases, 5)
    kept = [sample for sample, reason in zip(samples, reasons, strict=True) if not reason]
    return usual.ranges(kept).oldest_pending.max_s


@pytest.mark.parametrize(
    ("peaks", "expected"),
    [
        pytest.param((100, 90, 140, 80, 110, 5, 5), 140, id="a quiet weekend"),
        pytest.param((100, 900, 140, 2000, 110, 5, 5), 140, id="two one-offs"),
        pytest.param((0, 0, 900, 0, 0, 0, 0), 0, id="one event on a calm queue"),
        pytest.param((0, 0, 40, 0, 0, 0, 0), 40, id="a wait of a few polls is no event"),
        pytest.param((100, 900), 100, id="two days are enough to compare"),
        pytest.param((900,), 900, id="one day is not"),
    ],
)
def test_peaks_across_days(peaks, expected):
    assert highest_usual_wait(polls(len(peaks) * A_DAY, waits=at_noon(*peaks))) == expected


def test_half_a_day_with_no_peak_does_not_make_the_peak_a_one_off():
    assert highest_usual_wait(polls(A_DAY + 100, waits={244: 900})) == 900


@pytest.mark.parametrize(
    ("stills", "expected"),
    [
        pytest.param((250, 260, 240, 280, 250, 0, 0), 280, id="a worker that pauses daily"),
        pytest.param((250, 260, 240, 280, 700, 0, 0), 280, id="and once for much longer"),
        pytest.param((250, 260), 0, id="two stalls in two days"),
    ],
)
def test_standstills(stills, expected):
    assert highest_usual_wait(polls(len(stills) * A_DAY, still=at_noon(*stills))) == expected


def test_a_stall_that_lasts_most_of_the_week_is_not_routine():
    still = {index: 300.0 * (index - A_DAY) for index in range(A_DAY + 1, 7 * A_DAY)}
    assert highest_usual_wait(polls(7 * A_DAY, still=still)) == 0


@pytest.mark.parametrize(
    ("cause", "drill", "expected"),
    [
        ("overloaded", False, 200),
        ("poison", False, 200),
        ("hung", False, 200),
        ("failing", False, 0),
        ("late", True, 0),
    ],
)
def test_an_incident_at_noon_every_day(cause, drill, expected):
    waits = at_noon(*[200] * 7)
    samples = polls(7 * A_DAY, waits=waits)
    phases = [Phase(samples[i].at - 200, samples[i].at - 100, cause, drill) for i in waits]
    assert highest_usual_wait(samples, phases) == expected


def test_an_incident_is_left_out_with_its_rise_and_its_backlog():
    samples = polls(A_DAY, waits={99: 100, 100: 400, 101: 700, 102: 500, 103: 200, 200: 30})
    assert highest_usual_wait(samples, [Phase(samples[101].at, samples[101].at, "hung")]) == 30


def test_a_job_whose_worker_is_gone_is_no_run_time():
    first, second = polls(2)
    facts = replace(second.facts, orphans=(Orphan(Job("1", "running", 0.0), 0.0),))
    orphaned = replace(second, running=figure(1, 9000), facts=facts)
    assert usual.ranges([first, orphaned]).oldest_running.max_s == 1


def test_it_says_how_much_more_history_it_needs():
    def needs(samples):
        return usual.shortfall(samples, samples)

    assert needs(polls(A_DAY)) is None
    assert needs(polls(6 * 12)).more_s == 18 * HOUR
    office_hours = [s for s in polls(5 * A_DAY - 7 * 12) if 9 * HOUR < s.at % DAY <= 17 * HOUR]
    assert needs(office_hours).more_s == 16 * HOUR

    idle = needs(polls(A_DAY, jobs=0))
    assert (idle.more_s, idle.more_jobs) == (None, 100)
    hourly = needs(polls(48, step=HOUR, jobs=1))
    assert (hourly.more_s, hourly.more_jobs) == (52 * HOUR, 52)
    assert "52 more jobs" in hourly.summary
    week = (polls(7 * 24, step=HOUR, jobs=jobs) for jobs in (0, 1))
    daily = [
        busy if hour % 24 == 0 else idle
        for hour, (idle, busy) in enumerate(zip(*week, strict=True))
    ]
    assert needs(daily) is None


def test_a_bare_broker_gets_a_wait_limit_and_no_run_limit():
    samples = [replace(sample, running=UNKNOWN) for sample in polls(A_DAY, jobs=0)]
    assert usual.shortfall(samples, samples) is None
    ranges = usual.ranges(samples)
    suggested = suggest("shop/mail", ranges, {}, 5)
    assert list(suggested) == ["wait"]
    assert "no run limit" in next(cautions(ranges, suggested))


@pytest.mark.parametrize(
    ("queue", "own", "poll", "highest", "expected"),
    [
        ("mail", None, 5, 33, (40, 240, "guess")),
        ("mail", None, 5, 0, (20, 120, "guess")),
        ("mail", None, 0.5, 0, (2, 10, "guess")),
        ("mail", LimitSettings(warn=10), 5, 33, (40, 240, "guess")),
        ("mail", LimitSettings(critical=77), 5, 33, (40, 77, "yours")),
        ("mail", LimitSettings(critical=30), 5, 33, (30, 30, "yours")),
        ("within_5_minutes", None, 5, 33, (40, 300, "yours")),
    ],
)
def test_suggested_wait(queue, own, poll, highest, expected):
    ranges = usual.ranges(polls(3, waits={1: highest}))
    suggested = suggest(f"shop/{queue}", ranges, {"shop/*": QueueSettings(wait=own)}, poll)
    wait = suggested["wait"]
    assert (wait.warn_s, wait.critical_s, wait.critical_is) == expected
    warned = any("ordinary peaks will alert" in note for note in cautions(ranges, suggested))
    assert warned == (highest > wait.critical_s)


def test_numbers_are_round():
    assert [round_up(s) for s in (0.01, 7, 60, 61, 1000, 5000, 200_000)] == [
        *(0.2, 8, 60, 75, 1200, 5400, 3 * DAY)
    ]
