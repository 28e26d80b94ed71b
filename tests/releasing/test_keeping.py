"""What `keep_failed` stores is bounded, and only stored where it is wanted."""

import time

import pytest

from headway.config.load import load_config
from headway.model.status import SourceStatus, Verdicts
from headway.sdk.celery import failed_stores
from headway.store.queues.verdicts import publish
from tests.releasing.kept import keep
from tests.releasing.shops import CeleryShop
from tests.support.waiting import until
from tests.web.conftest import new_stage  # noqa: F401  (a fixture)
from tests.web.stage import healthy

KEYS = ("headway.failed.mail", "headway.failed-messages.mail")


@pytest.fixture
def shop(new_shop):
    return new_shop(CeleryShop, "celery", "redis")


def ids(shop):
    return [job.id for job in shop.dead().jobs["shop/mail"]]


def test_the_oldest_give_way_to_the_caps_and_to_time(shop, redis_server, monkeypatch):
    client = redis_server.connect()
    keep(shop.broker, ["last-week"], at=time.time() - failed_stores.KEPT_S - 1)
    assert ids(shop) == []
    keep(shop.broker, "a")
    assert client.zcard(KEYS[0]) == 1
    monkeypatch.setattr(failed_stores, "MAX_JOBS", 3)
    keep(shop.broker, "bcdb")
    assert ids(shop) == ["b", "d", "c"]
    monkeypatch.setattr(failed_stores, "MAX_BYTES", 35_000)
    keep(shop.broker, "efg", size=10_000)
    assert ids(shop) == ["g", "f"]
    stored = client.hgetall(KEYS[1])
    assert int(stored[b"bytes"]) == len(stored[b"m:f"] + stored[b"m:g"])
    assert all(0 < client.ttl(key) <= failed_stores.KEPT_S for key in KEYS)

    client.delete(KEYS[0])  # As an eviction would.
    keep(shop.broker, "h", size=10_000)
    assert (ids(shop), client.hlen(KEYS[1])) == (["h"], 3)
    assert shop.cli("release", "h").exit_code == 0
    assert client.exists(*KEYS) == 0


def test_nothing_is_kept_in_the_last_of_redis_memory(shop, redis_server):
    client = redis_server.connect()
    client.set("cache", b"x" * 20_000_000)
    until(lambda: client.info("memory")["used_memory"] < 30_000_000)
    client.config_set("maxmemory", round(client.info("memory")["used_memory"] * 1.08))
    with pytest.raises(failed_stores.CannotKeep, match="nearly full"):
        keep(shop.broker, "a")
    assert client.exists(*KEYS) == 0


def test_a_worker_keeps_only_what_its_own_source_allows(shop, new_stage, tmp_path):  # noqa: F811
    sources = (f'[sources.{n}]\nkind = "celery"\nurl = "{shop.broker}"\n' for n in "ab")
    (tmp_path / "c.toml").write_text("".join(sources) + '[queues."a/*"]\nkeep_failed = true')
    stage = new_stage(config=load_config(tmp_path / "c.toml"))
    verdicts = [
        Verdicts(SourceStatus(s, "celery", "ok"), [healthy("", id=f"{s}/{q}") for q in names], 9e9)
        for s, names in (("a", ["mail", "both"]), ("b", ["blog", "both"]))
    ]
    publish(stage.service.store, verdicts, ["a", "b"])

    def told(**fields):
        report = {"process": "p", "seq": 1, "since": 0, "at": 1, "system": "celery", "worker": "w"}
        report |= {"serves": ["mail", "blog", "both", "new"], **fields}
        return stage.post("/api/v1/reports", {"sent_at": 1, "reports": [report]}).json()

    assert told()["keep_failed"] == {"mail": True, "blog": False, "both": False}
    assert set(told(source="a")["keep_failed"].values()) == {True}
    assert set(told(source="b")["keep_failed"].values()) == {False}


@pytest.mark.slow
def test_a_broker_that_refuses_the_copy_holds_up_no_task(shop, redis_server, serve):
    """In a green pool, where a time limit takes a way of its own."""
    client = redis_server.connect()
    client.set(KEYS[0], "of another type")
    monitor = serve(shop.toml + '[queues."shop/mail"]\nkeep_failed = true')
    shop.send(["order-1"], "receipt")
    shop.send(["slow"], "odd", time_limit=0.2)
    shop.send(["retried"], "odd_surely")
    shop.start(monitor.url, "-P", "gevent")
    until(lambda: "will try again" in shop.worker.output(), 60, shop.worker.output)
    until(lambda: shop.passed() == {"retried": 1} and not client.hlen("unacked"), 60)
    client.delete(KEYS[0])
    shop.until_dead(2)
    assert {(job.id, job.error) for job in shop.dead().jobs["shop/mail"]} == {
        ("order-1", "KeyError"),
        ("slow", "TimeLimitExceeded"),
    }
    assert "1 job failed with an error that is listed" in shop.dead().caution()
