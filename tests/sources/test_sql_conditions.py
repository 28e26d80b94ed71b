"""Tables whose states are conditions on their columns."""

import re
import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import UNKNOWN
from headway.sources import Unreadable
from headway.sources.sql.settings import Columns, Conditions
from headway.writers import Refused, open_writer
from tests.sources.drivers import moment


def counts(queue):
    states = (queue.pending, queue.running, queue.retrying, queue.scheduled, queue.dead)
    return [figure.count for figure in states]


def test_states_are_conditions_and_the_rest_waits(database):
    time_type = "DATETIME" if database.backend == "mysql" else "TIMESTAMP"
    database.run(
        f"CREATE TABLE work (id INTEGER PRIMARY KEY, added {time_type}, run_at {time_type}, "
        "lease BIGINT, attempts INTEGER, most INTEGER, sent BOOLEAN, note VARCHAR(20))"
    )
    now, ids = int(time.time()), iter(range(99))

    def add(**values):
        database.insert([{"id": next(ids), "added": moment(-600), **values}], "work")

    conditions = Conditions(
        running="lease > now",
        done="SENT = true",
        dead="attempts >= most and not (lease > now() or sent is true)",
        dropped="note in ('it''s off', '%; --')",
    )
    watch = database.watch(
        table="work", columns=Columns(enqueued_at="added"), conditions=conditions
    )
    add(sent=True)
    assert counts(watch("work")) == [0] * 5
    add()
    add(sent=False, lease=(now - 5) * 1000, attempts=1, most=3)
    add(lease=(now + 300) * 1000, attempts=3, most=3)
    add(attempts=1, run_at=moment(300))
    add(run_at=moment(300))
    add(attempts=3, most=3)
    add(sent=True, attempts=3, most=3)
    add(note="it's off")
    work = watch("work")
    assert (counts(work), work.completions) == ([2, 1, 1, 1, 1], 1)
    assert work.pending.oldest_s == approx(600, abs=30)
    assert [(drop.reason, drop.count) for drop in work.drops] == [("revoked", 1)]
    assert counts(watch("work", later=400)) == [4, 0, 0, 0, 2]
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        for statement in re.findall(r"CREATE INDEX.*?;(?= CREATE|$)", watch.source.cost_advice):
            db.exec_driver_sql(statement, execution_options={"no_parameters": True})


def test_a_condition_goes_before_the_status_and_a_null_status_is_named(sqlite):
    sqlite.create().enqueue("mail")
    sqlite.enqueue("mail", started_at=moment())
    sqlite.enqueue("mail", status="odd", attempts=9)
    watch = sqlite.watch(
        conditions=Conditions(running="started_at is not null", dead="attempts > 5")
    )
    assert (counts(watch()), watch.reading.notes) == ([1, 1, 0, 0, 1], ())
    sqlite.enqueue("mail", status=None)
    watch()
    assert "the status null are not counted" in watch.reading.notes[0]


def test_a_table_with_only_due_times_shows_no_state_that_it_cannot_know(sqlite):
    sqlite.run("CREATE TABLE jobs (run_at REAL)")
    sqlite.insert([{"run_at": time.time() + seconds} for seconds in (-100, 100)])
    jobs = sqlite.watch(columns=Columns(status="", enqueued_at=""))("jobs")
    assert (jobs.pending.count, jobs.scheduled.count, jobs.malformed) == (1, 1, 0)
    assert jobs.running == jobs.dead == UNKNOWN
    assert "looks like a success" in jobs.notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("locked_at", 'ends where "is", "in" or a sign'),
        ("a = 1; DROP TABLE jobs", 'has ";"'),
        ("a = (SELECT 1)", 'has "("'),
        ("pg_sleep(9) is null", 'has "("'),
        ("a = 1 -- x", 'has "-"'),
        ("a = null", 'has "null"'),
        ("a = 'open", 'has "\'"'),
        ("(a is null", 'ends where ")"'),
        ("(" * 99, "nested"),
        ("a is null or " * 99, "longer than"),
    ],
)
def test_anything_but_a_plain_condition_is_refused(text, words):
    [(state, problem)] = Conditions(dead=text).problems()
    assert (state, words in problem) == ("dead", True), problem


def test_a_condition_names_only_real_columns(sqlite):
    watch = sqlite.create().watch(conditions=Conditions(dead='"eror"" OR 1" is not null'))
    with pytest.raises(Unreadable, match=r'for conditions\.dead \(the nearest is "error"\)'):
        watch.all()


def test_nothing_is_written_to_a_table_with_conditions(sqlite):
    settings = sqlite.create().settings(conditions=Conditions(dead="error is not null"))
    with (
        closing(open_writer(settings, 20)) as writer,
        pytest.raises(Refused, match="status column"),
    ):
        writer.send_canary("mail", time.time())
    assert sqlite.contents() == []
