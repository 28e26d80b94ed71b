"""Redis's own condition, which every source on it reports."""

import shutil
from contextlib import suppress

import pytest
import redis

from headway.sources.redis.condition import LATELY_S, Condition
from tests.support.processes import free_port
from tests.support.waiting import until

ON_REDIS = ["celery", "rq", "dramatiq", "bull", "bullmq", "sidekiq", "streams"]
MB = 2**20


def troubles(watch):
    watch.all()
    return [(each.kind, each.is_acute) for each in watch.reading.troubles]


def limit(client, policy, room=MB):
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", client.info("memory")["used_memory"] + room)


def fill(client, **options):
    for number in range(300):
        client.set(f"cache:{number}", "x" * 10_000, **options)


@pytest.mark.parametrize("app", ON_REDIS, indirect=True)
def test_a_redis_that_refuses_writes_is_trouble_until_it_has_room(app):
    watch = app.watch()
    assert troubles(watch) == []
    limit(app.redis, "noeviction", room=-100_000)
    with pytest.raises(redis.OutOfMemoryError):
        app.redis.set("job", 1)
    assert troubles(watch) == troubles(app.watch()) == [("memory", True)]
    assert "MB of " in watch.reading.troubles[0].detail
    app.redis.config_set("maxmemory", 100 * MB)
    assert troubles(watch) == []


def test_a_full_cache_is_an_ordinary_day_unless_jobs_can_be_evicted(rq):
    rq.enqueue("mail")
    watch = rq.watch()
    limit(rq.redis, "volatile-lru", room=2 * MB)
    assert troubles(watch) == []
    fill(rq.redis, ex=600)
    assert (rq.redis.info()["evicted_keys"] > 0, troubles(watch)) == (True, [])
    rq.enqueue("mail", ttl=6000)
    assert troubles(watch) == [("eviction", True)]


def test_eviction_of_any_key_is_trouble(celery):
    watch = celery.watch()
    limit(celery.redis, "allkeys-lru")
    assert troubles(watch) == []
    fill(celery.redis)
    assert troubles(watch) == [("eviction", True)]


def test_a_failed_snapshot_is_acute_once_it_stops_writes(celery):
    client, watch = celery.redis, celery.watch()
    shutil.rmtree(celery.server.folder)
    client.bgsave()
    until(lambda: client.info()["rdb_last_bgsave_status"] == "err")
    assert troubles(watch) == [("saves", False)]
    client.config_set("save", "3600 1")
    with pytest.raises(redis.ResponseError, match="MISCONF"):
        client.set("job", 1)
    assert troubles(watch) == [("saves", True)]


def test_a_master_that_has_been_demoted_or_lacks_replicas_is_read_only(celery):
    client, watch = celery.redis, celery.watch()
    client.config_set("min-replicas-to-write", 1)
    assert troubles(watch) == [("read_only", True)]
    client.config_set("min-replicas-to-write", 0)
    assert troubles(watch) == []
    client.replicaof("127.0.0.1", free_port())
    with suppress(redis.ReadOnlyError):
        client.set("job", 1)
    assert troubles(watch) == [("read_only", True)]


def test_where_info_is_forbidden_it_is_not_asked_for_again_at_once(celery):
    celery.redis.execute_command("ACL", "SETUSER", "headway", "-info")
    watch = celery.watch()
    assert [troubles(watch) for _ in range(3)] == [[]] * 3
    assert "may not run INFO" in watch.reading.notes[0]
    assert [each["count"] for each in celery.redis.acl_log() if each["object"] == "info"] == [1]


def info(used, policy="noeviction", **fields):
    fields = {"run_id": "a", "maxmemory": 100, "maxmemory_policy": policy, **fields}
    return "\r\n".join(f"{k}:{v}" for k, v in {"used_memory": used, **fields}.items()).encode()


CACHE = {"policy": "volatile-lru", "db0": "keys=9,expires=5,avg_ttl=1"}


@pytest.mark.parametrize(
    ("infos", "expected"),
    [
        ([info(89)], []),
        ([info(90)], [("memory", False)]),
        ([info(90), info(86)], [("memory", False)]),
        ([info(90), info(84)], []),
        ([info(120, mem_not_counted_for_evict=40)], []),
        ([info(500, maxmemory=0)], []),
        ([info(120, role="slave")], []),
        ([info(99, errorstat_OOM="count=7")], [("memory", False)]),
        ([info(99), *[info(99, errorstat_OOM="count=7")] * 2], [("memory", True)]),
        ([info(99), *[info(99, errorstat_OOM="count=7")] * 3], [("memory", False)]),
        ([info(100, **CACHE), info(101, **CACHE, evicted_keys=9)], []),
        ([info(100, **CACHE), info(100, **CACHE, errorstat_OOM="count=1")], [("memory", True)]),
        ([info(95, "volatile-lru", db0="keys=9,expires=0")], [("memory", False)]),
        ([info(95, "allkeys-lfu", evicted_keys=9)], [("eviction", False)]),
        ([info(20, aof_last_write_status="err")], [("saves", True)]),
        ([b"redis_version:7.0\r\nused_memory:unknown\r\n\xff"], []),
    ],
)
def test_what_info_means(infos, expected):
    condition = Condition()
    for number, each in enumerate(infos):
        condition.take([each], number * 0.6 * LATELY_S)
    assert [(each.kind, each.is_acute) for each in condition.troubles()] == expected
