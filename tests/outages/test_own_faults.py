"""A broken store is owned up to and alerted on, and a reload breaks nothing."""

import resource
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.outages.site import health, post, states
from tests.support import servers
from tests.support.waiting import until

pytestmark = pytest.mark.slow

POLL = 'poll = "300ms"'


@contextmanager
def locked(monitor):
    with closing(sqlite3.connect(monitor.store.removeprefix("sqlite:///"), 30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(monitor):
    """No file may be written past its first byte. The log goes quiet too, as on a full disk."""
    _, most = limits = resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (1, most))
    yield
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def gone(monitor):
    path = Path(monitor.store.removeprefix("sqlite:///"))
    away = path.rename(path.with_suffix(".away"))
    yield
    away.rename(path)


def survives(site, monitor, fault):
    assert post([monitor], "crons/live/runs", {"id": "1"})
    site.keep_calling(lambda _: post([monitor], "crons/live/runs/1/beat", {}), 0.3)
    with fault:
        until(lambda: site.told("headway/self") == ["opened"], 40)
        assert "the store cannot be used" in site.receiver.bodies()[0]["summary"]
        assert health(monitor)[0] == 503
        assert not post([monitor], "crons/brief/runs", {"id": "1"})
    until(lambda: site.told("headway/self") == ["opened", "resolved"], 40, lambda: health(monitor))
    assert (health(monitor)[0], states(monitor, "live")) == (200, ["running"])
    site.hang_a_job()
    until(lambda: site.told("shop/mail"))


@pytest.mark.parametrize("fault", [locked, full, gone])
def test_sqlite(site, serve, fault):
    monitor = serve(site.config, server=POLL)
    survives(site, monitor, fault(monitor))


def test_postgres_that_is_down(site, serve):
    @contextmanager
    def down():
        server.kill()
        yield
        server.start()

    with servers.Postgres() as server:
        survives(site, serve(site.config, server=POLL, store=server.new_database()), down())


def test_sighup_reloads_a_good_config_and_keeps_the_old_in_place_of_a_bad(site, serve):
    monitor = serve(site.config, server=POLL)
    assert post([monitor], "crons/live/runs", {"id": "1"})
    answers, good = [], monitor.config.read_text()
    site.keep_calling(lambda _: answers.append(post([monitor], "crons/live/runs/1/beat", {})), 0.1)
    site.hang_a_job()
    until(lambda: site.told("shop/mail"))
    for text, words, limit in (
        (good.replace("wait =", "wiat ="), 'did you mean "wait"', 4),
        (good.replace("store-", "other-"), "server.store can be changed only by a restart", 4),
        (good.replace('critical = "4s"', 'critical = "5s"'), "the config is reloaded", 5),
    ):
        monitor.config.write_text(text)
        monitor.process.popen.send_signal(signal.SIGHUP)
        until(lambda w=words: w in monitor.process.output(), 20, monitor.process.output)
        until(lambda n=limit: monitor.queue("shop/mail")["limits"]["wait"]["critical_s"] == n)
    assert health(monitor) == (200, {"status": "ok", "problems": [], "leader": True})
    assert (answers.count(False) <= 1, states(monitor, "live")) == (True, ["running"])
    assert len(monitor.get("/api/v1/incidents")["incidents"]) == 1
    assert monitor.process.stop() == 0
