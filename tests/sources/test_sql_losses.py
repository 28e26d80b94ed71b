"""Jobs that leave a table without running, and rows that a read would not see."""

from contextlib import closing

import pytest

from headway.model.losses import Drop
from headway.sources import Unreadable, discover
from headway.sources.sql import slices
from tests.sources.drivers import SqlDriver, Watch, moment
from tests.support.servers import Postgres
from tests.support.waiting import until

ON_POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def reasons(queue):
    return [(drop.reason, drop.count) for drop in queue.drops]


@pytest.fixture
def keeping(sqlite):
    """A table that keeps its finished rows."""
    sqlite.create().enqueue("mail")
    sqlite.complete("mail")
    return sqlite


def test_cancelled_and_expired_jobs_are_counted_once_and_are_no_progress(database):
    database.create().enqueue("mail", status="cancelled")
    first, second = database.enqueue("mail"), database.enqueue("mail")
    database.hold("mail")
    watch = database.watch()
    before = watch()
    assert (before.drops, before.pending_tasks) == ((), {"send": 1})
    database.update(first, status="cancelled")
    database.update(second, status="EXPIRED", finished_at=moment())
    mail = watch()
    assert set(mail.drops) == {
        Drop("revoked", 1, "send", first, 'its status is "cancelled"'),
        Drop("expired", 1, "send", second, 'its status is "EXPIRED"'),
    }
    assert (mail.succeeded_at, mail.started_at) == (None, before.started_at)
    assert (watch().drops, watch.reading.notes) == ((), ())


def test_a_job_that_goes_into_an_unmapped_status_has_not_succeeded(sqlite):
    job_id, watch = sqlite.create().enqueue("mail"), sqlite.watch()
    sqlite.enqueue("mail")
    sqlite.hold("mail")
    watch()
    sqlite.update(job_id, status="parked")
    assert (watch().succeeded_at, '"parked"' in watch.reading.notes[0]) == (None, True)


@pytest.mark.parametrize("where", ["WHERE status = 'pending'", ""])
def test_a_backlog_that_is_deleted_is_lost_however_long_it_was(keeping, monkeypatch, where):
    monkeypatch.setattr(slices, "PAGE", 20)
    monkeypatch.setattr(slices, "END", 4)
    keeping.insert([{"queue": "mail", "status": "pending", "enqueued_at": moment(-600)}] * 50)
    watch = keeping.watch()
    before = watch()
    keeping.run(f"DELETE FROM jobs {where}")
    mail = watch()
    assert {drop.reason for drop in mail.drops} == {"deleted"}
    assert sum(drop.count for drop in mail.drops) == 50
    assert (mail.succeeded_at, watch().drops) == (before.succeeded_at, ())


def test_a_row_that_may_have_run_before_it_was_deleted_is_not_lost(keeping):
    watch = keeping.watch()
    # Its task has never left a row.
    job_id = keeping.enqueue("mail", task="ping")
    watch()
    keeping.run(f"DELETE FROM jobs WHERE id = {job_id}")
    assert watch().drops == ()
    # It ran, and finished rows were archived, all between two reads.
    keeping.enqueue("mail", id=10)
    watch()
    keeping.run("DELETE FROM jobs")
    assert watch().drops == ()


def test_where_rows_are_deleted_only_one_that_was_not_due_is_known_to_be_lost(sqlite):
    sqlite.create().enqueue("mail")
    sqlite.enqueue("mail", delay=3600)
    sqlite.enqueue("mail", delay=60, attempts=1, error="DrillFailure", task="drill")
    watch = sqlite.watch()
    watch()
    sqlite.run("DELETE FROM jobs WHERE run_at IS NOT NULL")
    sqlite.enqueue("mail", delay=7200, id=10)
    assert watch().drops == ()  # It was put off.
    sqlite.run("DELETE FROM jobs")
    mail = watch()
    assert reasons(mail) == [("deleted", 1)]
    assert "deleted after it fell due looks like a success" in mail.notes[0]


@pytest.mark.parametrize("app", ["procrastinate", "django-tasks", "pg-boss"], indirect=True)
def test_the_libraries_lose_no_job_unseen(app):
    app.enqueue("mail")
    app.complete("mail")
    first, second = app.enqueue("mail"), app.enqueue("mail")
    if app.kind == "pg-boss":
        app.sql.run(f"UPDATE pgboss.job SET keep_until = now() WHERE id = '{first}'")
    watch = app.watch()
    assert watch().pending_tasks == {app.task: 2}
    app.sql.run(f"DELETE FROM {app.tables[0]} WHERE id = '{first}'")
    assert reasons(watch()) == [("expired" if app.kind == "pg-boss" else "deleted", 1)]
    if app.kind != "django-tasks":  # It cannot cancel.
        app.cancel("mail", second)
        assert watch().drops == (Drop("revoked", 1, app.task, second, 'its status is "cancelled"'),)


@ON_POSTGRES
def test_row_level_security_is_an_error_until_a_policy_shows_every_row(database):
    database.create().enqueue("mail")
    database.run("CREATE VIEW shown WITH (security_invoker) AS SELECT * FROM jobs")
    database.reader_url = database.reader("jobs", "shown")
    watch = database.watch()
    assert watch().pending.count == 1
    database.run("ALTER TABLE jobs ENABLE ROW LEVEL SECURITY")
    database.run("CREATE POLICY own ON jobs USING (queue = current_user)")
    discovered = Watch(discover(database.reader_url, 20)["sql"])
    for each in (watch, database.watch(table="shown"), discovered):
        with pytest.raises(Unreadable, match="row-level security") as refusal:
            each()
    database.run(str(refusal.value).split("`")[1])
    assert watch().pending.count == 1
    database.run("CREATE POLICY narrow ON jobs AS RESTRICTIVE USING (id < 0)")
    with pytest.raises(Unreadable, match="row-level security"):
        watch()


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def prepare(self):
        address = ["-h", "127.0.0.1", "-p", str(self.primary.port), "-U", "postgres"]
        self._run(self._program("pg_basebackup"), *address, "-D", "data", "-RN", "-c", "fast")


@pytest.mark.slow
def test_a_standby_is_read_only_while_it_keeps_up():
    with Postgres() as primary, closing(SqlDriver(primary.new_database(), primary)) as app:
        app.create()
        url = app.reader("jobs")
        with Standby(primary) as standby, standby.connect() as admin:
            watch = app.watch(url=url.replace(f":{primary.port}/", f":{standby.port}/"))

            def outcome(later=0):
                try:
                    return watch.all(later, ["mail"])["mail"].pending.count
                except Unreadable as error:
                    return str(error)

            app.enqueue("mail")
            until(lambda: outcome() == 1)
            # An idle primary is no lag.
            until(lambda: outcome(later=600) == 1)
            admin.execute("SELECT pg_wal_replay_pause()")
            assert "has paused its replay" in outcome()
            admin.execute("SELECT pg_wal_replay_resume()")

            admin.execute("ALTER SYSTEM SET recovery_min_apply_delay = '1h'")
            admin.execute("SELECT pg_reload_conf()")
            until(lambda: app.enqueue("mail") and "behind" in str(outcome()))
            primary.kill()
            until(lambda: "is receiving nothing from its primary" in str(outcome()))


class Publisher(Postgres):
    def command(self):
        return [*super().command(), "-c", "wal_level=logical"]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_logical_subscriber_that_has_stopped_is_doubted(database):
    with Publisher() as primary, closing(SqlDriver(primary.new_database(), primary)) as app:
        app.create().run("CREATE PUBLICATION jobs FOR TABLE jobs")
        database.create()
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql(f"CREATE SUBSCRIPTION jobs CONNECTION '{app.url}' PUBLICATION jobs")
        watch = database.watch(url=database.reader("jobs"))

        def is_doubted():
            watch.all()
            return "replication is stopped" in " ".join(watch.reading.notes)

        until(lambda: not is_doubted())
        primary.kill()
        until(is_doubted)
        database.run("ALTER SUBSCRIPTION jobs DISABLE")
        assert is_doubted()


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_mysql_replica_that_has_stopped_is_unreadable_or_doubted(database):
    database.create().enqueue("mail")
    reader = database.reader("jobs")
    source = (
        "MASTER TO MASTER" if database.engine.dialect.is_mariadb else "REPLICATION SOURCE TO SOURCE"
    )
    database.run(f"CHANGE {source}_HOST = '127.0.0.1'")  # It is never started.
    try:
        watch = database.watch()
        assert (watch().pending.count, "takes writes" in watch.reading.notes[0]) == (1, True)
        database.run("SET GLOBAL read_only = 1")
        with pytest.raises(Unreadable, match="has stopped replicating"):
            watch()
        watch = database.watch(url=reader)
        assert (watch().pending.count, "may be a replica" in watch.reading.notes[0]) == (1, True)
    finally:
        database.run("SET GLOBAL read_only = 0")
        database.run("RESET REPLICA ALL")
