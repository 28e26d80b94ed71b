"""Tables of no known library, found from a bare URL."""

import time
import tomllib
from contextlib import closing
from datetime import UTC, datetime

import pytest
from pytest import approx

from headway.config.load import load_config
from headway.monitor import pollers
from headway.sources import Unreadable, discover
from headway.sources.sql.discovery import search
from headway.store.database import Store
from tests.sources.drivers import Watch, moment

ON_POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)

# A table's columns, and its rows in the states pending, running, done and dead. The pending one was
# added 40 minutes ago. A negative number is a time, that many seconds ago.
SHAPES = {
    "BackgroundWork": (
        "Id INTEGER PRIMARY KEY, JobStatus TEXT, DateCreated TEXT, DateStarted TEXT, "
        "DateEnded TEXT",
        [("InQueue", -2400), ("InProgress", -99, -9), ("Completed", -99, -9, -5), ("Failed", -99)],
    ),
    "t_export": (
        "nr INTEGER PRIMARY KEY, f1 TEXT, t1 INTEGER, t2 INTEGER, t3 INTEGER",
        [("queued", -2400), ("running", -99, -9), ("done", -99, -9, -5), ("dead", -99, -9, -5)],
    ),
    "mail_queue": (
        "id INTEGER PRIMARY KEY, status INTEGER, gmt_create DATETIME, start_time DATETIME, "
        "end_time DATETIME, err_msg TEXT",
        [(0, -2400), (1, -99, -9), (2, -99, -9, -5), (9, -99, -9, -5, "Refused")],
    ),
    "cola_envios": (
        "id INTEGER PRIMARY KEY, estado TEXT, fecha_creacion DATETIME, intentos INTEGER",
        [("pendiente", -2400), ("procesando", -99), ("enviado", -99), ("fallido", -99)],
    ),
    "webhook_deliveries": (
        "id INTEGER PRIMARY KEY, insertedAt REAL, lockedBy TEXT, deliveredAt REAL, tries INTEGER, "
        "maxTries INTEGER, payload TEXT",
        [(-2400,), (-99, "w1", None, 3, 3), (-99, None, -5, 3, 3), (-99, None, None, 3, 3)],
    ),
    "outbox": (
        "id INTEGER PRIMARY KEY, occurred_on DATETIME, claimed_at DATETIME, is_sent BOOLEAN, "
        "failed_at DATETIME",
        [(-2400, None, 0), (-99, -9, 0), (-99, -9, 1), (-99, -9, 0, -5)],
    ),
    "ulohy_queue": (
        "id INTEGER PRIMARY KEY, vytvoreno INTEGER, zahajeno INTEGER, hotovo INTEGER, "
        "success BOOLEAN, attempts INTEGER DEFAULT 0, failure_reason TEXT, lock_version INTEGER",
        [(-2400,), (-99, -9), (-99, -9, -5, 1), (-99, -9, -5, 0)],
    ),
    "queue_job": (
        "id INTEGER PRIMARY KEY, state TEXT, date_created DATETIME, date_enqueued DATETIME",
        [("pending", -2400), ("started", -99, -9), ("done", -99, -9), ("failed", -99, -9)],
    ),
}
NOT_JOBS = {
    "users": "password TEXT, failed_attempts INTEGER, locked_at DATETIME",
    "orders": "status TEXT, total REAL, started_at DATETIME",
    "payments": "status TEXT, amount REAL, attempts INTEGER, next_retry_at DATETIME",
    "tasks": "status TEXT, title TEXT, assignee_id INTEGER, due_at DATETIME",
    "jobs": "status TEXT, title TEXT, company TEXT",
    "job_applications": "status TEXT",
    "job_logs": "status TEXT, attempts INTEGER, error TEXT",
    "failed_jobs": "queue TEXT, payload TEXT, attempts INTEGER",
    "networks": "status TEXT",
    "quiz_attempts": "status TEXT, attempt INTEGER, started_at DATETIME, score INTEGER",
}


def fill(app, table, columns, rows):
    app.run(f"CREATE TABLE {table} ({columns})")
    declared = [column.split()[:2] for column in columns.split(", ")][1:]

    def stored(value, kind):
        if not isinstance(value, int) or value >= 0:
            return value
        at = time.time() + value
        forms = {"INTEGER": int(at * 1000), "REAL": at, "DATETIME": moment(value)}
        return forms.get(kind) or datetime.fromtimestamp(at, UTC).isoformat()

    for row in rows:
        pairs = zip(declared, row, strict=False)
        app.insert([{name: stored(value, kind) for (name, kind), value in pairs}], table)


def only_queue(settings):
    watch = Watch(settings)
    with closing(watch.source):
        [queue] = watch.all().values()
        return queue


@pytest.mark.parametrize("table", SHAPES)
def test_a_table_is_understood_from_its_types_and_values(sqlite, table):
    fill(sqlite, table, *SHAPES[table])
    queue = only_queue(discover(sqlite.url, 20)["sql"])
    assert [figure.count for figure in (queue.pending, queue.running, queue.dead)] == [1, 1, 1]
    assert (queue.pending.oldest_s, queue.malformed) == (approx(2400, abs=60), 0)


def test_the_records_of_a_business_and_our_own_store_are_no_jobs(sqlite):
    Store(sqlite.url).close()
    for table, columns in NOT_JOBS.items():
        sqlite.run(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, created_at DATETIME, {columns})")
        status = {"status": "pending"} if "status" in columns else {}
        sqlite.insert([{"created_at": moment(-9000), **status}], table)
    assert discover(sqlite.url, 20) == {}


def test_where_it_is_unsure_it_prints_settings_that_work(sqlite, tmp_path):
    sqlite.run("CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)")
    with pytest.raises(Unreadable, match="among the 1 that this account sees"):
        pollers.discover(sqlite.url, 20)
    fill(
        sqlite,
        "jobs",
        "id INTEGER PRIMARY KEY, status TEXT, at DATETIME",
        [("A", -2400), ("Z", -9)],
    )
    with pytest.raises(
        Unreadable, match='likeliest jobs table is "jobs", but the meaning'
    ) as unsure:
        pollers.discover(sqlite.url, 20)
    assert "right database" not in str(unsure.value)
    line = str(unsure.value).split("`")[1]
    rest = f"[sources.other]\nkind = 'sql'\nurl = '{sqlite.url}'"
    (path := tmp_path / "headway.toml").write_text(f"{line}\n{rest}")
    assert tomllib.loads(path.read_text())["sources"]["app"]["states"] == {"pending": "a"}
    assert only_queue(load_config(path).sources["app"]).pending.count == 1


@pytest.mark.parametrize(("kind", "odd", "done"), [("TEXT", "bounced", "done"), ("INTEGER", 4, 2)])
def test_an_old_row_that_never_ran_is_not_taken_to_wait(sqlite, kind, odd, done):
    columns = f"id INTEGER PRIMARY KEY, status {kind}, created_at DATETIME, finished_at DATETIME"
    fill(sqlite, "jobs", columns, [(odd, -9000), *[(done, -99, -9)] * 5])
    assert not any(only_queue(each).pending.count for each in discover(sqlite.url, 20).values())


def test_rows_are_not_taken_to_wait_where_an_unknown_column_may_end_them(sqlite):
    columns = "id INTEGER PRIMARY KEY, created_at DATETIME, attempts INTEGER, hotovo BOOLEAN"
    fill(sqlite, "jobs", columns, [(-9000, 1, 1)])
    with pytest.raises(Unreadable, match='"hotovo" may mark the rows that are finished'):
        pollers.discover(sqlite.url, 20)


@ON_POSTGRES
def test_any_schema_is_searched_and_odd_tables_end_nothing(database, monkeypatch):
    database.run(
        "CREATE SCHEMA \"Billing\"; CREATE TYPE phase AS ENUM ('WAITING', 'BUSY', 'OK');"
        'CREATE TABLE "Billing"."Job" (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), phase phase,'
        '  "createdAt" timestamptz, tags text[], origin inet, took interval);'
        """INSERT INTO "Billing"."Job" (phase, "createdAt") VALUES ('WAITING', now());"""
        "CREATE TABLE json_jobs (state json, status jsonb, created_at timestamptz);"
        "INSERT INTO json_jobs VALUES ('{}', '{}', 'infinity');"
        "CREATE TABLE no_columns_jobs ();"
        "CREATE FOREIGN DATA WRAPPER none; CREATE SERVER nowhere FOREIGN DATA WRAPPER none;"
        "CREATE TABLE broken_jobs (status text, created_at timestamptz) PARTITION BY LIST (status);"
        "CREATE FOREIGN TABLE part PARTITION OF broken_jobs DEFAULT SERVER nowhere"
    )
    settings = discover(database.url, 20)["sql"]
    assert (settings.table, settings.states.running) == ("Billing.Job", "busy")
    assert only_queue(settings).pending.count == 1

    monkeypatch.setattr(search, "MAX_SOURCES", 1)
    database.run('CREATE SCHEMA other; CREATE TABLE other.jobs (LIKE "Billing"."Job")')
    with pytest.raises(Unreadable, match="over 1 jobs tables"):
        discover(database.url, 20)
    assert discover(database.create().url, 20)["sql"].table == "jobs"
