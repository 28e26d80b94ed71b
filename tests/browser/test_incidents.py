from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from headway.store.incidents import records
from tests.web.stage import broken

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

TOKEN = "a-token-that-is-long-enough"


def test_days_and_silences_are_in_the_readers_zone_and_survive_a_logout(
    new_stage, new_page, complaints
):
    stage, now = new_stage(token=TOKEN, poll=60), datetime.now(UTC)
    # One day in UTC, and two in Tokyo.
    for hour in (10, 20):
        ago = now - (now - timedelta(3)).replace(hour=hour)
        made = stage.open_incident(broken(f"at-{hour}"), ago.total_seconds())
        with stage.service.store.write() as db:
            records.resolve(db, made, now.timestamp() - ago.total_seconds() + 60)
    stage.open_incident(broken("mail"))
    page = new_page(timezone_id="Asia/Tokyo")

    def log_in():
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Log in").click()

    page.goto(f"{stage.url}/incidents")
    log_in()
    expect(page.locator(".day:visible")).to_have_count(2)
    page.get_by_label("From").fill(str((now - timedelta(2)).date()))
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#resolved .incidents a")).to_have_text(["shop/at-20 · stalled"])

    page.get_by_role("link", name="shop/mail").click()
    form, day = page.locator("#silence"), (now + timedelta(2)).date()
    form.get_by_label("Start (Asia/Tokyo)").fill(f"{day}T22:00")
    form.get_by_role("button").click()
    expect(page.locator("#in-force time").first).to_have_attribute("datetime", f"{day}T13:00:00Z")

    page.context.clear_cookies()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Your form was not sent")).to_be_visible()
    log_in()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#in-force")).to_be_hidden()
    expect(page).to_have_url(f"{stage.url}/incidents/3")
    # An update of the page may have come while it was logged out.
    complaints[:] = [each for each in complaints if "401" not in each]
