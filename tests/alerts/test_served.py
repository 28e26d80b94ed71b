"""A real `headway serve`, a real jobs table and real receivers."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.processes import run_headway
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow

FAST = 'poll = "200ms"\n'


class Jobs:
    def __init__(self, folder):
        self.path = folder / "jobs.db"
        self.run("PRAGMA journal_mode = WAL")
        self.run(
            "CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue TEXT, status TEXT, enqueued_at REAL,"
            " started_at REAL, finished_at REAL, attempts INTEGER DEFAULT 0, error TEXT)"
        )
        self.add("done", ago=60)

    def config(self, wait='warn = "1s", critical = "2s"'):
        return (
            f'[sources.app]\nkind = "sql"\nurl = "sqlite:///{self.path}"\ntable = "jobs"\n'
            f'[queues."app/mail"]\nwait = {{ {wait} }}\n'
        )

    def run(self, statement, *values):
        with closing(sqlite3.connect(self.path, timeout=20)) as db, db:
            db.execute(statement, values)

    def add(self, status="pending", ago=0):
        at = time.time() - ago
        ran = None if status == "pending" else at
        self.run(
            "INSERT INTO jobs VALUES (NULL, 'mail', ?1, ?2, ?3, ?3, ?3 NOTNULL, NULL)",
            status,
            at,
            ran,
        )
        return at

    def work(self):
        self.run("UPDATE jobs SET status = 'done', started_at = ?1, finished_at = ?1", time.time())


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


def hook(name, receiver, more=""):
    return f'[alerts.{name}]\nkind = "webhook"\nurl = "{receiver.url}/s3cret-path"\n{more}\n'


def deliveries(monitor):
    status, _, body = monitor.request("/api/v1/incidents/1")
    return json.loads(body)["deliveries"] if status == 200 else []


def test_an_alert_outlives_a_dead_receiver_and_a_killed_monitor(serve, jobs, receivers, store_url):
    receiver = receivers()
    jobs.add(ago=30)
    monitor = serve(jobs.config() + hook("ops", receiver), server=FAST, store=store_url)
    until(lambda: any(each["error"] for each in deliveries(monitor)))
    monitor.kill()
    receiver.start()
    monitor.start()
    until(lambda: receiver.taken)
    throughout(lambda: receiver.events() == [("opened", "app/mail")] or pytest.fail(), 1)
    jobs.work()
    until(lambda: len(receiver.taken) == 2)
    assert receiver.events() == [("opened", "app/mail"), ("resolved", "app/mail")]
    [incident] = monitor.get("/api/v1/incidents")["incidents"]
    assert incident["state"] == "resolved"
    assert {taken.json["incident_id"] for taken in receiver.taken} == {incident["id"]}


def test_a_channel_that_hangs_or_refuses_delays_nothing_and_leaks_nothing(serve, jobs, receivers):
    hanging, refusing, good, watcher = (receivers().start() for _ in range(4))
    hanging.replies, refusing.replies = ["hang"], [(403, {}, "/s3cret-path is closed")] * 9
    config = jobs.config() + 'restart = { command = "touch restarted", idempotent = true }\n'
    config += hook("a", hanging, 'timeout = "5m"') + hook("b", refusing)
    config += hook("c", good, 'secret = "s3cret-key"\nlevel = "critical"')
    server = f'{FAST}public_url = "https://hw.example.com/"\nheartbeat_url = "{watcher.url}/s3cret"'
    monitor = serve(config, server=f'{server}\nauth = "proxy"')
    jobs.add()
    until(lambda: good.taken and hanging.tried and watcher.taken)
    assert good.taken[0].json["link"] == "https://hw.example.com/incidents/1"
    until((monitor.folder / "restarted").exists)
    jobs.work()
    until(lambda: ("resolved", "app/mail") in good.events())
    assert monitor.request("/healthz", headers={"Host": "hw.example.com"})[0] == 200
    assert "HTTP 403 *** is closed" in [each["error"] for each in deliveries(monitor)]
    paths = ("/", "/healthz", "/api/v1/status", "/api/v1/incidents", "/incidents/1")
    shown = [monitor.request(path)[2].decode() for path in paths]
    assert monitor.process.stop() == 0
    assert "s3cret" not in "".join([*shown, monitor.process.output()])


def test_the_commands_and_routes_on_dead_jobs(serve, jobs, receiver):
    wait = 'warn = "2m", critical = "5m"'
    config = jobs.config(wait) + 'dead_jobs = "any"\n'
    monitor = serve(config + hook("ops", receiver), server=FAST)

    def headway(*args, status=0):
        done = run_headway("incidents", *args, env={"HEADWAY_URL": monitor.url, "LOGNAME": "ana"})
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    jobs.add("dead")
    until(lambda: receiver.taken)
    assert headway("list").splitlines()[1].split()[:5] == [
        "1",
        "app/mail",
        "open",
        "warning",
        "dead_jobs",
    ]
    assert headway("ack", 1) == "Acknowledged incident 1 (app/mail).\n"
    until(lambda: len(receiver.taken) == 2)
    assert monitor.queue("app/mail")["status"] == "ok"
    assert "Acknowledged by ana." in headway("show", 1)

    assert "Silenced app/* until" in headway("silence", "app/*", "--for", "2h", "--reason", "move")
    jobs.add("dead")
    until(lambda: monitor.get("/api/v1/incidents?state=open")["incidents"])
    assert monitor.queue("app/mail")["cause"] == "dead_jobs"
    assert "move" in headway("silences")
    assert len(receiver.taken) == 2
    headway("unsilence", 1)
    until(lambda: len(receiver.taken) == 3)
    assert "there is no incident 9" in headway("ack", 9, status=3)

    for path, body, status in [
        ("incidents/2/ack", b"", 200),
        ("incidents/2/silence", b'{"for": "1h"}', 200),
        ("incidents/1/ack", b"", 409),
        ("incidents/2/ack", b'{"fro": "1h"}', 400),
        ("incidents/2/silence", b'{"for": "soon"}', 400),
        ("incidents/2/silence", b"{}", 400),
        ("silences", b'{"for": "1h", "target": "mail"}', 400),
        ("silences", b'{"for": "1h", "target": "*", "starts_at": "2001-01-01T00:00:00Z"}', 400),
        ("silences", b'{"for": "1h", "target": "*", "starts_at": "9999-12-31T23:59:59Z"}', 400),
        ("silences", b" " * 20_000, 413),
        ("incidents?limit=1001", None, 400),
        ("incidents?since=yesterday", None, 400),
        ("incidents/" + "9" * 30, None, 404),
    ]:
        assert monitor.request(f"/api/v1/{path}", body)[0] == status, (path, body)


def test_alerts_test(tmp_path, receivers):
    good, dead = receivers().start(), receivers()
    (tmp_path / "headway.toml").write_text(hook("ops", good) + hook("old", dead))
    done = run_headway("alerts", "test", cwd=tmp_path)
    assert done.stdout.splitlines() == [
        "ops (webhook): delivered",
        f"old (webhook): failed: 127.0.0.1:{dead.port}: Connection refused",
    ]
    assert (done.returncode, [taken.json["event"] for taken in good.taken]) == (
        1,
        ["opened", "resolved"],
    )
    done = run_headway("alerts", "test", "opps", cwd=tmp_path)
    assert (done.returncode, 'did you mean "ops"?' in done.stderr) == (3, True)


def test_a_credential_in_a_jobs_error_reaches_no_alert_log_reply_or_file(serve, jobs, receiver):
    errors = [
        "HTTPError: 401 for https://api.example.com/send?api_key=hunter2 with Bearer hunter2",
        f"Traceback (most recent call last):\nAuthError: Bearer {'hunter2' * 80} has expired",
    ]
    monitor = serve(jobs.config() + hook("ops", receiver), server=FAST)
    until(lambda: monitor.queue("app/mail"))
    for error in errors[:1] * 6 + errors[1:]:
        jobs.run(
            "INSERT INTO jobs VALUES (NULL, 'mail', 'dead', ?1, ?1, ?1, 9, ?2)",
            time.time(),
            error,
        )
    until(lambda: b"api_key=***" in b"".join(taken.body for taken in receiver.taken))
    shown = [monitor.request(path)[2] for path in ("/api/v1/status", "/api/v1/incidents/1", "/")]
    kept = [path.read_bytes() for path in monitor.folder.glob("store-*")]
    sent = [taken.body for taken in receiver.taken]
    assert b"api_key=***" in b"".join(kept)
    assert b"hunter2" not in b"".join([*shown, *kept, *sent, monitor.process.output().encode()])
