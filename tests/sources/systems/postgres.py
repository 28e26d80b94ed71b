"""Procrastinate, django-tasks-db and pg-boss. Their sources log in with the least privilege."""

import asyncio
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import MappingProxyType

import procrastinate
from procrastinate.jobs import Status

from tests.sources.drivers import Driver, SqlDriver
from tests.sources.systems.foreign import call
from tests.support import node
from tests.support.servers import program

NO_BAD_ROWS = "the schema allows no row that cannot be understood"


class LibraryDriver(Driver):
    def __init__(self, request):
        self.server = request.getfixturevalue("postgres")
        super().__init__(self.server.new_database())
        self.sql = SqlDriver(self.url, self.server)
        self.create()
        self.reader_url = self.sql.reader(*self.tables)

    def contents(self):
        return [self.sql.run(f"SELECT * FROM {table} ORDER BY 1") for table in self.tables]

    def close(self):
        super().close()
        self.sql.close()


class ProcrastinateDriver(LibraryDriver):
    kind = "procrastinate"
    task = "send"
    tables = ("procrastinate_jobs", "procrastinate_events", "procrastinate_workers")
    postdating = (
        "UPDATE procrastinate_events SET at = at + :by WHERE at > :before "
        "AND job_id = (SELECT max(id) FROM procrastinate_jobs WHERE status = 'succeeded')"
    )
    cannot = MappingProxyType(
        {
            "test_malformed_entries_and_fast_clocks_are_reported": NO_BAD_ROWS,
            "test_the_latest_dead_jobs_are_listed_with_their_errors": "it keeps no errors",
        }
    )

    def create(self):
        self.app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=self.url))
        self.jobs, self._loop = self.app.job_manager, asyncio.Runner()
        self._loop.run(self.app.connector.open_async())
        self._loop.run(self.app.schema_manager.apply_schema_async())
        self.worker = self._loop.run(self.jobs.register_worker())

    def enqueue(self, queue, delay=None, **options):
        options |= {"schedule_in": {"seconds": delay}} if delay else {}
        job = self.app.configure_task("send", queue=queue, **options)
        return str(self._loop.run(job.defer_async(to=self.argument)))

    def hold(self, queue):
        return self._loop.run(self.jobs.fetch_job([queue], self.worker))

    def complete(self, queue, status=Status.SUCCEEDED):
        self._loop.run(self.jobs.finish_job(self.hold(queue), status, delete_job=False))

    def cancel(self, queue, job_id):
        self._loop.run(self.jobs.cancel_job_by_id_async(int(job_id)))

    def back_off(self, queue):
        job_id = self.enqueue(queue, priority=9)
        due = datetime.now(UTC) + timedelta(hours=1)
        self._loop.run(self.jobs.retry_job(self.hold(queue), due))
        return job_id

    def bury(self, queue):
        job_id = self.enqueue(queue, priority=9)
        self.complete(queue, Status.FAILED)
        return job_id

    def close(self):
        super().close()
        self._loop.run(self.app.connector.close_async())
        self._loop.close()


NO_RETRIES = "it has no retries"


class DjangoTasksDriver(LibraryDriver):
    kind = "django-tasks"
    task = "tests.sources.django_app.send"
    tables = ("django_tasks_database_dbtaskresult",)
    postdating = (
        f"UPDATE {tables[0]} SET started_at = started_at + :by, finished_at = finished_at + :by "
        "WHERE started_at BETWEEN :before AND now()"
    )
    cannot = MappingProxyType(
        {
            "test_malformed_entries_and_fast_clocks_are_reported": NO_BAD_ROWS,
            "test_a_job_in_back_off_is_retrying_and_then_pending": NO_RETRIES,
            "test_lists_of_jobs_are_bounded_and_hold_no_arguments": NO_RETRIES,
        }
    )

    def call(self, name, **given):
        command = (sys.executable, "-c", "from tests.sources.django_app import main; main()")
        return call(command, {}, self.url, name, given)

    def create(self):
        self.call("create")

    def enqueue(self, queue, delay=None):
        return self.call("enqueue", queue=queue, delay=delay)

    def back_off(self, queue):
        return self.enqueue(queue, 3600)

    def hold(self, queue):
        self.call("take", queue=queue)

    def complete(self, queue):
        self.call("take", queue=queue, then="complete")

    def bury(self, queue):
        job_id = self.enqueue(queue)
        self.call("take", queue=queue, then="fail")
        return job_id


class PgBossDriver(LibraryDriver):
    kind = "pg-boss"
    task = "mail"
    tables = ("pgboss.job", "pgboss.queue")
    postdating = (
        "UPDATE pgboss.job SET started_on = started_on + :by, completed_on = completed_on + :by "
        "WHERE started_on BETWEEN :before AND now()"
    )
    odd_name = "sms-1.a/b"
    pins = ("pg-boss@12.40.0",)
    cannot = MappingProxyType({"test_malformed_entries_and_fast_clocks_are_reported": NO_BAD_ROWS})

    def call(self, name, **given):
        command = (program("node"), Path(__file__).with_name("pg_boss_app.js"))
        return call(command, node.environment_with(self.pins), self.url, name, given)

    def create(self):
        self.call("open")

    def enqueue(self, queue, delay=None, queue_options=None, **options):
        options |= {"startAfter": delay} if delay else {}
        return self.call(
            "enqueue", queue=queue, options=options, queueOptions=queue_options, to=self.argument
        )

    def hold(self, queue):
        self.call("hold", queue=queue)

    def complete(self, queue):
        self.call("complete", queue=queue)

    def cancel(self, queue, job_id):
        self.call("cancel", queue=queue, id=job_id)

    def back_off(self, queue):
        job_id = self.enqueue(queue, priority=9, retryLimit=3, retryDelay=3600)
        self.call("fail", queue=queue)
        return job_id

    def bury(self, queue, **options):
        job_id = self.enqueue(queue, priority=9, retryLimit=0, **options)
        self.call("fail", queue=queue)
        return job_id

    def close(self):
        self.call("close")
        super().close()


class PgBoss10Driver(PgBossDriver):
    pins = ("pg-boss@10.4.2",)


DRIVERS = {
    "procrastinate": ProcrastinateDriver,
    "django-tasks": DjangoTasksDriver,
    "pg-boss": PgBossDriver,
}
