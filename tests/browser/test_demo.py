"""One visit to the running demo, as its story takes half a minute to reach a fault."""

import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from headway.demo.table import JobsTable
from tests.support.processes import HEADWAY, free_port, listening
from tests.support.waiting import until
from tests.web.stage import MARKUP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

# In how many columns of a chart's canvas there is a pixel of that CSS colour.
COLUMNS_DRAWN = """(canvas, name) => {
  const colour = getComputedStyle(document.body).getPropertyValue(name).trim();
  const wanted = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const columns = new Set();
  for (let at = 0; at < data.length; at += 4) {
    const near = wanted.every((value, i) => Math.abs(data[at + i] - value) < 25);
    if (near && data[at + 3] > 100) columns.add((at / 4) % canvas.width);
  }
  return columns.size;
}"""


def test_the_demo_in_a_browser(spawn, new_page, complaints, tmp_path):
    port = free_port()
    demo = spawn(*HEADWAY, "demo", "--listen", f"127.0.0.1:{port}", env={"TMPDIR": tmp_path})
    until(lambda: listening(port), 60, demo.output)
    page = new_page()
    page.goto(f"http://127.0.0.1:{port}/")
    page.evaluate("window.neverReloaded = true")
    mail = page.locator('article[data-key="shop/mail"]').filter(has_text="stalled")
    assert mail.count() == 0

    with closing(JobsTable(next(tmp_path.glob("headway-demo-*/shop.db")))) as table:
        table.enqueue(MARKUP)
    expect(page.get_by_role("link", name=f"shop/{MARKUP}")).to_be_visible(timeout=90_000)
    expect(mail.filter(has_text="since")).to_contain_text("What to do", timeout=90_000)
    assert page.evaluate("window.neverReloaded")
    assert page.locator("main img").count() == 0

    page.get_by_role("link", name="shop/mail").click()
    for chart, colours in {
        "wait": ("--accent", "--warning"),
        "run": ("--accent", "--warning"),
        "flow": ("--accent", "--ok"),
    }.items():
        canvas = page.locator(f"#chart-{chart} canvas")
        for colour in colours:
            until(lambda c=canvas, name=colour: c.evaluate(COLUMNS_DRAWN, name) > 50, what=chart)
    expect(page.locator("#workers")).to_contain_text("mail-4")

    page.get_by_role("link", name="Incidents", exact=True).click()
    page.get_by_role("link", name="shop/mail").first.click()
    expect(page.locator("#timeline")).to_contain_text("opened")
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="send-digest").click()
    expect(page.locator("#runs")).to_contain_text("succeeded")
    page.go_back()
    page.get_by_role("link", name=f"shop/{MARKUP}").click()
    expect(page.locator("h1")).to_have_text(f"shop/{MARKUP}")
    expect(page.locator("canvas")).to_have_count(4)
    assert complaints == []

    # A frozen server takes connections and never answers, which is the harder case.
    notice = page.get_by_role("alert")
    demo.popen.send_signal(signal.SIGSTOP)
    expect(notice).to_contain_text("This page is stale")
    assert page.title().startswith("Stale")
    demo.popen.send_signal(signal.SIGCONT)
    expect(notice).to_be_hidden()
    demo.stop()
    expect(notice).to_contain_text("Headway does not answer")
    page.close()
    complaints[:] = [text for text in complaints if "net::ERR_" not in text]
