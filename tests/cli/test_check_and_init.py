import json
import sqlite3
import time
import tomllib

import pytest
import redis
import rq

from tests.support.processes import free_port, run_headway

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound]


@pytest.fixture
def table(tmp_path):
    def create(*rows):
        db = sqlite3.connect(tmp_path / "app.db")
        db.execute("CREATE TABLE jobs (queue, status, enqueued_at)")
        db.executemany("INSERT INTO jobs VALUES (?, ?, ?)", rows)
        db.commit()
        db.close()
        return f"sqlite:///{tmp_path}/app.db"

    return create


@pytest.mark.parametrize(("age", "status"), [(1, 0), (100, 1), (2400, 2)])
def test_the_exit_status_follows_the_verdict(table, tmp_path, age, status):
    url = table(("mail", "pending", time.time() - age))
    result = run_headway("check", url, "--for", "500ms", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (status, "")
    assert "sql/mail" in result.stdout
    assert ("Start a worker" in result.stdout) == bool(status)
    assert [path.name for path in tmp_path.iterdir()] == ["app.db"]


def test_a_name_cannot_steer_the_terminal(table):
    result = run_headway("check", table(("\x1b[2Jmail\n", "pending", 1)), "--for", "500ms")
    assert "\x1b" not in result.stdout
    assert r"\x1b[2Jmail\n" in result.stdout


def test_a_broker_that_is_down_is_unknown_and_its_password_is_not_shown():
    url = f"redis://user:hunter2@127.0.0.1:{free_port()}/0"
    result = run_headway("check", url, "--json")
    (queue,) = json.loads(result.stdout)["queues"]
    assert (result.returncode, queue["cause"], queue["pending"]["count"]) == (3, "unreadable", None)
    assert "refused" in queue["summary"]
    failed = run_headway("init", url)
    assert (failed.returncode, failed.stdout) == (3, "")
    assert "hunter2" not in result.stdout + result.stderr + failed.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["check"], "there is no headway.toml here"),
        (["check", "-c", "nope.toml"], "nope.toml: cannot be read"),
        (["check", "sqs://u:hunter2@x"], "must start with one of"),
        (["check", "redis://x", "--for", "5"], "is not a duration"),
        (["check", "--server", "http://127.0.0.1:{port}"], "cannot ask the server"),
        (["chek"], "No such command"),
        (["init"], "Missing argument"),
    ],
)
def test_unusable_input_exits_with_3(tmp_path, args, words):
    result = run_headway(*(arg.format(port=free_port()) for arg in args), cwd=tmp_path)
    assert (result.returncode, words in result.stderr) == (3, True), result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr


def test_every_command_has_help():
    listing = run_headway("--help")
    assert (listing.returncode, "Watch briefly" in listing.stdout) == (0, True)


def test_init_prints_a_config_that_check_accepts(redis_server, table, tmp_path):
    with redis.Redis.from_url(redis_server.url) as connection:
        rq.Queue('odd "name" é[1]', connection=connection).enqueue("time.time")
        connection.config_set("requirepass", "hunter2")
    url = redis_server.url.replace("//", "//:hunter2@")
    result = run_headway("init", url, table(("mail", "pending", time.time())))
    config = tomllib.loads(result.stdout)
    assert (result.returncode, config["queues"]["*"]) == (0, {"mode": "observe"})
    assert "hunter2" not in result.stdout + result.stderr
    assert "HEADWAY_PASSWORD" in result.stderr
    (tmp_path / "headway.toml").write_text(result.stdout.replace("# wait", "wait"))
    env = {"HEADWAY_PASSWORD": "hunter2"}
    checked = run_headway("check", "--for", "500ms", "--json", cwd=tmp_path, env=env)
    queues = {queue["id"]: queue for queue in json.loads(checked.stdout)["queues"]}
    assert queues.keys() == {'rq/odd "name" é[1]', "sql/mail"}
    assert [queue["limits"]["wait"]["default"] for queue in queues.values()] == [False, False]
