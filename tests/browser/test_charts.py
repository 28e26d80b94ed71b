import time
from datetime import UTC, datetime
from itertools import combinations

import pytest
from playwright.sync_api import expect

from headway.model.figures import figure
from tests.support.history import add_polls
from tests.support.waiting import until
from tests.web.stage import broken, healthy, sample

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

# Notes the box of each text on a canvas since it was last cleared.
SPY = """
const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...all) {
  this.canvas.texts = [];
  clearRect.apply(this, all);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const m = this.measureText(text);
  const box = [x - m.actualBoundingBoxLeft, y - m.actualBoundingBoxAscent,
               x + m.actualBoundingBoxRight, y + m.actualBoundingBoxDescent];
  this.canvas.texts.push([text, box]);
  fillText.call(this, text, x, y);
};
"""


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


@pytest.fixture
def stage(new_stage):
    """A stall of an hour, through which the limits sink to the floor, and five deploys."""
    stage, now = new_stage(poll=1), time.time()
    stage.show(queue := broken("mail"))
    stage.open_incident(queue, ago=3500)
    polls = (sample(now - ago, 20.5, wait=3 * (3600 - ago)) for ago in range(3580, 0, -20))
    add_polls(stage.service.history, [{"shop/mail": each} for each in polls])
    for label, ago in (("v1", 3450), ("v2", 1800), ("v3", 1790), ("a" * 40, 900), ("v5", 20)):
        at = datetime.fromtimestamp(now - ago, UTC).isoformat()
        assert stage.post("/api/v1/deploys", {"label": label, "at": at}).status == 200
    return stage


def test_labels_keep_apart_and_a_drag_zooms(stage, new_page):
    page = new_page(viewport={"width": 360, "height": 700}, has_touch=True)
    page.add_init_script(SPY)
    page.goto(f"{stage.url}/queue?id=shop/mail")
    canvas, area = (page.locator(f"#chart-wait {part}") for part in ("canvas", ".u-over"))

    def labels():
        texts = canvas.evaluate("canvas => canvas.texts") or []
        width = canvas.evaluate("canvas => canvas.width")
        assert not [(a, b) for a, b in combinations(texts, 2) if overlap(a[1], b[1])]
        assert not [text for text, box in texts if box[0] < 0 or box[2] > width]
        return {text for text, _ in texts}

    until(lambda: labels() >= {"critical 5 min", "warning 1 min", "stalled", "v1", "v5"})
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    area.hover(position={"x": box["width"] / 2, "y": 50})
    expect(area).to_have_attribute("data-deploys", "Deploy of v3, v2")

    devtools, y = page.context.new_cdp_session(page), box["y"] + 50
    for kind, share in (("touchStart", 0.4), ("touchMove", 0.5), ("touchMove", 0.6)):
        points = [{"x": box["x"] + share * box["width"], "y": y}]
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#chart-flow .zoomed")).to_contain_text("Zoomed to")
    since, to = map(int, page.url.partition("#zoom=")[2].split("-"))
    assert to - since == pytest.approx(720, abs=30)
    assert labels() & {"v1", "v2", "v3", "v5"} == {"v2", "v3"}

    page.set_viewport_size({"width": 1280, "height": 900})
    page.locator("#chart-wait").get_by_role("button", name="Zoom out").click()
    expect(page.locator(".zoomed")).to_have_count(0)
    until(lambda: "aaaaaaa…" in labels())
    area.drag_to(area, source_position={"x": 200, "y": 50}, target_position={"x": 20, "y": 50})
    expect(page.locator("#chart-wait .zoomed")).to_be_visible()
    page.go_back()
    expect(page.locator(".zoomed")).to_have_count(0)


def test_a_selected_summary_stays_itself_when_a_notice_appears_above_it(new_stage, new_page):
    stage = new_stage(poll=1)
    stage.show(stalled := broken("mail"))
    stage.open_incident(stalled)
    page = new_page()
    page.goto(stage.url)
    page.locator(".summary").select_text()
    stage.show(broken("mail", "unknown", "unreadable"))
    expect(page.locator(".frozen")).to_contain_text("cannot be read now")
    expect(page.locator(".frozen")).not_to_contain_text("Nothing starts")


def test_a_selected_figure_says_that_it_is_paused(new_stage, new_page):
    stage = new_stage(poll=1)
    stage.show(healthy("mail", pending=figure(111, 9)))
    page = new_page()
    page.goto(stage.url)
    cell = page.locator("tbody .number").first
    cell.select_text()
    stage.show(healthy("mail", pending=figure(222, 9)))
    expect(page.locator("#paused")).to_contain_text("The selected text is paused as of")
    expect(page.locator("[data-paused]")).to_have_text("111")
    page.evaluate("getSelection().removeAllRanges()")
    expect(cell).to_have_text("222")
    expect(page.locator("#paused")).to_be_hidden()
    expect(page.locator("[data-paused]")).to_have_count(0)
