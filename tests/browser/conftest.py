import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program
from tests.web.conftest import new_stage  # noqa: F401  (a fixture)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Chromium would load two pages of its own address bar for each context, at half a test's cost.
# This list replaces Playwright's, so the last four repeat what we need of that.
UNUSED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,"
    "InitialWebUI,WebUIReloadButton,OptimizationHints,NetworkTimeServiceQuerying,MediaRouter,"
    "PaintHolding"
)

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running in this thread, so it must not outlive these tests.
    chromium = program("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *QUIET]
        flags.append(f"--disable-features={UNUSED}")
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def complaints():
    """What the browser's console and dialogs have said. A test clears what it expects."""
    said = []
    yield said
    assert said == []


@pytest.fixture
def new_page(browser, complaints):
    contexts = []

    def open_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: complaints.append(f"a dialog: {dialog.message}"))
        return page

    yield open_page
    for context in contexts:
        context.close()
