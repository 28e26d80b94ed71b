"""Workers on a table of their own, on Django's tasks and on Procrastinate: KIND [ORDER...]

With no orders it works. With some, it makes its tables if need be and adds those jobs.
"""

import os
import sqlite3
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

from tests.releasing.orders import perform

URL = os.environ["SHOP_BROKER"]
CLAIM = """
UPDATE jobs SET status = 'running', attempts = attempts + 1 WHERE id = (
    SELECT min(id) FROM jobs WHERE status = 'pending' AND attempts = 0
    AND run_at <= datetime('now', 'localtime')
) RETURNING id, payload
"""


def own_table(orders):
    """It keeps local time, and has a column of its own for the time of a failure."""
    db = sqlite3.connect(URL.removeprefix("sqlite:///"), timeout=30, isolation_level=None)
    now = "DEFAULT (datetime('now', 'localtime'))"
    db.execute(
        "CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, queue DEFAULT 'mail', payload, "
        f"status DEFAULT 'pending', attempts DEFAULT 0, error, died_at, enqueued_at {now}, "
        f"run_at {now})"
    )
    db.executemany("INSERT INTO jobs (payload) VALUES (?)", [(order,) for order in orders])
    while not orders:
        for id, order in db.execute(CLAIM).fetchall() or time.sleep(0.1) or ():
            try:
                perform(order)
            except Exception as error:
                dead = "status = 'dead', error = ?, died_at = datetime('now', 'localtime')"
                db.execute(f"UPDATE jobs SET {dead} WHERE id = ?", (type(error).__name__, id))
            else:
                db.execute("UPDATE jobs SET status = 'done' WHERE id = ?", (id,))


def invoice(order):
    perform(order)


def django_tasks(orders):
    import django
    from django.conf import settings

    url = urlsplit(URL)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.path[1:]}
    if url.scheme == "sqlite":
        database["OPTIONS"] = {"transaction_mode": "EXCLUSIVE", "timeout": 30}
    else:
        database |= {"ENGINE": "django.db.backends.postgresql", "USER": "postgres"}
        database |= {"HOST": url.hostname, "PORT": url.port}
    settings.configure(
        USE_TZ=True,
        INSTALLED_APPS=["django_tasks_db"],
        DATABASES={"default": database},
        TASKS={"default": {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": []}},
    )
    django.setup()
    from django.core.management import call_command
    from django_tasks import task

    global invoice
    invoice = task(queue_name="mail")(invoice)
    if not orders:
        call_command("db_worker", "--queue-name=mail", "--interval=0.1", "--no-startup-delay")
    call_command("migrate", verbosity=0)
    for order in orders:
        invoice.enqueue(order)


def procrastinate(orders):
    import procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=URL))
    task = app.task(name="invoice", queue="mail")(invoice)
    if not orders:
        app.run_worker(queues=["mail"], fetch_job_polling_interval=0.1)
    with app.open():
        with suppress(procrastinate.exceptions.ConnectorException):
            app.schema_manager.apply_schema()
        for order in orders:
            task.configure(queueing_lock=order).defer(order=order)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:])
