"""Several servers on one PostgreSQL and one Redis."""

import signal
import threading
from contextlib import closing

import pytest

from headway.store import lease
from headway.store.database import Store, StoreError
from tests.outages.site import health, post, states
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow


def leaders(monitors):
    return [monitor for monitor in monitors if health(monitor)[1]["leader"]]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_another_takes_over_and_nothing_happens_twice(site, serve, postgres, redis_server, number):
    options = {
        "store": postgres.new_database(),
        "server": f'poll = "500ms"\nredis = "{redis_server.url}"',
    }
    first, *others = everyone = [serve(site.config, **options) for _ in range(3)]
    assert leaders(everyone) == [first]
    assert post(others, "crons/live/runs", {"id": "1"})
    site.keep_calling(lambda n: post(others[n % 2 :], "crons/live/runs/1/beat", {}), 0.3)
    site.hang_a_job()
    until(lambda: site.times_run("restarts") and len(site.told("shop/mail")) == 2, 30)
    assert {monitor.queue("shop/mail")["cause"] for monitor in everyone} == {"hung"}
    assert post(others, "crons/dead/runs", {"id": "1"})

    first.process.popen.send_signal(number)
    [leader] = until(lambda: leaders(others), 15)
    until(lambda: states(leader, "dead") == ["killed"] and site.times_run("hooks"))
    if number == signal.SIGSTOP:
        first.process.popen.send_signal(signal.SIGCONT)
        until(lambda: health(first) == (200, {"status": "ok", "problems": [], "leader": False}))

    def unchanged():
        assert leaders(others) == [leader]
        assert states(leader, "live") == ["running"]
        assert (site.times_run("restarts"), site.times_run("hooks")) == (1, 1)
        assert site.told("shop/mail") == ["opened", "changed"]

    throughout(unchanged, 3, every=0.3)
    site.sql("DELETE FROM jobs")
    until(lambda: site.told("shop/mail")[-1] == "resolved", 30)
    targets = [each["target"] for each in leader.get("/api/v1/incidents")["incidents"]]
    assert (sorted(targets), site.told("headway/self")) == (["cron/dead", "shop/mail"], [])


def test_reports_to_a_follower_reach_the_verdict(site, serve, postgres):
    options = {"store": postgres.new_database(), "server": 'poll = "200ms"'}
    leader, follower = (serve(site.config, **options) for _ in range(2))
    tally = {"failed": 1, "dead": 1, "failures": [{"id": "7", "error": "KeyError", "final": True}]}
    report = {
        "process": "p",
        "seq": 0,
        "since": 0,
        "at": 1,
        "worker": "w",
        "queues": {"sms": tally},
    }
    assert post([follower], "reports", {"sent_at": 1, "reports": [report]})
    for monitor in (leader, follower):
        until(lambda m=monitor: (m.queue("sdk/sms") or {}).get("cause") == "dead_jobs")


def test_a_deposed_leader_cannot_write_even_from_inside_a_transaction(postgres):
    with closing(Store(postgres.new_database())) as store:
        assert lease.take(store, lease.look(store), "old", 1)
        old, seen = store.fenced(1), lease.look(store)
        with pytest.raises(StoreError), old.write() as db:
            db.exec_driver_sql("INSERT INTO verdicts VALUES ('stale', '')")
            taker = threading.Thread(target=lease.take, args=(store, seen, "new", 2))
            taker.start()
            taker.join()
        with pytest.raises(StoreError, match="term as the leader is over"), old.write():
            pass
        assert not lease.take(store, seen, "third", 3)
        assert not lease.renew(store, 1, 4)
        with store.fenced(2).write() as db:
            assert db.exec_driver_sql("SELECT * FROM verdicts").all() == []
