"""APScheduler, RQ, BullMQ and Procrastinate, all of them real."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.schedulers.site import FAST, PATIENT
from tests.sources.systems.bull import PINS
from tests.support import node
from tests.support.servers import Redis, program

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


def test_apscheduler(site):
    site = site(FAST + '[crons."slow*"]\ngrace = "1h"\n')
    site.python(HERE / "apscheduler_app.py")
    for name in ("work", "work-once", "paused"):
        site.has_run(name)
    assert "KeyError at " in site.says("fails", "failed")["summary"]
    assert "max_instances" in site.has_run("slow", "skipped")["reason"]
    assert site.cron("slow")["running"]
    assert site.cron("monthly")["schedule"] == "cron[day='1', hour='3'] (Asia/Tokyo)"
    assert site.scheduler()["name"] == "apscheduler_app-apscheduler"
    (site.folder / "pause").touch()
    site.until(lambda: set(site.crons()) == {"work", "work-once", "monthly", "fails"})

    (site.folder / "freeze").touch()
    assert "is frozen" in site.scheduler_is("scheduler_silent")["summary"]
    site.until(lambda: len(site.incidents()) == 2)
    (site.folder / "freeze").unlink()
    site.until(lambda: site.incidents()[-1][1:] == ("scheduler_silent", "resolved"))
    assert [cause for _, cause, _ in site.incidents()] == ["failed", "scheduler_silent"]
    with closing(sqlite3.connect(site.folder / "jobs.db")) as db:
        assert ("foreign",) in db.execute("SELECT id FROM apscheduler_jobs").fetchall()
    site.assert_unharmed()


def test_rq_cron(site):
    with Redis() as redis:
        site = site(f'[sources.shop]\nkind = "rq"\nurl = "{redis.url}"\n{PATIENT}')
        rq = ("-m", "rq.cli")
        site.python(*rq, "worker", "-u", redis.url, "-w", "headway.rq.Worker")
        cron = site.python(*rq, "cron", "-u", redis.url, HERE / "rq_cron_config.py")
        run = site.has_run("tests.schedulers.rq_jobs.work")
        assert run["due_at"] <= run["sent_at"] <= run["started_at"]
        assert "KeyError at " in site.says("fails", "failed")["summary"]
        site.says("dies", "its worker died")
        assert site.cron("tests.schedulers.rq_jobs.work-2")["schedule"].startswith("0 3 1 * *")
        assert (site.scheduler()["name"], site.scheduler()["entries"]) == ("rq-rq_cron_config", 4)
        cron.stop()
        site.until(lambda: "was stopped" in site.scheduler()["summary"])
        site.assert_unharmed()


def test_bullmq_job_schedulers_are_read_from_redis(site):
    with Redis() as redis:
        site = site(f'[sources.shop]\nkind = "bullmq"\nurl = "{redis.url}"\n{FAST}')
        variables = node.environment_with(PINS)
        app = site.spawn(program("node"), HERE / "bullmq_app.js", redis.url, env=variables)
        site.processes.append(app)
        site.until(lambda: "ready" in app.output())
        with closing(redis.connect()) as client:
            due = client.zscore("bull:idle:repeat", "deleted")
            assert client.delete(f"bull:idle:repeat:deleted:{due:.0f}")
            # As if it had gone before it was due.
            client.zadd("bull:idle:repeat", {"deleted": due + 1})
        for name in ("tick", "twice"):
            site.has_run(name)
        assert site.has_run("flaky")["attempts"] == 2
        assert site.says("fails", "failed")["queue"] == "shop/mail"
        assert site.says("waits", "but it has waited")["summary"].endswith("in shop/idle.")
        site.until(lambda: "BullMQ did not send it" in str(site.runs("deleted")))
        assert site.cron("monthly")["schedule"] == "0 3 1 * * (Asia/Tokyo)"
        assert {site.cron(name)["status"] for name in ("tick", "twice", "flaky")} == {"ok"}
        assert (site.scheduler()["name"], site.scheduler()["status"]) == ("shop", "ok")


def test_procrastinates_periodic_tasks_are_read_from_its_tables(site, postgres):
    url = postgres.new_database()
    site = site(f'[sources.app]\nkind = "procrastinate"\nurl = "{url}"\n{FAST}')
    worker = site.python(HERE / "procrastinate_app.py", url.replace("+psycopg", ""))
    site.until(lambda: [run["state"] for run in site.runs("tick")].count("succeeded") >= 2)
    assert site.has_run("fails.eu", "failed")["attempts"] == 2
    assert site.cron("tick")["status"] == "ok"
    worker.stop()
    assert "No worker of app has been alive" in site.scheduler_is("scheduler_silent")["summary"]
    assert site.cron("tick")["told_under"] == "scheduler/app"
