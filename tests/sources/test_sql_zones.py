"""Times that a table keeps in a local zone, with no `timezone` set."""

import time
from contextlib import closing

import pytest
from pytest import approx

from headway.sources.sql.settings import SqlSettings
from headway.writers.sql.writer import SqlWriter
from tests.sources.drivers import moment

HOUR = 3600


def add(app, offset, age=0, count=1):
    at = moment(offset - age)
    app.insert([{"queue": "mail", "status": "pending", "enqueued_at": at}] * count)


@pytest.mark.parametrize("hours", [1, 9])
def test_rows_from_the_future_give_the_nearest_zone_at_once(sqlite, hours):
    add(sqlite.create(), hours * HOUR, age=2400, count=3)
    watch = sqlite.watch()
    assert watch().pending.oldest_s == approx(2400, abs=60)
    assert f"seem to be in UTC+0{hours}:00" in watch.reading.notes[0]
    assert sqlite.watch(timezone="UTC")().pending.oldest_s == 0


def test_a_clock_that_is_a_little_ahead_is_only_noted(sqlite):
    add(sqlite.create(), 300, count=3)
    watch = sqlite.watch()
    assert (watch().pending.oldest_s, watch().ahead_s) == (0, approx(300, abs=60))
    assert "set `timezone`" in watch.reading.notes[0]


@pytest.mark.parametrize(("hours", "name"), [(-5, "UTC-05:00"), (5.5, "UTC+05:30")])
def test_new_rows_prove_the_zone_and_follow_summer_time(sqlite, hours, name):
    watch = sqlite.create().watch()
    watch.all()
    for _ in range(2):
        add(sqlite, hours * HOUR)
        mail = watch()
    assert (mail.pending.oldest_s, mail.ahead_s) == (approx(0, abs=60), 0)
    assert f"are in {name}" in watch.reading.notes[0]
    sqlite.run("UPDATE jobs SET status = 'done'")
    add(sqlite, (hours - 1) * HOUR)
    assert watch().pending.oldest_s == approx(0, abs=60)


@pytest.mark.parametrize("ages", [(0, HOUR, HOUR, HOUR), (2400, 2400, 2400), (HOUR, 0)])
def test_rows_that_are_added_with_an_old_time_are_old(sqlite, ages):
    watch = sqlite.create().watch()
    watch.all()
    for age in ages:
        add(sqlite, 0, age)
        mail = watch()
    assert (mail.pending.oldest_s, watch.reading.notes) == (approx(max(ages), abs=60), ())


def test_jobs_that_are_put_off_by_a_future_time_are_no_zone(sqlite):
    sqlite.create()
    for offset in (3 * HOUR, 0, 3 * HOUR, 3 * HOUR):
        add(sqlite, offset)
    watch = sqlite.watch()
    assert watch().pending.oldest_s == approx(0, abs=60)
    for offsets in ((0, 3 * HOUR), (3 * HOUR,), (3 * HOUR,)):
        for offset in offsets:
            add(sqlite, offset)
        assert watch().pending.oldest_s == approx(0, abs=60)


def test_times_that_cannot_be_local_are_left_alone(sqlite):
    watch = sqlite.create().watch()
    watch.all()
    for _ in range(3):
        sqlite.enqueue("mail", enqueued_at=time.time() - 5 * HOUR)
        mail = watch()
    assert (mail.pending.oldest_s, watch.reading.notes) == (approx(5 * HOUR, abs=60), ())


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize(("added", "due"), [(-7, -7), (0, 0), (-7, 0)])
def test_the_zone_of_the_server_is_taken_for_each_column_that_fits_it(database, added, due):
    database.run(f"ALTER DATABASE {database.engine.url.database} SET timezone = 'America/Phoenix'")
    times = {"enqueued_at": moment(added * HOUR - 20), "run_at": moment(due * HOUR - 20)}
    database.create().enqueue("mail", **times)
    pending = database.watch()().pending
    assert (pending.count, pending.oldest_s) == (1, approx(20, abs=60))


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_canary_is_due_at_once_by_the_clock_of_the_table(database):
    database.run(f"ALTER DATABASE {database.engine.url.database} SET timezone = 'America/Phoenix'")
    database.create().enqueue("mail", enqueued_at=moment(-7 * HOUR), run_at=moment(-7 * HOUR))
    with closing(SqlWriter(SqlSettings(kind="sql", url=database.url, canary_row={}), 20)) as writer:
        writer.send_canary("mail", time.time())
        assert writer.find_canary("mail", time.time(), 60).stage == "waiting"
    due = "SELECT count(*) FROM jobs WHERE run_at <= timezone('America/Phoenix', now())"
    assert database.run(due)[0][0] == 2
