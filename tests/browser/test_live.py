import time

import pytest
from playwright.sync_api import expect

from headway.model.figures import figure
from headway.model.readings import Job
from tests.support.history import add_samples
from tests.web.stage import ODD_NAMES, broken, healthy, sample

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


@pytest.fixture
def stage(new_stage):
    return new_stage(poll=1)


def test_an_update_leaves_the_reader_alone(stage, new_page):
    rows = [healthy(f"q{n:02}") for n in range(60)]
    stage.show(broken("q-a", "warning"), broken("q-b", "warning"), *rows, healthy("other"))
    page = new_page()
    page.goto(stage.url)
    page.keyboard.press("/")
    page.keyboard.type("shop/q")
    expect(page.get_by_role("link", name="shop/other")).to_be_hidden()
    expect(page.get_by_role("searchbox", name="Filter")).to_be_focused()

    # The card with the focus and the selection changes places with the other.
    link = page.get_by_role("link", name="shop/q-b")
    link.focus()
    page.evaluate("getSelection().selectAllChildren(document.querySelectorAll('.summary')[1])")
    stage.show(broken("q-a", "warning"), broken("q-b"), *rows)
    expect(page.locator("article").first).to_contain_text("shop/q-b")
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "Nothing starts on q-b."
    expect(page.get_by_role("searchbox", name="Filter")).to_have_value("shop/q")

    # A new card above must not push away the row that is being read.
    row = page.get_by_role("link", name="shop/q40")
    row.click(trial=True)
    link.blur()
    y = row.bounding_box()["y"]
    stage.show(broken("q-a", "warning"), broken("q-b"), broken("q-c"), *rows)
    expect(page.locator("article")).to_have_count(3)
    assert row.bounding_box()["y"] == pytest.approx(y, abs=1)


def test_an_update_of_many_rows_does_not_lay_the_page_out_for_each(stage, new_page):
    stage.show(*map(healthy, range(300)))
    page = new_page()
    page.goto(f"{stage.url}/?all=1")
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    stage.show(*(healthy(n, pending=figure(777, 9)) for n in range(300)))
    expect(page.locator("tbody tr").last).to_contain_text("777")
    metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
    assert metrics["LayoutCount"] < 100


def test_an_open_stack_and_a_half_filled_form_survive(stage, new_page):
    def suspects(*ids):
        return tuple(Job(id, "running", stack=("outer", f"inner {id}")) for id in ids)

    stage.show(queue := broken("mail", suspects=suspects("j2")))
    incident = stage.open_incident(queue)
    page = new_page()
    page.goto(f"{stage.url}/queue?id=shop/mail")
    page.get_by_text("Stack, ending at").click()
    stage.show(broken("mail", suspects=suspects("j1", "j2")))
    expect(page.locator("#suspects details")).to_have_count(2)
    expect(page.locator("#suspects details[open]")).to_contain_text("inner j2")

    page.goto(f"{stage.url}/incidents/{incident}")
    form = page.locator("#acknowledge")
    form.get_by_label("For").select_option("4h")
    form.get_by_label("Your name").fill("Ad")
    stage.service.incidents.note(queue.id, "note", "Something new.", time.time())
    expect(page.locator("#timeline")).to_contain_text("Something new.")
    page.keyboard.type("a\n")
    expect(page.locator("#timeline")).to_contain_text("Acknowledged for 4 h by Ada")


def test_a_chart_shows_a_gap_and_reads_out_values(stage, new_page):
    stage.show(healthy("mail"))
    for ago in (*range(890, 600, -10), *range(300, 0, -10)):
        add_samples(stage.service.history, {"shop/mail": sample(time.time() - ago, 10.5, wait=42)})
    page = new_page(color_scheme="dark")
    page.goto(f"{stage.url}/queue?id=shop/mail&range=15m")
    chart = page.locator("#chart-wait")
    width = chart.locator(".u-over").bounding_box()["width"]
    for share, reading in ((0.15, "42 s"), (0.5, "unknown"), (0.85, "42 s")):
        chart.locator(".u-over").hover(position={"x": share * width, "y": 50})
        expect(chart.locator(".u-value").last).to_have_text(reading)


def test_pages_fit_a_phone_and_work_without_scripts(stage, new_page):
    long_name = "customer_notifications_" * 6
    stage.show(queue := broken(long_name), *map(healthy, [*ODD_NAMES, f"{long_name}2"]))
    incident = stage.open_incident(queue)
    stage.post("/api/v1/crons/nightly/runs/1/finish", {"state": "succeeded", "output": long_name})
    phone = new_page(viewport={"width": 360, "height": 700})
    for path in (
        "",
        f"queue?id={queue.id}",
        "cron?name=nightly",
        "incidents",
        f"incidents/{incident}",
    ):
        phone.goto(f"{stage.url}/{path}")
        assert phone.evaluate("document.documentElement.scrollWidth") == 360, path

    page = new_page(java_script_enabled=False)
    page.goto(stage.url)
    page.get_by_role("searchbox", name="Filter").fill("critical")
    page.keyboard.press("Enter")
    expect(page.locator("#queues")).to_have_count(0)
    page.get_by_role("link", name="acknowledge or silence").click()
    page.locator("#silence").get_by_role("button").click()
    expect(page.locator("#verdict")).to_contain_text("Silenced until")
