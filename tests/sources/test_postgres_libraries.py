"""What is particular to Procrastinate, django-tasks-db and pg-boss."""

import re
from contextlib import closing
from datetime import timedelta

import pytest
from procrastinate.jobs import Status

from headway.sources import Unreadable, discover
from headway.sources.sql import slices
from tests.sources.systems.foreign import Judged
from tests.sources.systems.postgres import PgBoss10Driver

EACH = pytest.mark.parametrize("app", ["procrastinate", "django-tasks", "pg-boss"], indirect=True)


def only(name):
    return pytest.mark.parametrize("app", [name], indirect=True)


@EACH
def test_a_stopped_consumer_and_a_draining_burst_are_told_apart(app):
    for _ in range(14):
        app.enqueue("mail")
    judged = Judged(app)

    def complete():
        before = app.sql.run("SELECT clock_timestamp()")[0][0]
        app.complete("mail")
        # It happens on the clock that the monitor is given.
        app.sql.run(app.postdating, {"before": before, "by": timedelta(seconds=judged.later)})

    assert judged.polls(8, complete) == ("ok", "draining")
    assert judged.alarms == set()
    assert judged.polls(22) == ("critical", "stalled")


@EACH
def test_a_failed_job_is_named(app):
    judged = Judged(app)
    app.enqueue("mail")
    app.complete("mail")
    judged.polls(1)
    job_id = app.bury("mail")
    assert judged.polls(1) == ("warning", "dead_jobs")
    assert judged.last.findings[0].subject == job_id


@EACH
def test_the_suggested_indexes_can_be_made(app):
    app.enqueue("mail")
    watch = app.watch()
    watch.source._slow_s = 0
    watch(), watch()
    [note] = watch.reading.notes
    with app.sql.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        for statement in re.findall(r"CREATE .*?;", note):
            db.exec_driver_sql(statement)
    assert watch().pending.count == 1


@EACH
def test_an_unknown_layout_or_a_missing_grant_is_named(app):
    table, user = app.tables[0], app.reader_url.split("//")[1].partition(":")[0]
    app.sql.run(f"REVOKE SELECT ON {table} FROM {user}")
    with pytest.raises(Unreadable, match="permission denied for table"):
        app.watch().all()
    column = "state" if app.kind == "pg-boss" else "status"
    app.sql.run(f"ALTER TABLE {table} RENAME {column} TO phase")
    with pytest.raises(Unreadable, match=f'unrecognised {app.kind} layout.*no column "{column}"'):
        app.watch().all()


@only("procrastinate")
def test_the_job_of_a_worker_that_has_stopped_beating_is_orphaned(app):
    app.enqueue("mail")
    app.hold("mail")
    watch = app.watch()
    assert (watch().jobs[0].orphaned, watch().workers) == (False, None)
    app.sql.run("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 minute'")
    assert (watch().jobs[0].orphaned, watch().workers) == (True, ())


@only("procrastinate")
def test_a_long_queue_is_aged_from_its_first_event(app):
    app.enqueue("mail")
    app.sql.run("UPDATE procrastinate_events SET at = at - interval '1 hour'")
    many = "SELECT 'mail', 'send' FROM generate_series(1, 2500)"
    app.sql.run(f"INSERT INTO procrastinate_jobs (queue_name, task_name) {many}")
    pending = app.watch()().pending
    assert (pending.count, pending.count_is, pending.oldest_is) == (2501, "exact", "exact")
    assert pending.oldest_s == pytest.approx(3600, abs=30)


@only("pg-boss")
def test_dead_letters_and_cancelled_jobs_are_no_backlog(app):
    app.call("create", queue="mail-dead")
    app.bury("mail", queue_options={"deadLetter": "mail-dead"})
    app.call("cancel", queue="mail", id=app.enqueue("mail"))
    app.call("create", queue="idle")
    watch = app.watch()
    counts = {name: (q.pending.count, q.dead.count) for name, q in watch.all().items()}
    assert (counts, watch.reading.notes) == ({"mail": (0, 1), "idle": (0, 0)}, ())
    app.sql.run("UPDATE pgboss.queue SET paused_on = now() WHERE name = 'mail'")
    assert [queue.paused for queue in watch.all().values()] == [False, True]


def test_pg_boss_10(request):
    with closing(PgBoss10Driver(request)) as app:
        app.back_off("mail")
        app.bury("mail")
        for delay in (None, None, 3600):
            app.enqueue("mail", delay)
        app.hold("mail")
        assert list(discover(app.reader_url, 20)) == ["pg-boss"]
        mail = app.watch()()
        states = (mail.pending, mail.running, mail.retrying, mail.scheduled, mail.dead)
        assert [figure.count for figure in states] == [1] * 5


@only("procrastinate")
def test_jobs_that_wait_for_a_lock_are_no_stall(app):
    app.enqueue("mail")
    app.complete("mail")
    app.enqueue("reports", lock="shop")
    app.enqueue("mail", lock="shop")
    watch = app.watch()
    assert {name: q.throttled for name, q in watch.all(later=60).items()} == {
        "mail": True,
        "reports": False,
    }
    job = app.hold("reports")
    judged = Judged(app)
    assert judged.polls(22) == ("critical", "throttled")
    assert "held back by a lock" in judged.watch(later=60).notes[0]
    app._loop.run(app.jobs.finish_job(job, Status.SUCCEEDED, delete_job=False))
    assert judged.polls(2) == ("critical", "stalled")


@only("procrastinate")
def test_a_lock_does_not_excuse_a_job_that_is_free(app):
    for lock in ("shop", "shop", None):
        app.enqueue("mail", lock=lock)
    app.hold("mail")
    assert not app.watch()(later=60).throttled


@only("pg-boss")
def test_jobs_that_wait_for_a_singleton_are_throttled(app):
    for queue, policy in (("mail", "singleton"), ("sms", "standard")):
        for _ in range(2):
            app.enqueue(queue, queue_options={"policy": policy})
    watch = app.watch()
    assert not watch(later=60).throttled
    app.hold("mail"), app.hold("sms")
    assert [queue.throttled for queue in watch.all(later=60).values()] == [True, False]


@only("procrastinate")
def test_an_old_job_that_dies_is_found_among_many_dead(app, monkeypatch):
    monkeypatch.setattr(slices, "PAGE", 2)
    monkeypatch.setattr(slices, "END", 1)
    app.bury("mail"), app.bury("mail")
    old = app.enqueue("mail")
    app.bury("mail"), app.bury("mail")
    app.complete("mail", Status.FAILED)
    mail = app.watch()()
    assert (mail.dead.count, max(mail.jobs, key=lambda job: job.since).id) == (5, old)
