"""From a queue's page to the release of its failed tasks, with a real Celery worker."""

import pytest
from playwright.sync_api import expect

from tests.releasing.shops import CeleryShop
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


def test_a_preview_is_released_once_however_often_it_is_sent(
    redis_server, tmp_path, spawn, serve, new_page
):
    source = f'kind = "celery"\nurl = "{redis_server.url}"'
    shop = CeleryShop(tmp_path, spawn, source, redis_server.url)
    settings = '[queues."shop/mail"]\nkeep_failed = true\nrelease_from_page = true'
    monitor = serve(shop.toml + settings, server='poll = "0.5s"')
    orders = [f"order-{number}" for number in range(30)]
    shop.send([*orders, "other-1"])
    shop.start(monitor.url)
    shop.until_dead(31)
    until(lambda: (monitor.queue("shop/mail") or {}).get("dead", {}).get("count"))

    page = new_page(viewport={"width": 360, "height": 700})
    page.goto(f"{monitor.url}/queue?id=shop/mail")
    page.get_by_role("link", name="Review and release").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("31 dead jobs")
    page.locator("#kinds").get_by_role("link", name="KeyError").click()
    button = page.get_by_role("button", name="Release 30 jobs")
    expect(button).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert "secret" not in page.content()

    shop.send(["after-the-preview"])
    shop.until_dead(32)
    shop.mend()
    # A double click, of which both requests arrive.
    sending = "{method: 'POST', body: new URLSearchParams(new FormData(form))}"
    page.locator("#release").evaluate(f"form => void fetch(form.action, {sending})")
    button.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("The release has ended")
    expect(page.locator("#progress")).to_contain_text("Released 30 jobs.")
    assert {job.id for job in shop.dead().jobs["shop/mail"]} == {"other-1", "after-the-preview"}

    page.get_by_role("link", name="dead now").click()
    page.get_by_role("link", name="other-1").click()
    page.get_by_role("button", name="Release 1 job").click()
    expect(page.locator("#progress")).to_contain_text("Released 1 job.")
    assert shop.cli("release", "after-the-preview").exit_code == 0
    shop.all_pass_once([*orders, "other-1", "after-the-preview"])
