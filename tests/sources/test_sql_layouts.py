"""The libraries that are described by data, on tables and rows as their sources write them."""

import json
import re
import time
import uuid

import pytest
from pytest import approx

from headway.sources import Unreadable, discover
from headway.sources.sql import slices
from tests.sources.drivers import Watch, moment

ON_POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)


class App:
    """In its tables, the types KEY and TIME are those of the database."""

    def __init__(self, database, request):
        self.database, self.request = database, request

    def create(self, **tables):
        backend = self.database.backend
        key = "INTEGER PRIMARY KEY AUTOINCREMENT" if backend == "sqlite" else "SERIAL PRIMARY KEY"
        stamp = "DATETIME(6)" if backend == "mysql" else "TIMESTAMP"
        for name, columns in tables.items():
            columns = columns.replace("KEY", key).replace("TIME", stamp)
            self.database.run(f"CREATE TABLE {name} ({columns})")

    def add(self, table, **values):
        self.database.insert([values], table)

    def watch(self, kind):
        found = discover(self.database.url, 20)
        assert list(found) == [kind]
        self.watched = Watch(found[kind])
        self.request.addfinalizer(self.watched.source.close)
        return self.watched

    def check(self):
        """Nothing secret is kept, long queues count the same, and the advice can be followed."""
        before = {name: counts(queue) for name, queue in self.watched.all().items()}
        assert "secret" not in repr(self.watched.reading)
        with self.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            for statement in re.findall(r"CREATE .*?;", self.watched.source.cost_advice):
                db.exec_driver_sql(statement)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(slices, "PAGE", 1)
            patch.setattr(slices, "COUNT_CAP", 3)
            assert {name: counts(queue) for name, queue in self.watched.all().items()} == before


@pytest.fixture
def site(database, request):
    return App(database, request)


def counts(queue):
    states = (queue.pending, queue.running, queue.retrying, queue.scheduled, queue.dead)
    return [figure.count for figure in states]


def jobs(queue):
    return {job.state: (job.task, job.attempts, job.error) for job in queue.jobs}


def test_laravel(site, database):
    site.create(
        jobs="id KEY, queue VARCHAR(255), payload TEXT, attempts SMALLINT, reserved_at INTEGER, "
        "available_at INTEGER, created_at INTEGER",
        failed_jobs="id KEY, uuid VARCHAR(255), connection TEXT, queue TEXT, payload TEXT, "
        "exception TEXT, failed_at TIME",
        job_batches="id VARCHAR(255), name TEXT, pending_jobs INTEGER, failed_jobs INTEGER, "
        "cancelled_at INTEGER, created_at INTEGER, finished_at INTEGER",
    )
    now, task, job_id = int(time.time()), r"App\Jobs\Send", str(uuid.uuid4())

    def payload(its_id, name=task):
        return json.dumps({"uuid": its_id, "displayName": name, "data": "secret"}, separators=",:")

    def add(payload, attempts=0, due=-60, reserved_at=None):
        times = {"available_at": now + due, "created_at": now - 60, "reserved_at": reserved_at}
        site.add("jobs", queue="mail", payload=payload, attempts=attempts, **times)

    add(payload(job_id), 1, reserved_at=now - 30)
    add(payload(str(uuid.uuid4()), "Mail to secret@example.com"))
    add("not JSON", due=600)
    watch = site.watch("laravel")
    assert (counts(watch()), jobs(watch())) == ([1, 1, 0, 1, 0], {"running": (task, 1, None)})

    # A retry and a death each delete the row.
    database.run("DELETE FROM jobs WHERE id = 1")
    add(payload(job_id), 1, due=20)
    mail = watch()
    assert ([job.id for job in mail.jobs], mail.succeeded_at, mail.arrivals) == ([job_id], None, 0)
    database.run("DELETE FROM jobs WHERE attempts = 1")
    error = r"App\Declined: secret in /app/Send.php:9"
    for connection, queue in (("database", "mail"), ("redis", "elsewhere")):
        row = {"connection": connection, "queue": queue, "payload": payload(job_id)}
        site.add("failed_jobs", **row, exception=error, failed_at=moment(-5 * 3600))
    [mail] = watch.all().values()
    assert (jobs(mail), mail.malformed) == ({"dead": (task, 1, r"App\Declined")}, 0)
    assert mail.started_at > now - 0.5
    # Its time is in the application's zone.
    assert (mail.jobs[0].since, mail.succeeded_at) == (approx(time.time(), abs=60), None)
    site.check()


@pytest.mark.parametrize("expiry", ["expiration", "expires"])
def test_a_laravel_queue_is_paused_by_a_key_in_the_cache(site, database, expiry):
    key = "`key`" if database.backend == "mysql" else '"key"'
    site.create(
        jobs="id KEY, queue VARCHAR(255), payload TEXT, attempts SMALLINT, reserved_at INTEGER, "
        "available_at INTEGER, created_at INTEGER",
        cache=f"{key} VARCHAR(255), value TEXT, {expiry} INTEGER",
    )
    now = int(time.time())

    def cache(name, lasts):
        given = {"key": f"shop-cache-illuminate:{name}", "until": now + lasts}
        database.run("INSERT INTO cache VALUES (:key, 'b:1;', :until)", given)

    pauses = {"mail": ("database", 600), "sms": ("database", -600), "video": ("redis", 600)}
    for queue, (connection, lasts) in pauses.items():
        site.add("jobs", queue=queue, attempts=0, available_at=now - 60, created_at=now - 60)
        cache(f"queue:paused:{connection}:{queue}", lasts)
    watch, is_laravels = site.watch("laravel"), expiry == "expiration"
    assert [queue.paused for queue in watch.all().values()] == [is_laravels, False, False]
    cache("queues:paused", 600)
    assert [queue.paused for queue in watch.all().values()] == [is_laravels] * 3


@ON_POSTGRES
@pytest.mark.parametrize("collation", ["C", "en-US-x-icu", "cs-x-icu", "hu-x-icu", "da-x-icu"])
def test_a_failure_transport_is_known_in_any_collation(site, collation):
    site.create(
        messenger_messages=f'id KEY, body TEXT, headers TEXT, queue_name TEXT COLLATE "{collation}"'
        ", created_at TIME, available_at TIME, delivered_at TIME"
    )
    failed = {"failed", "failed_mail", "failed-2", "failedz"}
    for name in failed | {"fail", "faile", "failover", "failee", "async"}:
        site.add("messenger_messages", queue_name=name, created_at=moment(-9))
    queues = site.watch("symfony-messenger").all()
    assert {name for name, queue in queues.items() if queue.dead.count} == failed


def test_symfony_messenger(site, database):
    site.create(
        messenger_messages="id KEY, body TEXT, headers TEXT, queue_name VARCHAR(190), "
        "created_at TIME, available_at TIME, delivered_at TIME"
    )
    task = r"App\Message\Send"
    message = r"\0Symfony\\Envelope\0message\";O:16:\"App\\Message\\Send\":1:{s:6:\"secret\";}"
    stamps = (
        r"\\TransportMessageIdStamp\0id\";i:1;} \\ErrorDetailsStamp\0exceptionClass\";"
        r"s:15:\"DomainException\";s:6:\"secret\"; \\Stamp\\RedeliveryStamp\";a:1:{i:0; "
    )

    def add(queue="mail", due=-60, body=message, **values):
        times = {"created_at": moment(-60), "available_at": moment(due)}
        site.add("messenger_messages", queue_name=queue, body=body, **times, **values)

    add(delivered_at=moment(-30))
    add()
    add(due=600)
    add(delivered_at="9999-12-31 23:59:59")
    watch = site.watch("symfony-messenger")
    assert (counts(watch()), jobs(watch())) == ([1, 1, 0, 1, 0], {"running": (task, 1, None)})

    database.run("DELETE FROM messenger_messages WHERE id = 1")
    add(due=20, body=stamps + message)
    mail = watch()
    assert (jobs(mail), mail.succeeded_at) == ({"retrying": (task, 1, "DomainException")}, None)
    add("failed_mail", body=stamps + message)
    failed = watch("failed_mail")
    assert (counts(failed), failed.dead.oldest_s) == ([0, 0, 0, 0, 1], approx(60, abs=50))
    site.check()


def test_delayed_job(site):
    site.create(
        delayed_jobs="id KEY, priority INTEGER, attempts INTEGER DEFAULT 0, handler TEXT, "
        "last_error TEXT, run_at TIME, locked_at TIME, failed_at TIME, locked_by VARCHAR(255), "
        "queue VARCHAR(255), created_at TIME, updated_at TIME"
    )

    def add(handler, **values):
        times = {"created_at": moment(-60), "run_at": moment(-60)}
        site.add("delayed_jobs", handler=f"--- !ruby/{handler}", **times | values)

    add(
        "object:ActiveJob::QueueAdapters::DelayedJobAdapter::JobWrapper\njob_data:\n"
        f"  job_class: Shop::MailJob\n  job_id: {uuid.uuid4()}\n  arguments:\n  - {'secret' * 99}\n"
        "  executions: 2\n  exception_executions: {}\n",
        locked_at=moment(),
    )
    add(
        "object:Delayed::PerformableMethod\nobject: !ruby/object:User\n"
        f"  name: {'secret' * 99}\nmethod_name: :welcome\nargs:\n- secret\n",
        attempts=3,
        run_at=moment(600),
        last_error="secret is wrong\n/app/user.rb:3",
    )
    add("struct:Report\nto: secret\n", attempts=25, failed_at=moment(), locked_at=moment())
    add("object:Delayed::PerformableMethod\nobject: !ruby/class 'Feed'\nmethod_name: :sync\n")
    queue = site.watch("delayed-job")("delayed_jobs")
    assert (counts(queue), queue.pending_tasks) == ([1, 1, 1, 0, 1], {"Feed#sync": 1})
    assert jobs(queue) == {
        "running": ("Shop::MailJob", 3, None),
        "retrying": ("User#welcome", 3, None),
        "dead": ("Report", 25, None),
    }
    assert "destroy_failed_jobs" in " ".join(queue.notes)
    site.check()


@ON_POSTGRES
def test_good_job(site, database):
    key = "id UUID DEFAULT gen_random_uuid(), created_at TIME, updated_at TIME"
    site.create(
        good_jobs=f"{key}, queue_name TEXT, scheduled_at TIME, performed_at TIME, "
        "finished_at TIME, error TEXT, retried_good_job_id UUID, executions_count INTEGER, "
        "job_class TEXT, locked_by_id UUID, locked_at TIME",
        good_job_executions=f"{key}, job_class TEXT, queue_name TEXT, scheduled_at TIME, "
        "finished_at TIME, error TEXT",
        good_job_processes=f"{key}, state JSONB",
        good_job_settings=f"{key}, key TEXT, value JSONB",
    )
    worker, error = uuid.uuid4(), "Net::ReadTimeout: secret"

    def add(**values):
        row = {"queue_name": "mail", "job_class": "MailJob", "created_at": moment(-60)}
        site.add("good_jobs", **row | {"scheduled_at": moment(-60)} | values)

    ran = {"performed_at": moment(-9), "executions_count": 1}
    site.add("good_job_processes", id=worker, updated_at=moment())
    add()
    add(scheduled_at=moment(600))
    add(scheduled_at=moment(600), executions_count=2, error=error)
    add(**ran, locked_by_id=worker, locked_at=moment())
    add(**ran, finished_at=moment(-5))
    add(**ran, finished_at=moment(), error=error)
    add(**ran, finished_at=moment(), error=error, retried_good_job_id=worker)
    watch = site.watch("good-job")
    mail = watch()
    assert (counts(mail), mail.paused) == ([1] * 5, False)
    assert jobs(mail)["dead"] == ("MailJob", 1, "Net::ReadTimeout")
    assert not any(job.orphaned for job in mail.jobs)
    add(**ran, finished_at=moment())
    database.run("DELETE FROM good_job_processes")
    site.add("good_job_settings", key="pauses", value='{"queues": ["mail"]}')
    mail = watch()
    assert (mail.tasks["MailJob"].succeeded, mail.paused) == (1, True)
    assert [job.state for job in mail.jobs if job.orphaned] == ["running"]
    site.check()


def test_solid_queue(site, database):
    waiting = "id KEY, job_id BIGINT, queue_name VARCHAR(255), created_at TIME"
    site.create(
        solid_queue_jobs="id KEY, queue_name VARCHAR(255), class_name VARCHAR(255), "
        "arguments TEXT, active_job_id VARCHAR(255), scheduled_at TIME, "
        "finished_at TIME, created_at TIME",
        solid_queue_ready_executions=waiting,
        solid_queue_scheduled_executions=f"{waiting}, scheduled_at TIME",
        solid_queue_blocked_executions=f"{waiting}, expires_at TIME",
        solid_queue_claimed_executions="id KEY, job_id BIGINT, process_id BIGINT, created_at TIME",
        solid_queue_failed_executions="id KEY, job_id BIGINT, error TEXT, created_at TIME",
        solid_queue_pauses="id KEY, queue_name VARCHAR(255), created_at TIME",
        solid_queue_processes="id KEY, kind VARCHAR(255), last_heartbeat_at TIME",
        solid_queue_recurring_tasks="id KEY, class_name TEXT, queue_name TEXT, created_at TIME",
    )
    ids = iter(range(1, 99))

    def add(side, name, executions=0, age=0, **values):
        job = {"arguments": ["secret"], "executions": executions, "exception_executions": {}}
        row = {"queue_name": "mail", "class_name": "MailJob", "created_at": moment(-900)}
        arguments = json.dumps(job, separators=",:")
        site.add("solid_queue_jobs", **row, active_job_id=name, arguments=arguments)
        values |= {} if side in ("claimed", "failed") else {"queue_name": "mail"}
        table = f"solid_queue_{side}_executions"
        site.add(table, job_id=next(ids), created_at=moment(-age), **values)

    def finish(name):
        its = f"active_job_id = '{name}'"
        database.run(
            f"UPDATE solid_queue_jobs SET finished_at = :t WHERE {its}", {"t": str(moment())}
        )
        job = f"(SELECT min(id) FROM solid_queue_jobs WHERE {its})"
        database.run(f"DELETE FROM solid_queue_claimed_executions WHERE job_id = {job}")

    site.add("solid_queue_processes", kind="Worker", last_heartbeat_at=moment())
    for name in ("first", "passes", "retries", "runs"):
        add("claimed", name, process_id=1)
    finish("first")
    add("ready", "waits", age=100)
    add("scheduled", "overdue", age=900, scheduled_at=moment(-300))
    add("blocked", "blocked")
    add("failed", "dies", 4, error='{"exception_class":"KeyError","message":"secret"}')
    watch = site.watch("solid-queue")
    mail = watch()
    assert (counts(mail), mail.pending_tasks) == ([2, 3, 0, 1, 1], {"MailJob": 2})
    assert (mail.overdue.count, mail.overdue.oldest_s) == (1, approx(300, abs=60))
    assert (jobs(mail)["dead"], mail.workers) == (("MailJob", 5, "KeyError"), None)

    # Active Job marks a row as finished when it has made another for the retry.
    finish("passes")
    finish("retries")
    add("scheduled", "retries", 1, scheduled_at=moment(600))
    site.add("solid_queue_pauses", queue_name="mail")
    mail = watch()
    assert (counts(mail), mail.completions, mail.paused) == ([2, 1, 1, 1, 1], 1, True)
    assert (mail.arrivals, mail.drops) == (0, ())
    mail = watch(later=400)
    assert ([job.id for job in mail.jobs if job.orphaned], mail.workers) == (["runs"], ())
    site.check()


def test_oban_and_river(site, database):
    errors = "JSONB[]" if database.backend == "postgresql" else "JSON"
    shared = (
        f"id KEY, state VARCHAR(20), queue VARCHAR(80), errors {errors}, "
        "attempt INTEGER DEFAULT 0, scheduled_at TIME, attempted_at TIME"
    )
    oban = ("oban", "oban_jobs", "worker", "inserted_at", "executing", "suspended")
    river = ("river", "river_job", "kind", "created_at", "running", "pending")
    for kind, table, task, added, running, blocked in (oban, river):
        ends = {state: f"{state}_at" for state in ("completed", "discarded", "cancelled")}
        ends = ends if kind == "oban" else dict.fromkeys(ends, "finalized_at")
        own = ", ".join(f"{column} TIME" for column in {added, *ends.values()})
        site.create(**{table: f"{shared}, {task} TEXT, {own}"})
        texts = ("** (First) secret", "** (Shop.Declined) secret", "context deadline exceeded")
        failures = [{"error": texts[0]}, {"error": texts[1 + (kind == "river")]}]
        stored = [*map(json.dumps, failures)] if errors == "JSONB[]" else json.dumps(failures)
        failed = {"attempt": 2, "attempted_at": moment(-9), "errors": stored}

        def add(state, due=-60, row=(table, task, added, ends), **values):
            values |= {"queue": "mail", row[1]: "Send", row[2]: moment(-600)}
            values |= {row[3][state]: moment()} if state in row[3] else {}
            site.add(row[0], state=state, scheduled_at=moment(due), **values)

        for state in ("available", "scheduled", blocked, "cancelled"):
            add(state)
        add("retryable", 600, **failed)
        add(running, attempt=1, attempted_at=moment())
        add("discarded", **failed)
        add("completed")
        watch = site.watch(kind)
        mail = watch()
        assert (counts(mail), mail.overdue.count, watch.reading.notes) == ([2, 1, 1, 1, 1], 1, ())
        error = "Shop.Declined" if kind == "oban" else texts[2]
        assert (jobs(mail)["dead"], mail.dead.oldest_s) == (("Send", 2, error), approx(0, abs=50))
        add("cancelled")
        add("completed", attempted_at=moment(-1))
        database.run(f"DELETE FROM {table} WHERE state = 'available'")
        mail = watch()
        assert ([drop.reason for drop in mail.drops], mail.completions) == (
            ["revoked", "deleted"],
            1,
        )
        site.check()
        database.run(f"DROP TABLE {table}")


@ON_POSTGRES
def test_a_table_of_the_library_that_cannot_be_read_is_named(site, database):
    site.create(
        jobs="id KEY, queue TEXT, payload TEXT, attempts INTEGER, reserved_at INTEGER, "
        "available_at INTEGER, created_at INTEGER",
        failed_jobs="id KEY, queue TEXT, failed_at TIME",
        solid_queue_jobs="id KEY, queue_name TEXT, class_name TEXT, finished_at TIME, "
        "created_at TIME",
    )
    found = discover(database.reader("jobs", "solid_queue_jobs"), 20)
    laravel = Watch(found["laravel"])
    assert laravel.all(named=["mail"])["mail"].dead.count is None
    assert "failed_jobs" in laravel.reading.notes[0]
    laravel.source.close()
    with pytest.raises(Unreadable, match='no table "solid_queue_ready_executions"'):
        Watch(found["solid-queue"]).all()
