from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway.config.load import load_config
from headway.crons import schedule, zones
from headway.crons.schedule import next_slot, slots_after
from headway.crons.scheduler import latest_slot
from headway.crons.settings import CronSettings
from headway.crons.slots import launch_after
from headway.crons.zones import zone_hint
from headway.model.settings import UnusableInput
from tests.crons.harness import at

PRAGUE = (
    "Europe/Prague"  # In 2028 it loses 02:00 to 03:00 on 26 March, and repeats it on 29 October.
)


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ("15 2 * * *", "2028-03-25T12:00+01:00", ["03-26 03:00+0200", "03-27 02:15+0200"]),
        ("15 * * * *", "2028-03-26T01:00+01:00", ["03-26 01:15+0100", "03-26 03:15+0200"]),
        ("15 2 * * *", "2028-10-28T12:00+02:00", ["10-29 02:15+0200", "10-30 02:15+0100"]),
        ("15 * * * *", "2028-10-29T02:00+02:00", ["10-29 02:15+0200", "10-29 02:15+0100"]),
        ("15 2 * * *", "2028-10-29T02:05+01:00", ["10-30 02:15+0100", "10-31 02:15+0100"]),
        ("0 6 ? * tue", "2028-01-05T00:00+01:00", ["01-11 06:00+0100", "01-18 06:00+0100"]),
        ("0 15 2 * * ?", "2028-03-25T12:00+01:00", ["03-27 02:15+0200", "03-28 02:15+0200"]),
        ("0 15 2 * * ? *", "2028-10-28T12:00+02:00", ["10-29 02:15+0200", "10-30 02:15+0100"]),
        ("6:00; 7:00 UTC", "2028-01-05T00:00+01:00", ["01-05 06:00+0100", "01-05 08:00+0100"]),
        ("@WEEKLY", "2028-01-02T00:00+01:00", ["01-09 00:00+0100", "01-16 00:00+0100"]),
        ("0 6 10 * tue", "2028-01-05T00:00+01:00", ["01-10 06:00+0100", "01-11 06:00+0100"]),
        (" 0\t6  30 * * ", "2028-01-29T00:00+01:00", ["01-30 06:00+0100", "03-30 06:00+0200"]),
    ],
)
def test_slots(schedule, after, expected):
    slots = islice(slots_after(schedule, PRAGUE, at(after)), 2)
    assert [
        f"{datetime.fromtimestamp(s, ZoneInfo(PRAGUE)):%m-%d %H:%M%z}" for s in slots
    ] == expected


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["*/20 * * * *", "30 2 * * *", "0 1-3 * * *", "10 */2 * * *"]),
    st.sampled_from(["2028-03-25T22:00Z", "2028-10-28T22:00Z"]),
    st.floats(0, 6 * 3600),
)
def test_slots_do_not_depend_on_where_the_search_begins(schedule, night, offset):
    all_slots = list(islice(slots_after(schedule, PRAGUE, at(night)), 30))
    instant = at(night) + round(offset, 3)
    assert next(slots_after(schedule, PRAGUE, instant)) == min(s for s in all_slots if s > instant)


def test_schedulers_agree_on_slots_and_run_only_the_last_after_a_pause():
    often = CronSettings(every=0.3)
    assert launch_after(often, 1_800_000_000.01) == launch_after(often, 1_800_000_000.29)
    assert launch_after(often, 1_800_000_000.3) == 1_800_000_000.6
    assert latest_slot(often, 1_800_000_000.3, 1_800_900_000.4) == 1_800_900_000.3
    hourly = CronSettings(schedule="@hourly")
    assert latest_slot(hourly, at("2028-01-01T01:00Z"), at("2028-01-01T05:30Z")) == at(
        "2028-01-01T05:00Z"
    )


@pytest.mark.parametrize(
    ("zone", "started", "words"),
    [
        ("UTC", "2028-01-10T02:00:02Z", ["1 h before", "UTC+01:00", "Europe/Berlin"]),
        (PRAGUE, "2028-07-10T03:00:01Z", ["2 h after", '"UTC"']),
        ("UTC", "2028-01-10T08:00:00Z", ["5 h after", "America/New_York"]),
        ("UTC", "2028-01-10T03:00:30Z", None),
        ("UTC", "2028-01-10T05:17:00Z", None),
    ],
)
def test_a_start_whole_hours_off_suggests_a_zone(zone, started, words):
    hint = zone_hint("0 3 * * *", zone, at(started), 60)
    assert all(word in hint for word in words) if words else hint is None


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('schedule = "61 * * * *"', "crons.job.schedule: .*bad minute"),
        ('schedule = "0 3 * *"', "crons.job.schedule: .*five fields"),
        ('schedule = "0 12 * * ? *"', "crons.job.schedule: .*the year"),
        ('schedule = "0 0 12 * * ? 2030"', "crons.job.schedule: .*the year"),
        ('schedule = "0 0 12 15W * ?"', "crons.job.schedule: .*nearest weekday"),
        ('schedule = "H 3 * * *"', "crons.job.schedule: .*random time"),
        ('schedule = "CRON_TZ=UTC 0 3 * * *"', "crons.job.schedule: .*setting timezone"),
        ('schedule = "@every fortnight"', "crons.job.schedule: .*no interval"),
        ('schedule = "@every 1ms"', "crons.job.schedule: must be at least"),
        ('schedule = "Mon 25:00"', "crons.job.schedule: .*OnCalendar.*bad hour"),
        ('schedule = "daily Mars/Base"', "crons.job.schedule: .*no time zone"),
        ('schedule = "*:*:1.5/0.5"', "crons.job.schedule: .*fractions"),
        ('schedule = "*-02-30"', "crons.job.schedule: .*never comes round"),
        ('schedule = ""', "crons.job.schedule: .*five fields"),
        ('schedule = "0 0 30 2 *"', "crons.job.schedule: "),
        ('schedule = "*/0 * * * *"', "crons.job.schedule: "),
        ('schedule = "@reboot"', "crons.job.schedule: .*leave the key out"),
        ('schedule = "@daily"\nevery = "1d"', "crons.job.every: .*not both"),
        ('timezone = "Europe/Pragu"', 'crons.job.timezone: "Europe/Pragu" is not a time zone'),
        ('timezone = "Europe"', "crons.job.timezone: "),
        ('timezone = "../../etc/passwd"', "crons.job.timezone: "),
        ('beat = "1m"', r"crons.job.dead_after: 95s is less than twice beat \(1m\)"),
        ('ping_id = "42"', "crons.job.ping_id: must be a UUID"),
        ('on_killed = { sql = "DELETE FROM locks" }', "crons.job.on_killed.url: is required"),
        ("on_killed = {}", "crons.job.on_killed: give either"),
        ('[crons."a/b"]', 'crons."a/b": a cron\'s name'),
        (
            'ping_id = "aaaaaaaa-0000-4000-8000-000000000000"\n[crons.twin]\n'
            'ping_id = "AAAAAAAA-0000-4000-8000-000000000000"',
            "crons.twin.ping_id: is also the ping_id of job",
        ),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, table, expected):
    (tmp_path / "headway.toml").write_text(f"[crons.job]\n{table}\n")
    with pytest.raises(UnusableInput, match=expected):
        load_config(tmp_path / "headway.toml")


SCHEDULES = [
    *("30 2 * * *", "0 0 * * *", "*/20 * * * *", "15 1-3 * * *", "45 */2 * * *", "30 2 * * SUN"),
    *(
        "0 3 L * *",
        "10 2 28 * 1",
        "0 1 * 3,10 0#5",
        "59 23 31 12 *",
        "20 30 2 * * *",
        "*-*-* 02:30",
    ),
]
CHANGES = {
    "Europe/Prague": ("2027-03-28T01:00:00Z", "2027-10-31T01:00:00Z"),
    "America/Santiago": ("2027-04-04T03:00:00Z", "2027-09-05T04:00:00Z"),
    "Australia/Lord_Howe": ("2027-04-03T15:00:00Z", "2027-10-02T15:30:00Z"),
    "Asia/Kathmandu": ("2027-12-31T18:15:00Z",),
}


@pytest.mark.parametrize("zone", CHANGES)
def test_the_next_slot_is_the_first_of_the_slots_around_a_change_of_the_clocks(zone):
    shifts = [*range(-4 * 3600, 4 * 3600, 900), *range(-9 * 86400, 2 * 86400, 40_001)]
    for instant in (at(change) + shift for change in CHANGES[zone] for shift in shifts):
        for each in SCHEDULES:
            first = next(slots_after(each, zone, instant))
            assert next_slot(each, zone, instant) == first, (each, instant)


@pytest.mark.parametrize("expression", ["0 3 * * *", "30 */6 * * 1-5", "7 * * * *", "*-*-* 03:00"])
def test_a_zone_is_suggested_whenever_one_fits(expression):
    slot, hints = next_slot(expression, "UTC", at("2027-07-05T00:00:00Z")), 0
    for started in (slot + 1800 * n + late for n in range(-26, 26) for late in (-20, 0, 59, 61)):
        fits = [z for z in zones._LIKELY if next_slot(expression, z, started - 60) <= started + 15]
        hint = zone_hint(expression, "UTC", started, 60)
        assert bool(hint) == (bool(fits) and "UTC" not in fits), started
        assert not hint or hint.split('"')[1] in fits
        hints += bool(hint)
    assert hints


def test_a_run_off_its_schedule_costs_few_searches():
    before = schedule._slot_after.cache_info().misses
    for minute in range(60):
        zone_hint(f"{minute} 4 * * *", "UTC", at("2031-01-04T09:00:01Z") + 60 * minute, 60)
        zone_hint(f"{minute} * * * *", "UTC", at("2031-01-04T09:10:01Z") + 60 * minute, 60)
    assert schedule._slot_after.cache_info().misses - before < 4 * 120
