"""What the sources on Redis have in common."""

import pytest
import redis

from headway.sources import Unreadable, discover
from tests.sources.drivers import Watch

pytestmark = pytest.mark.parametrize("app", ["celery", "rq"], indirect=True)


@pytest.mark.slow
@pytest.mark.cpu_bound
def test_a_poll_of_200_queues_takes_a_few_round_trips(app, monkeypatch):
    for number in range(10):
        app.back_off(f"queue{number}")
    for number in range(200):
        app.enqueue(f"queue{number}")
    watch = app.watch()
    watch.all()
    app.back_off("new")
    app.enqueue("new")
    sent, send = [], redis.Connection.send_packed_command

    def counting(connection, *arguments, **options):
        sent.append(connection)
        send(connection, *arguments, **options)

    monkeypatch.setattr(redis.Connection, "send_packed_command", counting)
    queues = watch.all()
    assert len(sent) <= 8
    assert (len(queues), sum(queue.pending.count for queue in queues.values())) == (201, 201)


def test_the_work_of_a_poll_does_not_follow_the_backlog(app):
    app.enqueue("mail")
    key = "mail" if app.kind == "celery" else "rq:queue:mail"
    entry, watch, sizes = app.redis.lindex(key, 0), app.watch(), []
    for more in (999, 49_000):
        app.redis.rpush(key, *[entry] * more)
        watch()
        before = app.redis.info("stats")["total_net_output_bytes"]
        count = watch().pending.count
        sizes.append(app.redis.info("stats")["total_net_output_bytes"] - before)
    assert count == 50_000
    assert sizes[1] <= 1.02 * sizes[0]


def account(app, *rules):
    app.redis.execute_command("ACL", "SETUSER", "watcher", "on", ">hunter2", "~*", *rules)
    return app.url.replace("//", "//watcher:hunter2@")


def test_an_account_that_can_only_read_is_enough(app):
    app.back_off("mail")
    app.enqueue("mail")
    [settings] = discover(account(app, "+@read"), 20).values()
    watch = Watch(settings)
    assert [(watch().pending.count, watch().retrying.count) for _ in range(2)] == [(1, 1)] * 2
    assert all("This account may not run" in note for note in watch.reading.notes)
    assert "INFO" in watch.reading.notes[-1]


def test_a_refused_login_or_command_is_named_without_the_password(app):
    app.reader_url = account(app, "+ping")
    with pytest.raises(Unreadable, match="permission denied") as denied:
        app.watch()()
    app.reader_url = app.reader_url.replace("hunter2", "hunter3")
    with pytest.raises(Unreadable, match="login refused") as refused:
        app.watch()()
    assert "hunter" not in f"{denied.value}{refused.value}"
