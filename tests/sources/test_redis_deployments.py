"""Redis with TLS, behind Sentinel and as a cluster."""

import json
from contextlib import ExitStack, closing, suppress

import pytest
import rq

from headway.sources import Unreadable, discover, url_problem
from tests.sources.drivers import Watch
from tests.support import old_versions
from tests.support.processes import run_headway
from tests.support.redis_deployments import (
    Cluster,
    Sentinel,
    TlsRedis,
    TlsSentinel,
    account,
    logged_in,
    replicated,
    sentinel_url,
)
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow

READ = ("~*", "+@read", "+select", "+info", "+pubsub|numsub")


def enqueue(server):
    with server.connect() as client:
        rq.Queue("mail", connection=client).enqueue("time.time")


def watch_at(url):
    [settings] = discover(url, 20).values()
    return Watch(settings)


def pending(watch):
    with suppress(Unreadable):
        return watch().pending.count


def test_tls_with_a_private_ca_a_client_certificate_and_an_account():
    with TlsRedis() as server:
        enqueue(server)
        account(server.connect(), *READ)
        url = logged_in(server.tls_url)
        assert pending(watch_at(f"{url}?{server.trust}&{server.identity}")) == 1
        with pytest.raises(Unreadable, match="TLS failed") as failure:
            discover(f"{url}?{server.identity}", 20)
        assert "hunter2" not in str(failure.value)
        with TlsSentinel(server) as sentinel:
            url = logged_in(f"sentinels://127.0.0.1:{sentinel.tls_port}/0")
            assert pending(watch_at(f"{url}?{server.trust}&{server.identity}")) == 1


def test_sentinel_is_followed_through_a_failover():
    with replicated() as (master, replica), ExitStack() as stack:
        sentinels = [stack.enter_context(Sentinel(master.port)) for _ in range(3)]
        for server in (master, replica):
            account(server.connect(), *READ)
        enqueue(master)
        watch = watch_at(logged_in(sentinel_url(*sentinels)))
        assert pending(watch) == 1
        until(
            lambda: all(
                s.sees_replica() and s.master()["num-other-sentinels"] == 2 for s in sentinels
            ),
            60,
        )
        until(lambda: replica.connect().llen("rq:queue:mail"))
        master.kill()
        assert pending(watch) is None
        for sentinel in sentinels:
            sentinel.ask("SET", "shop", "down-after-milliseconds", 1000)
        # The replica is not asked, since its promotion cuts its clients off.
        until(lambda: any(each.master()["port"] == replica.port for each in sentinels), 90)
        enqueue(replica)
        until(lambda: pending(watch) == 2, 30)
        until(lambda: all(each.master()["port"] == replica.port for each in sentinels), 30)
        sentinels[0].freeze()
        throughout(lambda: until(lambda: pending(watch) == 2), 2)


def test_a_sentinel_at_a_plain_url_and_a_stale_replica_say_what_they_are():
    with replicated() as (master, replica), Sentinel(master.port) as sentinel:
        enqueue(master)
        with pytest.raises(Unreadable, match="start the URL with sentinel://"):
            discover(sentinel.url, 20)
        with pytest.raises(Unreadable, match="master_name= and one of: shop"):
            discover(f"{sentinel_url(sentinel)}?master_name=shoe", 20)
        until(lambda: discover(replica.url, 20))
        watch = watch_at(replica.url)
        master.kill()
        until(lambda: pending(watch) is None)
        with pytest.raises(Unreadable, match="lost its master"):
            watch()
    assert "sentinel://a:26379;" in url_problem("sentinel://a,b/0")


def test_a_cluster_is_read_whole_also_while_a_slot_moves():
    names = [f"stream{number}" for number in range(9)]
    with Cluster() as cluster, closing(cluster.connect()) as client:
        for each in cluster.clients:
            account(each, "~*", "+@read", "+info", "+cluster|slots", "+asking")
        for count, name in enumerate(names, 1):
            client.xgroup_create(name, name, "0", mkstream=True)
            for _ in range(count):
                client.xadd(name, {"to": "x"})
        assert all(each.dbsize() for each in cluster.clients)
        watch = watch_at(logged_in(cluster.url))

        def counts():
            return [queue.pending.count for queue in watch.all().values()]

        assert counts() == list(range(1, 10))
        with cluster.moving(names[0]):
            assert counts() == list(range(1, 10))
            old = old_versions.environment_with(old_versions.REDIS_5)
            checked = run_headway("check", cluster.url, "--for", "1s", "--json", env=old).stdout
            assert [q["pending"]["count"] for q in json.loads(checked)["queues"]] == counts()
        assert counts() == list(range(1, 10))
        for each in cluster.clients:
            each.config_set("maxmemory", 1)
            watch.all()
            assert [trouble.kind for trouble in watch.reading.troubles] == ["memory"]
            each.config_set("maxmemory", 0)
        cluster.nodes[1].kill()
        with pytest.raises(Unreadable):
            counts()
