"""Dead rows are released, and each then succeeds once on a real worker."""

import sqlite3
import time

import psycopg
import pytest

from headway.releasing.bulk import BulkRelease
from tests.releasing.shops import Shop, TableShop
from tests.releasing.test_workers import ORDERS, survives_a_crash_and_a_second_click


@pytest.fixture
def west_of_utc(monkeypatch):
    monkeypatch.setenv("TZ", "XXX+5")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def new_table(request, tmp_path, spawn):
    def make(app, kind, database, more=""):
        url = f"sqlite:///{tmp_path}/app.db"
        if database == "postgres":
            url = request.getfixturevalue("postgres").new_database()
        shop = TableShop(tmp_path, spawn, f'kind = "{kind}"\nurl = "{url}"\n{more}', url)
        shop.app = app
        return shop

    return make


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        ("own_table", "sql", "sqlite", 'columns = { failed_at = "died_at" }'),
        ("django_tasks", "django-tasks", "postgres"),
    ],
    ids=lambda table: table[0],
)
def test_a_table_that_keeps_errors(new_table, west_of_utc, table):
    shop, orders = new_table(*table), [*ORDERS, "other-1"]
    shop.send(orders)
    shop.start()
    shop.until_dead(len(orders))
    assert shop.dead(since=time.time() - 600).count == len(orders)
    assert shop.dead(since=time.time() + 600).count == 0
    job = shop.dead(error="ValueError").jobs["shop/mail"][0]
    assert "other-1" in shop.cli("show", job.id, "--arguments").output
    assert "there is no dead job" in str(shop.cli("show", "not an id").exception)
    survives_a_crash_and_a_second_click(shop, orders)


@pytest.mark.slow
def test_procrastinate_keeps_one_waiting_job_for_each_lock(new_table):
    shop = new_table("procrastinate", "procrastinate", "postgres")
    shop.send(ORDERS)
    shop.start()
    shop.until_dead(len(ORDERS))
    assert "Left out: 20 dead jobs" in shop.cli("release", "--all", "--error", "KeyError").output
    shop.mend()
    with psycopg.connect(shop.broker, autocommit=True) as db:
        db.execute(
            "INSERT INTO procrastinate_jobs (queue_name, task_name, queueing_lock) "
            "VALUES ('unserved', 'invoice', 'order-0')"
        )
        stale = shop.dead().jobs
        (first := BulkRelease(shop.config, stale)).run()
        assert (first.released, first.left) == (len(ORDERS) - 1, 1)
        assert "has the queueing_lock" in first.faults[0]
        db.execute("DELETE FROM procrastinate_jobs WHERE queue_name = 'unserved'")
    (second := BulkRelease(shop.config, stale)).run()
    assert (second.released, second.left) == (1, 0)
    shop.all_pass_once(ORDERS)


def test_other_tables_are_refused_by_name(tmp_path, spawn):
    with sqlite3.connect(tmp_path / "app.db") as db:
        db.execute("CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue, enqueued_at, died_at)")
        db.execute("INSERT INTO jobs VALUES (1, 'mail', 1700000000, 1700000001)")
    url = f'url = "sqlite:///{tmp_path}/app.db"'
    for source, words in (
        ('kind = "laravel"', "shop (laravel). Use that system's own way: php artisan queue:retry"),
        ('kind = "sql"\nconditions = { dead = "died_at is not null" }', "in a status column"),
    ):
        shop = Shop(tmp_path, spawn, f"{url}\n{source}")
        assert words in shop.cli("release", "--all").output
        assert words in str(shop.cli("release", "--all", "--queue", "shop/mail").exception)
