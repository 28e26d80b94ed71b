"""`headway serve` as a whole: several sources, reports, restarts and a store that fails."""

import json
import signal
import time
from contextlib import closing

import pytest
import redis
import rq

from tests.fleets import table_worker
from tests.support import servers
from tests.support.processes import free_port, run_headway
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow
FAST = 'poll = "200ms"'
TIGHT = '[queues."*"]\nwait = { warn = "1s", critical = "2s" }\n'


def table(folder, name="app", queue="mail"):
    db = table_worker.connect(folder / f"{name}.db")
    db.executescript(table_worker.SCHEMA)
    db.execute("INSERT INTO jobs (queue, enqueued_at) VALUES (?, ?)", (queue, time.time()))
    db.close()
    return f'[sources.{name}]\nkind = "sql"\nurl = "sqlite:///{folder}/{name}.db"\n'


def report(monitor, seq, queue="mail", **fields):
    errors = {"started": 1, "dependencies": {"mail-api": [0, 1]}}
    said = {
        "process": "p",
        "seq": seq,
        "since": 0,
        "at": 1,
        "worker": "w",
        "queues": {queue: errors},
    }
    body = json.dumps({"sent_at": 1, "reports": [said | fields]}).encode()
    return monitor.request("/api/v1/reports", body, {"Content-Type": "application/json"})


def seen(monitor, queue_id, condition=lambda queue: True):
    return until(
        lambda: (queue := monitor.queue(queue_id)) and condition(queue) and queue,
        what=monitor.status,
    )


def test_a_verdict_is_served_in_every_form_and_outlives_a_restart(serve, tmp_path, store_url):
    monitor = serve(table(tmp_path, queue="a/b <i>") + TIGHT, server=FAST, store=store_url)
    seen(monitor, "app/a/b <i>", lambda queue: queue["status"] == "critical")
    assert monitor.request("/health/queues/app/a/b%20%3Ci%3E")[0] == 503
    assert monitor.request("/health/queues/app/other")[0] == 404
    assert monitor.get("/healthz") == {"status": "ok", "problems": [], "leader": True}
    asked = run_headway("check", "--server", monitor.url, "--json")
    assert (asked.returncode, json.loads(asked.stdout).keys()) == (2, monitor.status().keys())
    assert monitor.process.stop() == 0
    queue = monitor.start().queue("app/a/b <i>")
    assert (queue["status"], queue["cause"]) == ("critical", "no_consumer")


def test_an_emptied_queue_outlives_a_restart_and_a_removed_one_keeps_its_history(serve, tmp_path):
    monitor = serve(table(tmp_path), server=FAST)
    seen(monitor, "app/mail", lambda queue: queue["pending"]["count"] == 1)
    with closing(table_worker.connect(tmp_path / "app.db")) as db:
        db.execute("DELETE FROM jobs")
    seen(monitor, "app/mail", lambda queue: queue["pending"]["count"] == 0)
    assert monitor.process.stop() == 0
    assert monitor.start().queue("app/mail")["status"] == "ok"
    assert monitor.process.stop() == 0
    monitor = serve(table(tmp_path, "other"), server=FAST, store=monitor.store)
    seen(monitor, "other/mail")
    status, _, page = monitor.request("/queue?id=app/mail")
    assert (status, b"no longer has this queue" in page) == (200, True)
    assert 1 in monitor.get("/api/v1/history?queue=app/mail")["series"]["pending"]
    assert b"<b>app/mail</b>" in monitor.request("/search?q=mail")[2]
    assert monitor.request("/queue?id=app/never")[0] == 404


def test_a_hung_source_delays_no_other(serve, tmp_path, redis_server):
    redis_server.freeze()
    hung = f'[sources.shop]\nkind = "rq"\nurl = "{redis_server.url}"\n'
    monitor = serve(hung + table(tmp_path), server=FAST)
    ages = set()
    throughout(lambda: ages.add(monitor.queue("app/mail")["pending"]["oldest_s"]), 4, every=0.05)
    assert len(ages) > 4, "each read of the hung source takes two seconds"
    assert monitor.queue("shop/*")["cause"] == "unreadable"
    assert monitor.request("/health/queues/shop/anything")[0] == 503
    redis_server.thaw()
    until(lambda: monitor.status()["status"] == "ok")


def test_a_bare_url_that_is_down_and_then_empty_is_watched_once_it_has_queues(serve, redis_server):
    redis_server.kill()
    monitor = serve(server=FAST, args=[redis_server.url])
    assert (
        "refused" in seen(monitor, "redis/*", lambda q: "no answer" not in q["summary"])["summary"]
    )
    redis_server.start()
    seen(monitor, "redis/*", lambda queue: "no queues were found" in queue["summary"])
    with redis.Redis.from_url(redis_server.url) as connection:
        rq.Queue("mail", connection=connection).enqueue("time.time")
    seen(monitor, "rq/mail")
    assert [queue["id"] for queue in monitor.status()["queues"]] == ["rq/mail"]


def test_reports_find_their_queue(serve, tmp_path):
    monitor = serve(table(tmp_path, "one") + table(tmp_path, "two"), server=FAST)
    report(monitor, 0, process="unsure")
    until(lambda: "Set HEADWAY_SOURCE" in str(monitor.status()["sources"]))
    for seq in (0, 0, 1, 0, 1):
        assert report(monitor, seq, source="two", from_the_future=True)[0] == 200
    report(monitor, 0, "elsewhere", process="loop")
    alone = seen(monitor, "sdk/elsewhere", lambda queue: queue["dependency_errors"])
    assert (alone["pending"]["count"], alone["consumers"]) == (None, 1)
    assert monitor.queue("two/mail")["dependency_errors"] == {"mail-api": 2}
    assert monitor.queue("one/mail")["dependency_errors"] is None


def test_a_bad_report_is_refused_with_its_fault(serve):
    monitor = serve(server=FAST)
    for fields, words in [
        ({"seq": -1}, "seq"),
        ({"worker": "x" * 300}, "worker"),
        ({"process": "a\x00"}, "process"),
        ({"queues": {"mail": {"waits": {"9999": 1}}}}, "waits"),
    ]:
        status, _, body = report(monitor, fields.pop("seq", 0), **fields)
        assert (status, words in json.loads(body)["error"]) == (400, True)
    assert monitor.request("/api/v1/reports", b"\xff{")[0] == 400
    assert monitor.request("/api/v1/reports", b" " * 1_000_001)[0] == 413
    assert monitor.status()["queues"] == []


def test_a_store_that_goes_away_is_owned_up_to_and_comes_back(serve, tmp_path):
    with servers.Postgres() as postgres:
        monitor = serve(table(tmp_path), server=FAST, store=postgres.new_database())
        seen(monitor, "app/mail")
        postgres.kill()
        until(lambda: monitor.request("/healthz")[0] == 503)
        assert monitor.request("/api/v1/status")[0] == report(monitor, 0)[0] == 503
        postgres.start()
        until(
            lambda: monitor.request("/healthz")[0] == monitor.request("/api/v1/status")[0] == 200,
            60,
        )
        seen(monitor, "app/mail", lambda queue: queue["pending"]["count"] == 1)
        assert monitor.process.stop(signal.SIGINT) == 0


def test_another_address_needs_a_token_and_a_taken_one_is_named(serve, tmp_path):
    url = f"sqlite:///{tmp_path}/app.db"
    result = run_headway("serve", url, "--listen", f"0.0.0.0:{free_port()}", cwd=tmp_path)
    assert (result.returncode, "needs a token" in result.stderr) == (3, True)
    result = run_headway("serve", url, "--listen", f"127.0.0.1:{serve().port}", cwd=tmp_path)
    assert (result.returncode, "already in use" in result.stderr) == (3, True)
    assert not (tmp_path / "headway.db").exists()
