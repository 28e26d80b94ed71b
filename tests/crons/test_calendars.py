"""Schedules beyond cron's five fields, with systemd itself as the judge of OnCalendar."""

import re
import subprocess
from datetime import UTC, datetime
from itertools import islice

import pytest

from headway.crons.schedule import in_words, schedule_problem, slots_after
from tests.crons.harness import at
from tests.support.servers import program

CALENDARS = [
    *["minutely", "hourly", "Daily", "weekly", "monthly", "quarterly", "semi-annually", "yearly"],
    *["daily utc", "weekly Pacific/Auckland", "Mon", "Sat,Sunday 4:05", "mon..fri 8..18/4:0/20"],
    *["Tue-Thu 23:59:59", "Wed, 17:48", "*-*-* 02:30", "2,3:00", "*:0/35", "*:*:0/20", "*:*"],
    *[
        "*-*-31",
        "*-02-29 12:00",
        "Sun *-*-1..7 1:00",
        "2029-03-05",
        "29/2-1/6-1",
        "03-05 8:5:40.25",
    ],
    *["*-*~1", "Mon *-05~07/1", "*-*~19..24/4", "*:10..10/5", "00:30 America/Santiago"],
    *["@1900000000", "*:0/7", "0/5:00", "*:*:0/7", "*-*-1/7", "0:0/7", "1,8/5:15", "*:5,10/25 UTC"],
]


def systemd(expressions, zone="UTC", base="2028-01-01 00:00"):
    command = [program("systemd-analyze"), "calendar", "--iterations=5", f"--base-time={base} UTC"]
    return subprocess.run(
        [*command, *expressions], env={"TZ": zone}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("zone", "base"),
    [
        ("UTC", "2028-01-30 10:00"),
        ("UTC", "2028-12-31 23:59:50"),
        ("Europe/Prague", "2028-03-25 22:00"),
        ("Europe/Prague", "2028-10-28 22:00"),
    ],
)
def test_calendars_are_due_when_systemd_says(zone, base):
    blocks = systemd(CALENDARS, zone, base).stdout.split("\n\n")
    for calendar, block in zip(CALENDARS, blocks, strict=True):
        theirs = re.findall(r"(\d+-\d+-\d+ [\d:]+) UTC$", block.partition("Next elapse")[2], re.M)
        slots = islice(slots_after(calendar, zone, at(f"{base}Z")), 5)
        assert schedule_problem(calendar) is None and theirs
        assert [f"{datetime.fromtimestamp(slot, UTC):%F %T}" for slot in slots] == theirs, calendar


@pytest.mark.parametrize("calendar", ["24:00", "*:0/60", "*:*/5", "Fri..Mon", "*-13-01", "Mon 5"])
def test_what_systemd_refuses_is_refused(calendar):
    assert systemd([calendar]).returncode and "OnCalendar" in schedule_problem(calendar)


def test_slots_that_are_seconds_apart_are_judged_one_by_one(bench):
    job = bench(schedule="*/10 * * * * *", grace=2)
    job.wait(10), job.run(), job.wait(1)
    assert job.status().next_at.second == 20
    job.wait(12)
    assert job.states() == ["succeeded", "missed"]
    assert in_words("*/10 * * * * ?") == "Every 10th second of every minute"


def test_every_may_be_written_as_a_schedule(bench):
    job = bench(schedule="@every 1h30m")
    job.wait(700), job.run(), job.wait(5400)
    assert (job.status().schedule, job.states()) == ("Every 90 min", ["succeeded"])
    job.wait(61)
    assert job.status().cause == "missed"
