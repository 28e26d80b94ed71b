"""A full Redis with an eviction policy drops a user's key to make room for ours."""

import time
from contextlib import closing

import pytest
import redis

from headway.model.drills import DrillJob
from headway.sources.celery.settings import CelerySettings
from headway.sources.dramatiq.source import DramatiqSettings
from headway.sources.rq.settings import RqSettings
from headway.writers import open_writer
from headway.writers.base import NoRoom

KINDS = {"celery": CelerySettings, "rq": RqSettings, "dramatiq": DramatiqSettings}


@pytest.fixture
def db(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        yield client


@pytest.fixture(params=KINDS)
def writer(request, redis_server):
    settings = KINDS[request.param](kind=request.param, url=redis_server.url)
    with closing(open_writer(settings, 20)) as opened:
        yield opened


def leave_free(db, free, policy):
    db.config_set("maxmemory-policy", policy)
    db.config_set("maxmemory", db.info("memory")["used_memory"] + free)


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_nothing_is_sent_until_there_is_room(db, writer, policy):
    now = time.time()
    leave_free(db, 300_000, policy)
    with pytest.raises(NoRoom, match=f"nearly full.*{policy}"):
        writer.send_canary("mail", now)
    with pytest.raises(NoRoom, match="nearly full"):
        writer.send_drill("mail", DrillJob("d", {}, 1, now + 60), now)
    assert db.keys() == []
    leave_free(db, 3_000_000, policy)
    writer.send_canary("mail", now)
    assert writer.find_canary("mail", now, 60).stage == "waiting"


def test_a_redis_that_evicts_nothing_gets_its_canary(db, writer):
    leave_free(db, 700_000, "noeviction")
    writer.send_canary("mail", time.time())
    assert writer.find_canary("mail", time.time(), 60).stage == "waiting"
