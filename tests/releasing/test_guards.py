"""What keeps the command and the page from releasing more than was meant."""

import json
import time

import pytest

from headway.releasing.bulk import BulkRelease
from tests.releasing.kept import keep
from tests.releasing.shops import CeleryShop
from tests.support.waiting import until
from tests.web.conftest import new_stage  # noqa: F401  (a fixture)
from tests.web.stage import MARKUP, healthy

ON = '[queues."shop/mail"]\nkeep_failed = true\nexpected_errors = ["Card*"]\n'


@pytest.fixture
def shop(new_shop):
    shop = new_shop(CeleryShop, "celery", "redis")
    shop.path.write_text(shop.toml + ON)
    keep(shop.broker, ["old"], at=time.time() - 7200)
    keep(shop.broker, ["new", MARKUP])
    keep(shop.broker, ["card"], error="CardDeclined", task=MARKUP)
    return shop


@pytest.fixture
def page_for(shop, new_stage):  # noqa: F811
    def start(more=""):
        shop.path.write_text(shop.toml + ON + more)
        stage = new_stage(config=shop.config)
        stage.show(healthy("mail"))
        return stage

    return start


def form_of(reply):
    inputs = (attrs for tag, attrs in reply.tags if attrs.get("type") == "hidden")
    return {attrs["name"]: attrs["value"] for attrs in inputs}


def test_the_expected_errors_of_a_task_add_to_those_of_its_queue(shop):
    shop.path.write_text(shop.toml + ON + '[tasks."*"]\nexpected_errors = ["KeyError"]')
    assert "4 jobs failed with an error" in shop.cli("release", "--all", "--dry-run").output


def test_the_command_releases_only_what_fits(shop):
    for args in ([], ["new", "--all"], ["--all", "--task", ""], ["new", "--error", "KeyError"]):
        assert shop.cli("release", *args).exit_code == 2, args
    assert "neither a duration" in str(shop.cli("release", "--all", "--since", "x").exception)
    assert "there is no queue" in str(shop.cli("release", "--all", "--queue", "nail").exception)
    assert "No dead jobs fit" in shop.cli("release", "--all", "--task", "nothing").output
    assert "would go back" in shop.cli("release", "new", "--dry-run").output
    preview = shop.cli("release", "--all", "--dry-run").output
    assert "Would release 4 jobs" in preview
    assert "1 job failed with an error that is listed in expected_errors" in preview
    assert shop.dead().count == 4

    filters = ["--queue", "mail", "--task", "inv*", "--error", "KeyError", "--since", "1h"]
    assert len(json.loads(shop.cli("list", *filters, "--json").stdout)["jobs"]) == 2
    assert json.loads(shop.cli("release", "--all", *filters, "--json").stdout)["released"] == 2
    assert {job.id for job in shop.dead().jobs["shop/mail"]} == {"old", "card"}


def test_the_rate_is_bounded_and_the_oldest_go_first(shop, redis_server):
    bulk, began = BulkRelease(shop.config, shop.dead().jobs, rate=20), time.monotonic()
    bulk.run()
    assert time.monotonic() - began >= 3 / 20
    waiting = reversed(redis_server.connect().lrange("mail", 0, -1))
    assert [json.loads(raw)["headers"]["id"] for raw in waiting] == ["old", "new", MARKUP, "card"]


def test_a_full_redis_refuses_a_release_and_loses_nothing(shop, redis_server):
    redis_server.connect().config_set("maxmemory", 1)
    bulk = BulkRelease(shop.config, shop.dead().jobs)
    bulk.run()
    assert (bulk.released, bulk.left, len(bulk.faults), shop.dead().count) == (0, 4, 1, 4)


def test_the_page_only_shows_until_it_is_allowed_to_release(shop, page_for):
    stage = page_for()
    reply = stage.get("/dead?queue=shop/mail")
    assert "release_from_page = true" in reply.text
    assert (MARKUP in reply.text, MARKUP in reply.body, form_of(reply)) == (True, False, {})
    form = {"key": "0" * 16, "count": 4, "until": time.time()}
    assert stage.submit("/dead/releases", form).status == 403
    assert shop.dead().count == 4
    assert "neither a duration" in stage.get("/dead?since=soon").text
    assert "There is no queue" in stage.get("/dead?queue=shop/nail").text
    assert stage.get("/dead?task=%00").status == 400
    assert "not known here" in stage.get(f"/dead/releases/{'1' * 16}").text


def test_the_page_releases_no_more_than_its_preview(shop, page_for, caplog):
    stage = page_for("release_from_page = true")
    form = form_of(stage.get("/dead?queue=shop/mail&task=invoice&error=KeyError&since=1h"))
    assert form["count"] == "2"
    assert stage.submit("/dead/releases", form, Origin="http://elsewhere.test").status == 403
    assert stage.submit("/dead/releases", {}).status == 400
    assert stage.submit("/dead/releases", {**form, "count": 1}).status == 409
    assert shop.dead().count == 4

    assert stage.submit("/dead/releases", form).status == 303
    assert "Began to release 2 dead jobs from the page." in caplog.text
    until(lambda: "has ended" in stage.get(f"/dead/releases/{form['key']}").text)
    # It fails again, and the old form reaches a server that does not know it.
    keep(shop.broker, ["new"])
    assert stage.submit("/dead/releases", {**form, "key": "1" * 16}).status == 303
    until(lambda: "already been released" in stage.get(f"/dead/releases/{'1' * 16}").text)
    assert {job.id for job in shop.dead().jobs["shop/mail"]} == {"old", "card", "new"}
