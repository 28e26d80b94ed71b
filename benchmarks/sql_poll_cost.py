"""What a poll of PostgreSQL costs as the backlog grows, with the indexes that Headway suggests."""

import re
import statistics
import time
from contextlib import closing
from types import SimpleNamespace

from tests.sources.drivers import SqlDriver
from tests.sources.systems.postgres import DRIVERS
from tests.support import servers

SIZES, POLLS = (1000, 100_000, 1_000_000), 15
_ROWS = "FROM generate_series(1, :count)"
FILL = {
    "sql": f"INSERT INTO jobs (queue, status, enqueued_at) SELECT 'mail', 'pending', now() {_ROWS}",
    "procrastinate": "INSERT INTO procrastinate_jobs (queue_name, task_name) "
    f"SELECT 'mail', 't' {_ROWS}",
    "pg-boss": f"INSERT INTO pgboss.job (name) SELECT 'mail' {_ROWS}",
    "django-tasks": "INSERT INTO django_tasks_database_dbtaskresult "
    "SELECT (jsonb_populate_record(t, jsonb_build_object('id', gen_random_uuid()))).* "
    "FROM (SELECT * FROM django_tasks_database_dbtaskresult WHERE status = 'READY' LIMIT 1) one, "
    "LATERAL (SELECT ROW(one.*)::django_tasks_database_dbtaskresult t) typed, "
    "generate_series(1, :count)",
}


def measure(name, app, sql):
    app.enqueue("mail")
    app.complete("mail")
    app.enqueue("mail")
    watch = app.watch(timeout=120)
    watch()
    with sql.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        for statement in re.findall(r"CREATE .*?;", watch.source.cost_advice):
            db.exec_driver_sql(statement)
        have = 1
        for size in SIZES:
            sql.run(FILL[name], {"count": size - have})
            have = size
            db.exec_driver_sql("VACUUM ANALYZE")
            times = []
            for _ in range(POLLS):
                began = time.perf_counter()
                pending = watch().pending
                times.append(time.perf_counter() - began)
            assert 0.9 < pending.count / size < 1.1, pending
            yield f"{statistics.median(times) * 1000:.0f} ms at {size:,}"


def main():
    with servers.Postgres() as server:
        with closing(SqlDriver(server.new_database(), server).create()) as app:
            print("sql:", ", ".join(measure("sql", app, app)))
        for name, driver_type in DRIVERS.items():
            with closing(driver_type(SimpleNamespace(getfixturevalue=lambda _: server))) as app:
                print(f"{name}:", ", ".join(measure(name, app, app.sql)))


if __name__ == "__main__":
    main()
