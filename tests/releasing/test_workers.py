"""Failed jobs are released on real brokers, and each then succeeds once on a real worker."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from headway.releasing.bulk import BulkRelease
from tests.releasing.shops import CeleryShop, DramatiqShop, RqShop
from tests.support.processes import HEADWAY, free_port
from tests.support.rabbitmq import ON_RABBITMQ
from tests.support.waiting import until

pytestmark = pytest.mark.slow

BROKERS = ["redis", pytest.param("rabbitmq", marks=ON_RABBITMQ)]
ORDERS = [f"order-{number}" for number in range(20)]
KEEP = '[queues."shop/mail"]\nkeep_failed = true\n'


def survives_a_crash_and_a_second_click(shop, orders):
    """All of `orders` are dead: those of ORDERS with KeyError, and "other-1" with ValueError."""
    preview = json.loads(shop.cli("release", "--all", "--dry-run", "--json").stdout)
    assert (preview["matched"], preview["released"]) == (len(orders), 0)
    assert "secret" not in json.dumps(preview) + shop.cli("list").output
    stale, before = shop.dead(), shop.passed()
    assert stale.count == len(orders)
    shop.mend()

    assert "Released 1 job." in shop.cli("release", "--all", "--error", "ValueError").output
    until(lambda: shop.passed() - before == {"other-1": 1}, 60, shop.worker.output)

    release = shop.spawn(*HEADWAY, "dead", "release", "--all", "--rate", 1, "-c", shop.path)
    until(lambda: len(shop.passed() - before) > 1, 60, release.output)
    assert release.stop(signal.SIGKILL) == -signal.SIGKILL
    assert 0 < shop.dead().count < len(orders) - 1

    clicks = [BulkRelease(shop.config, stale.jobs) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(BulkRelease.run, clicks))
    assert [(click.faults, click.left) for click in clicks] == [([], 0)] * 2
    assert sum(click.released for click in clicks) < len(orders) - 1
    shop.all_pass_once([*orders, *before])


@pytest.mark.parametrize("broker", BROKERS)
def test_celery_keeps_what_fails_for_good(new_shop, serve, broker):
    shop = new_shop(CeleryShop, "celery", broker, 'prefix = "app:"')
    shop.env["SHOP_PREFIX"] = "app:" * (broker == "redis")
    shop.path.write_text(shop.toml + KEEP)
    # The first fail before the worker has ever heard from the server.
    port = free_port()
    shop.send(ORDERS[:10])
    shop.start(f"http://127.0.0.1:{port}")
    until(lambda: "raised unexpected" in shop.worker.output(), 60, shop.worker.output)
    monitor = serve(shop.toml + KEEP, server='poll = "0.5s"', port=port)
    shop.send(["not-wanted"], queue="other")
    shop.send(ORDERS[10:15], "receipt")
    shop.send([ORDERS[15]], "receipt", serializer="pickle", compression="zlib")
    shop.send([ORDERS[16]], "receipt", shadow="another name", priority=6, expires=3600)
    shop.send([ORDERS[17]], "receipt", protocol=1)
    shop.send([ORDERS[18]] * 2, "receipt")
    shop.send([ORDERS[19], "other-1"])
    shop.send(["ignored", "retried", "rejected", "killed"], "odd")
    shop.send(["surely-requeued", "surely-killed"], "odd_surely")
    shop.send(["slow"], "odd", time_limit=0.5)
    odd = {"rejected": "Reject", "killed": "WorkerLostError", "slow": "TimeLimitExceeded"}
    orders = [*ORDERS, "other-1", *odd]
    until(lambda: len(shop.passed()) == 3, 90, shop.worker.output)
    shop.until_dead(len(orders))

    jobs = {job.id: job for job in shop.dead().jobs["shop/mail"]}
    errors = {**dict.fromkeys(ORDERS, "KeyError"), "other-1": "ValueError", **odd}
    assert {id: job.error for id, job in jobs.items()} == errors
    assert (jobs[ORDERS[0]].task, jobs[ORDERS[0]].attempts) == ("invoice", 2)
    assert (jobs[ORDERS[16]].task, jobs[ORDERS[16]].attempts) == ("receipt", 1)
    assert "'order-0'" in shop.cli("show", ORDERS[0], "--arguments").output
    listed = shop.cli("list", "other").output
    assert "No dead jobs are kept" in listed
    assert '[queues."shop/other"]\n    keep_failed = true' in listed
    if broker == "redis":
        until(lambda: monitor.queue("shop/mail")["dead"]["count"] == len(orders))
    assert {queue["id"] for queue in monitor.status()["queues"]} == {"shop/mail", "shop/other"}
    monitor.kill()

    survives_a_crash_and_a_second_click(shop, orders)
    assert "Headway missed an event" not in shop.worker.output()


@pytest.mark.parametrize(
    ("shop_type", "kind", "broker"),
    [
        (RqShop, "rq", "redis"),
        (DramatiqShop, "dramatiq", "redis"),
        pytest.param(DramatiqShop, "dramatiq", "rabbitmq", marks=ON_RABBITMQ),
    ],
)
def test_a_system_that_keeps_its_own_dead(new_shop, shop_type, kind, broker):
    shop, orders = new_shop(shop_type, kind, broker), [*ORDERS, "other-1"]
    shop.send(orders)
    shop.start()
    shop.until_dead(len(orders))
    survives_a_crash_and_a_second_click(shop, orders)
