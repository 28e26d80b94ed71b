"""From the page to the fix, with real Celery workers and no limits set."""

import sys
from collections import Counter

import pytest
from celery import Celery
from playwright.sync_api import expect

from tests.alerts.receivers import Receiver
from tests.support.waiting import until
from tests.web.test_metrics import values

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

CARD = "card-4111"
CONFIG = """
[sources.shop]
kind = "celery"
url = "{broker}"

[queues."shop/celery"]
keep_failed = true
release_from_page = true

[alerts.pager]
kind = "webhook"
url = "{pager}"
"""


class Shop:
    def __init__(self, spawn, log, broker):
        self._spawn, self._log, self._broker = spawn, log, broker
        self._app = Celery(broker=broker, set_as_current=False)
        self.worker, self.ordered = None, 0
        log.touch()

    def deploy(self, release, monitor):
        if self.worker:
            self.worker.stop()
        env = {"SHOP_BROKER": self._broker, "SHOP_LOG": self._log, "C_FORCE_ROOT": "1"}
        env |= {"HEADWAY_URL": monitor.url, "HEADWAY_RELEASE": release}
        env |= {"HEADWAY_STATE_DIR": self._log.parent}
        celery = [sys.executable, "-m", "celery", "-A", "tests.work.celery_app", "worker"]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        self.worker = self._spawn(*celery, "-c", 2, *quiet, env=env)

    def take_orders(self, number):
        """Returns once the workers have tried them all."""
        for _ in range(number):
            self.ordered += 1
            self._app.send_task("shop.charge", [self.ordered, CARD])
            self._app.send_task("shop.receipt", [self.ordered])
        until(lambda: len(self.attempts()) >= 2 * self.ordered, 90, self.worker.output)

    def attempts(self):
        return [tuple(line.split()) for line in self._log.read_text().splitlines()]

    def orders(self, outcome):
        return Counter(int(n) for *said, n in self.attempts() if said == ["shop.charge", outcome])

    def close(self):
        self._app.close()


@pytest.fixture
def shop(spawn, tmp_path, redis_server):
    yield (shop := Shop(spawn, tmp_path / "attempts", redis_server.url))
    shop.close()


@pytest.fixture
def pager():
    with Receiver() as receiver:
        yield receiver


def counted_by(monitor):
    tasks = monitor.get("/api/v1/tasks?queue=shop/celery")["tasks"]
    return +Counter(
        {(t["name"], key): t[key] or 0 for t in tasks for key in ("succeeded", "failed")}
    )


def test_a_bad_deploy_from_the_page_to_the_fix(shop, pager, redis_server, serve, new_page):
    config = CONFIG.format(broker=redis_server.url, pager=pager.url)
    monitor = serve(config, server='poll = "0.5s"\nlogs_url = "https://logs.example/?q={job_id}"')
    shop.deploy("v1", monitor)
    shop.take_orders(100)
    # Some of these reports are with the server that dies, and some with the workers.
    monitor.kill()
    shop.take_orders(50)
    monitor.start()
    until(lambda: counted_by(monitor)["shop.charge", "succeeded"] == 150, 60)

    shop.deploy("v2", monitor)
    until(lambda: shop.take_orders(3) or pager.taken, 120, monitor.status, every=1)
    alert = pager.bodies()[0]
    assert all(word in alert["summary"] for word in ("shop.charge", "KeyError", "v2")), alert
    failed = shop.orders("failed")

    page = new_page(viewport={"width": 360, "height": 700})
    page.goto(alert["link"])
    again = page.get_by_role("link", name="Run dead jobs again")
    assert again.get_attribute("href").endswith("&error=KeyError")
    page.get_by_role("searchbox").fill(f"order-{min(failed)}")
    page.keyboard.press("Enter")
    job = page.locator("#failures li")
    expect(job).to_have_count(1)
    for fact in ("failed for good", "shop.charge", "KeyError", "celery_app.py", "release v2"):
        expect(job).to_contain_text(fact)
    expect(job.get_by_role("link", name="Open in the logs")).to_be_visible()
    job.get_by_role("link", name="shop.charge").click()
    expect(page.locator("#task-charts")).to_contain_text(f"{len(failed)} · ")
    expect(page.locator("#task-charts canvas")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert CARD not in page.content()

    shop.deploy("v3", monitor)
    shop.take_orders(1)
    page.get_by_role("link", name="Run them again").click()
    page.get_by_role("button", name=f"Release {len(failed)} jobs").click()
    expect(page.locator("#progress")).to_contain_text(f"Released {len(failed)} jobs.")
    until(lambda: len(shop.orders("succeeded")) == shop.ordered, 60, shop.worker.output)
    until(lambda: not redis_server.connect().llen("celery"))
    shop.worker.stop()
    assert set(shop.orders("succeeded").values()) == {1}

    own_count = Counter((task, outcome) for task, outcome, _ in shop.attempts())
    until(lambda: counted_by(monitor) == own_count, 30, lambda: (counted_by(monitor), own_count))
    scrape = monitor.request("/metrics")[2].decode()
    for (task, outcome), jobs in own_count.items():
        assert values(scrape, "jobs_total", task=task, outcome=outcome) == [jobs]
    assert values(scrape, "job_run_seconds_count", task="shop.charge") == [shop.ordered]
    marks = monitor.get("/api/v1/deploys")["deploys"]
    assert [mark["label"] for mark in marks] == ["v3", "v2", "v1"]
    assert [each["summary"] for each in pager.bodies() if each["event"] != "resolved"] == [
        alert["summary"]
    ]
