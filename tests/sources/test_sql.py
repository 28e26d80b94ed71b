import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa
from pytest import approx

from headway.model.figures import EMPTY, UNKNOWN, Figure, histogram
from headway.model.readings import TaskFlow
from headway.sources import Unreadable, discover
from headway.sources.sql import newest, slices, source
from headway.sources.sql.database import Database
from headway.sources.sql.settings import Columns, States
from headway.sources.sql.times import to_instant
from tests.sources.drivers import Watch, moment
from tests.support.waiting import until

TOKYO = ZoneInfo("Asia/Tokyo")
FORMATS = {
    "naive": ("TIMESTAMP", "DATETIME", lambda t: t.astimezone(TOKYO).replace(tzinfo=None)),
    "zoned": ("TIMESTAMPTZ", "TIMESTAMP NULL", lambda t: t),
    "iso": ("TEXT", "VARCHAR(40)", lambda t: f"{t:%Y-%m-%dT%H:%M:%S}Z"),
    "iso offset": (
        "TEXT",
        "VARCHAR(40)",
        lambda t: str(t.astimezone(timezone(timedelta(hours=-5)))),
    ),
    "iso naive": ("TEXT", "VARCHAR(40)", lambda t: f"{t.astimezone(TOKYO):%Y-%m-%d %H:%M:%S}"),
    "seconds": ("BIGINT", "BIGINT", lambda t: int(t.timestamp())),
    "fractions": ("NUMERIC", "DECIMAL(16, 3)", lambda t: t.timestamp()),
    "milliseconds": ("BIGINT", "BIGINT", lambda t: int(t.timestamp() * 1000)),
}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {"PAGE": 20, "END": 4, "COUNT_CAP": 50}.items():
        monkeypatch.setattr(slices, name, value)


def rows(count, queue="mail", status="pending", age=0, **values):
    return [{"queue": queue, "status": status, "enqueued_at": moment(-age), **values}] * count


def test_every_time_format_in_short_and_long_queues(database, small_limits):
    now = datetime.now(UTC)
    if database.backend == "mysql":
        sa.event.listen(
            database.engine, "checkout", lambda db, *_: db.query("SET time_zone='+0:00'")
        )
    for name, (kind, mysql_kind, write) in FORMATS.items():
        kind, table = mysql_kind if database.backend == "mysql" else kind, name.replace(" ", "_")
        database.run(f"CREATE TABLE {table} (status VARCHAR(9), enqueued_at {kind}, run_at {kind})")
        watch = database.watch(table=table, timezone="Asia/Tokyo")
        for total, more in ((1, 1), (15, 14)):
            for due in (-300, 300):
                times = [write(now + timedelta(seconds=seconds)) for seconds in (-900, due)]
                row = {"status": "pending", "enqueued_at": times[0], "run_at": times[1]}
                database.insert([row] * more, table)
            queue = watch(table)
            assert (queue.pending.count, queue.scheduled.count, queue.malformed) == (
                total,
                total,
                0,
            ), name
            assert queue.pending.count_is == queue.pending.oldest_is == "exact", name
            assert queue.pending.oldest_s == approx(300, abs=100), name


def test_an_hour_that_comes_twice_is_read_as_the_nearer_one():
    prague, first = ZoneInfo("Europe/Prague"), datetime(2026, 10, 25, 0, 30, tzinfo=UTC).timestamp()
    for instant in (first, first + 3600):
        assert to_instant("2026-10-25 02:30:00", prague, instant + 5) == instant


def test_odd_values_never_break_a_read(database):
    database.create()
    odd = {
        "sqlite": ["soon", b"\xff", -5, 1e300, "9999-12-31 23:59:59", "0001-01-01"],
        "postgresql": ["infinity", "-infinity", "0044-03-15 BC", "20000-01-01"],
        "mysql": ["0000-00-00 00:00:00", "2026-00-00 00:00:00", "9999-12-31 23:59:59"],
    }[database.backend]
    insert = "INSERT IGNORE" if database.backend == "mysql" else "INSERT"  # MySQL is strict.
    watch = database.watch()
    watch.all()
    for value in odd:
        for status in ("pending", "running", "done", "dead"):
            times = ("enqueued_at", "run_at", "started_at", "finished_at")
            database.run(
                f"{insert} INTO jobs (queue, status, {', '.join(times)}) "
                "VALUES ('mail', :s, :t, :t, :t, :t)",
                {"s": status, "t": value},
            )
    mail = watch()
    assert (mail.running.count, mail.dead.count) == (len(odd), len(odd))
    assert mail.pending.count + mail.scheduled.count == len(odd)
    assert mail.malformed >= 3
    assert mail.running.oldest_s == 0


def test_a_long_queue_is_capped_and_hides_nothing(database, small_limits):
    database.create()
    database.insert(
        rows(300, "bulk", age=10) + rows(1, "bulk", age=700) + rows(2, "a") + rows(3, None)
    )
    database.insert(
        rows(40, age=5000, run_at=moment(3600)) + rows(1, age=5000, run_at=moment(-200))
    )
    database.insert(rows(30, "z", "dead", finished_at=moment(-400)))
    latest = database.bury("z")
    database.run("CREATE INDEX waiting ON jobs (status, queue, run_at, enqueued_at)")
    database.run("ANALYZE TABLE jobs" if database.backend == "mysql" else "ANALYZE jobs")
    queues = database.watch().all()
    bulk, mail = queues["bulk"].pending, queues["mail"]
    if database.backend == "sqlite":
        assert (bulk.count, bulk.count_is) == (51, "at_least")
    else:
        assert (bulk.count, bulk.count_is) == (approx(301, rel=0.3), "estimate")
    assert (bulk.oldest_s, bulk.oldest_is) == (approx(700, abs=30), "exact")
    assert mail.pending == Figure(1, "exact", approx(200, abs=30), "exact")
    assert (mail.scheduled.count, queues["a"].pending.count, queues["jobs"].pending.count) == (
        40,
        2,
        3,
    )
    assert (queues["z"].dead.count, queues["z"].jobs[0].id) == (31, latest)


def test_many_long_queues_are_all_counted_from_thinner_samples(sqlite):
    sqlite.create()
    for number in range(30):
        sqlite.insert(
            rows(300 + number, f"queue{number:02}") + rows(1, f"queue{number:02}", age=900)
        )
    pending = [queue.pending for queue in sqlite.watch().all().values()]
    assert pending == [Figure(301 + n, "exact", approx(900, abs=60), "exact") for n in range(30)]


def test_late_commits_and_whole_seconds_are_counted_once(database, monkeypatch):
    monkeypatch.setattr(newest, "LEAST", 10)
    database.create()
    second = moment().replace(microsecond=0)
    for age in range(30, 0, -1):
        database.insert(rows(1, status="done", finished_at=second - timedelta(seconds=age)))
    watch, counts = database.watch(), []
    watch()
    for count, age in ((3, 0), (2, 0), (1, 2), (0, 0), (100, -1), (0, 0)):
        if count:
            database.insert(rows(count, status="done", finished_at=second - timedelta(seconds=age)))
        counts.append(watch().completions)
    assert counts == [3, 2, 1, 0, 100, 0]


def test_more_rows_than_can_be_read_are_not_counted(sqlite, monkeypatch):
    monkeypatch.setattr(newest, "MOST", 300)
    sqlite.create().insert(rows(1, status="done", finished_at=moment(-10)))
    watch = sqlite.watch()
    watch()
    sqlite.insert([rows(1, status="done", finished_at=moment())[0] for _ in range(400)])
    mail = watch()
    assert (mail.completions, mail.arrivals) == (None, None)
    assert watch().completions == 0


def test_deleted_rows_are_progress_and_never_zero_completions(sqlite):
    sqlite.create().insert(rows(3))
    watch = sqlite.watch()
    watch()
    assert (watch().completions, watch().started_at, watch().succeeded_at) == (None, None, None)
    before = time.time()
    sqlite.run(f"DELETE FROM jobs WHERE id = {sqlite.hold('mail')}")
    sqlite.enqueue("mail")
    mail = watch()
    assert (mail.completions, mail.starts, mail.arrivals) == (None, None, 1)
    assert mail.started_at
    assert mail.succeeded_at >= before
    sqlite.run("DELETE FROM jobs")
    assert (watch().arrivals, watch().pending) == (None, EMPTY)


def test_retries_are_not_arrivals_and_future_jobs_arrive_when_due(sqlite):
    sqlite.create().insert(rows(1, status="done", finished_at=moment()))
    job_id, watch = sqlite.enqueue("mail"), sqlite.watch()
    sqlite.hold("mail")
    watch()
    error = (
        "Traceback (most recent call last):\n"
        + '  File "x"\n' * 99
        + "OSError: smtp://u:hunter2@mail\n"
    )
    sqlite.update(job_id, status="retrying", enqueued_at=moment(), run_at=moment(), error=error)
    sqlite.enqueue("mail", delay=100)
    mail = watch()
    assert (mail.arrivals, mail.jobs[0].error) == (0, "OSError: smtp://u:***@mail")
    assert [watch(later=later).arrivals for later in (200, 201)] == [1, 0]


def test_a_table_with_only_a_status_and_a_time(sqlite):
    sqlite.run("CREATE TABLE outbox (status TEXT, enqueued_at REAL)")
    watch = sqlite.watch(table="outbox")
    assert watch("outbox").pending == EMPTY
    sqlite.insert(
        [{"status": "PENDING", "enqueued_at": time.time() - n} for n in (3, 2, 1)], "outbox"
    )
    assert watch("outbox").started_at is None
    sqlite.run("UPDATE outbox SET status = iif(rowid = 1, 'done', 'running') WHERE rowid < 3")
    queue = watch("outbox")
    assert (queue.pending.count, queue.running, queue.scheduled) == (1, Figure(1, "exact"), UNKNOWN)
    assert (queue.completions, queue.starts) == (1, None)
    assert queue.started_at == queue.succeeded_at == approx(time.time(), abs=20)


def test_an_idle_queue_is_found_with_its_last_success(database):
    database.create()
    database.insert(rows(1, "nightly", "done", started_at=moment(-9000), finished_at=moment(-8000)))
    database.insert(rows(500, status="done", finished_at=moment(-5)))
    nightly = database.watch()("nightly")
    assert (nightly.started_at, nightly.succeeded_at) == approx(
        (time.time() - 9000, time.time() - 8000), abs=30
    )


def test_names_are_quoted_and_values_may_be_numbers(database, small_limits):
    table, column = 'my "jobs"; drop `x` %s', "order by"
    made = sa.Table(
        table, sa.MetaData(), sa.Column(column, sa.Integer), sa.Column("enqueued_at", sa.BigInteger)
    )
    made.create(database.engine)
    database.insert(
        [{column: n, "enqueued_at": int(time.time())} for n in [0] * 60 + [1, 7]], table
    )
    watch = database.watch(
        table=table, columns=Columns(status=column), states=States(pending=0, running=(1,))
    )
    assert (watch(table).pending.count > 50, watch(table).running.count) == (True, 1)
    assert watch.reading.notes == (
        'Rows with the status "7" are not counted. If they should be, set `states`.',
    )


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
def test_enums_json_errors_and_schemas(database, small_limits):
    columns = [
        sa.Column(
            "key", sa.Uuid if database.backend == "postgresql" else sa.String(36), primary_key=True
        ),
        sa.Column("queue", sa.Enum("sms", "mail", name="queues")),
        sa.Column("status", sa.Enum("running", "pending", "dead", name="statuses")),
        sa.Column("enqueued_at", sa.DateTime),
        sa.Column("error", sa.JSON),
    ]
    sa.Table("jobs", sa.MetaData(), *columns).create(database.engine)
    keys = (f"00000000-0000-0000-0000-{number:012}" for number in range(99))
    for row in rows(25) + rows(25, "sms") + rows(1, status="dead", error='{"code": 5}'):
        names = ", ".join(f":{name}" for name in row)
        columns = ", ".join(row)
        key = '"key"' if database.backend == "postgresql" else "`key`"
        database.run(f"INSERT INTO jobs ({key}, {columns}) VALUES ('{next(keys)}', {names})", row)
    schema = "public" if database.backend == "postgresql" else database.engine.url.database
    queues = database.watch(table=f"{schema}.jobs").all()
    assert {name: queue.pending.count for name, queue in queues.items()} == {"mail": 25, "sms": 25}
    assert [(job.id[-3:], job.error) for job in queues["mail"].jobs] == [("050", '{"code": 5}')]


def test_a_missing_table_or_column_names_the_nearest(database):
    database.create()
    with pytest.raises(Unreadable, match=r'no table "job" \(the nearest is "jobs"\)'):
        database.watch(table="job").all()
    with pytest.raises(
        Unreadable, match=r'"tries" for columns.attempts.*; no column "eror".*"error"'
    ):
        database.watch(columns=Columns(attempts="tries", error="eror")).all()


def test_a_migration_costs_one_read(database):
    database.create().back_off("mail")
    watch = database.watch()
    assert watch().jobs[0].error == "Refused"
    database.run("ALTER TABLE jobs DROP COLUMN error")
    with pytest.raises(Unreadable, match="error"):
        watch()
    assert watch().jobs[0].error is None


def test_a_missing_file_is_not_created_and_a_replaced_one_is_read(sqlite):
    path, watch = Path(sqlite.engine.url.database), sqlite.watch()
    for attempt in (watch.all, lambda: discover(sqlite.url, 20)):
        with pytest.raises(Unreadable, match="there is no such file"):
            attempt()
    assert not path.exists()
    sqlite.create().enqueue("mail")
    assert watch().pending.count == 1
    sqlite.engine.dispose()
    path.unlink()
    sqlite.create()
    assert watch().pending == EMPTY


def test_a_locked_file_is_unreadable_for_a_while(sqlite):
    sqlite.create().enqueue("mail")
    writer = sqlite3.connect(sqlite.engine.url.database)
    writer.execute("BEGIN EXCLUSIVE")
    with pytest.raises(Unreadable, match="database is locked"):
        sqlite.watch(timeout=0.2)()
    writer.close()


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_long_read_of_a_file_lets_a_waiting_writer_in(sqlite, monkeypatch, mode):
    monkeypatch.setattr("headway.sources.sql.database.HOLD_S", 0)
    sqlite.create().run(f"PRAGMA journal_mode = {mode}")
    reader, count = Database(sqlite.url, 20), sa.text("SELECT count(*) FROM jobs")
    with ThreadPoolExecutor() as pool, closing(reader), reader.snapshot():
        reader.rows(count)
        written = pool.submit(sqlite.enqueue, "mail")
        until(lambda: reader.rows(count) and written.done())
        written.result()
        # Where it holds up nobody, the read keeps its snapshot.
        assert reader.rows(count)[0][0] == (mode != "wal")


def test_the_values_in_an_error_are_not_kept(sqlite):
    sqlite.create().enqueue("mail", status="dead", error="No user 'Ann Lee' <ann@example.com>")
    assert sqlite.watch()().jobs[0].error == "No user '***' <***>"


def test_the_database_itself_refuses_writes(database):
    database.create()
    reader = Database(database.url, 20)
    with pytest.raises(Unreadable, match=r"(?i)read.?only"), reader.snapshot():
        reader.connection.exec_driver_sql("INSERT INTO jobs (queue) VALUES ('mail')")


def test_a_slow_read_advises_indexes_that_can_be_made(database, monkeypatch):
    monkeypatch.setattr(source, "SLOW_S", 0)
    watch = database.create().watch()
    watch.all()
    watch.all()
    statements = re.findall(r"CREATE INDEX[^;]*", watch.reading.notes[0])
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    made = [index["column_names"] for index in sa.inspect(database.engine).get_indexes("jobs")]
    assert ["status", "queue", "run_at", "enqueued_at"] in made
    assert ["status", "finished_at"] in made


@pytest.mark.slow
def test_a_query_that_runs_out_of_time_advises_indexes(database):
    database.create().insert(rows(300))
    database.run(
        "CREATE VIEW endless AS SELECT a.enqueued_at, "
        "CASE WHEN a.id + b.id + c.id + d.id > 0 THEN 'pending' END AS status "
        "FROM jobs a, jobs b, jobs c, jobs d"
    )
    with pytest.raises(Unreadable, match=r"timed out after 1\.5 s\. If the .* CREATE INDEX"):
        database.watch(timeout=1.5, table="endless").all()


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
def test_logins_and_permissions(database):
    database.create().enqueue("mail")
    database.run("CREATE TABLE private_tasks (status TEXT, created_at TIMESTAMP)")
    user, postgres = database.engine.url.database, database.backend == "postgresql"
    database.url = re.sub(r"//\w+@", f"//{user}:hunter2@", database.url)
    with pytest.raises(Unreadable, match="login refused") as refused:
        database.watch().all()
    account = user if postgres else f"{user}@localhost"
    database.run(f"CREATE USER {account} {'PASSWORD' if postgres else 'IDENTIFIED BY'} 'hunter2'")
    with pytest.raises(Unreadable, match="permission denied") as denied:
        database.watch().all()
    assert "hunter2" not in f"{refused.value}{denied.value}"
    database.run(f"GRANT SELECT ON jobs TO {account}")
    assert Watch(discover(database.url, 20)["sql"])().pending.count == 1


def test_discovery_knows_other_names(database):
    database.run("CREATE TABLE orders (status TEXT, created_at BIGINT)")
    assert discover(database.url, 20) == {}
    database.run(
        "CREATE TABLE sends (id INTEGER, queue_name TEXT, state TEXT, created_at BIGINT, "
        "scheduled_at BIGINT, retries INTEGER, last_error TEXT)"
    )
    row = {"queue_name": "mail", "created_at": int(time.time())}
    database.insert([{**row, "state": state} for state in ("QUEUED", "failed", "odd")], "sends")
    settings = discover(database.url, 20)["sql"]
    assert settings.columns == Columns(
        queue="queue_name",
        status="state",
        enqueued_at="created_at",
        run_at="scheduled_at",
        attempts="retries",
        error="last_error",
    )
    assert (settings.table, settings.states.pending, settings.states.dead) == (
        "sends",
        "queued",
        "failed",
    )
    database.insert([{**row, "state": "processing"}], "sends")
    mail = Watch(settings)()
    assert (mail.pending.count, mail.running.count, mail.dead.count) == (1, 1, 1)
    database.create()
    assert list(discover(database.url, 20)) == ["jobs", "sends"]


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
@pytest.mark.parametrize("table", ["password_reset_jobs", "timeout_jobs"])
def test_the_name_of_a_table_does_not_decide_what_failed(database, table):
    database.create()
    database.run(f"CREATE TABLE {table} AS SELECT * FROM jobs")
    database.reader_url = database.reader("jobs")
    if database.backend == "mysql":  # It shows no table on which an account has no right at all.
        user = sa.make_url(database.reader_url).username
        database.run(f"GRANT INSERT ON {table} TO {user}@'127.0.0.1'")
    with pytest.raises(Unreadable) as refusal:
        database.watch(table=table)()
    assert refusal.value.hop == "permission denied"
    assert list(discover(database.reader_url, 20)) == ["sql"]


def test_a_task_column_is_found_and_tells_completions_and_waits_apart(database):
    database.run(
        "CREATE TABLE work (id INTEGER, state TEXT, job_class TEXT, created_at BIGINT, "
        "started_at BIGINT, finished_at BIGINT)"
    )
    now, ids = int(time.time()), iter(range(100))

    def insert(state, task, ago, run_s=None):
        row = {"id": next(ids), "state": state, "job_class": task, "created_at": now - ago}
        ran = {"started_at": run_s and now - run_s, "finished_at": run_s and now}
        database.insert([row | ran], "work")

    insert("done", "Mail", 900, 1)
    for task, ago in (("Mail", 10), ("Mail", 50), ("Reports::Monthly", 30), (None, 70)):
        insert("queued", task, ago)
    settings = discover(database.url, 20)["sql"]
    assert settings.columns.task == "job_class"
    watch = Watch(settings)
    assert watch("work").waiting_since == {"Mail": now - 50, "Reports::Monthly": now - 30}
    for task, run_s in (("Mail", 1), ("Mail", 1), ("Reports::Monthly", 600), (None, 5)):
        insert("done", task, 900, run_s)
    work = watch("work")
    watch.source.close()
    assert work.completions == 4
    assert work.tasks == {
        "Mail": TaskFlow(2, histogram([1, 1])),
        "Reports::Monthly": TaskFlow(1, histogram([600])),
    }


def test_a_task_column_that_holds_the_whole_job_gives_no_name(sqlite):
    sqlite.create()
    jobs = ('{"to": "secret"}', "send('secret')", "mail secret@example.com", "secret" * 40)
    for task in (*jobs, b"\x80\x04secret", "fetch token: hunter2secret99", "Send mail"):
        sqlite.enqueue("mail", task=task, attempts=1)
    mail = sqlite.watch()()
    assert "Send mail" in mail.waiting_since
    assert "secret" not in repr(mail)


def test_completions_stay_unknown_while_a_queue_deletes_its_rows(sqlite):
    sqlite.create().enqueue("mail")
    sqlite.complete("mail")
    sqlite.enqueue("mail")
    job_id, watch = sqlite.hold("mail"), sqlite.watch()
    watch()
    sqlite.run(f"DELETE FROM jobs WHERE id = {job_id}")
    assert [watch().completions, watch().completions] == [None, None]
    sqlite.enqueue("mail")
    sqlite.complete("mail")
    assert [watch().completions, watch().completions] == [1, 0]
