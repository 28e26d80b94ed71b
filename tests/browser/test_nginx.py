"""The example in deploy/nginx, on a real nginx."""

import pytest
from playwright.sync_api import expect

from tests.support.processes import ROOT, free_port, listening, run_headway
from tests.support.servers import program
from tests.support.waiting import until
from tests.web.stage import ODD_NAMES, ask, broken, healthy

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

TOKEN = "admin-Zq81x"


def start_nginx(spawn, folder, port, upstream):
    example = (ROOT / "deploy/nginx/headway.conf").read_text()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {' '.join(f'{kind}_temp_path {kind};' for kind in kinds)}\n"
        f"server {{ listen 127.0.0.1:{port};\n{example.replace(':8460', f':{upstream}')} }} }}"
    )
    nginx = spawn(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr")
    until(lambda: listening(port), 30, nginx.output)


def test_under_a_path_prefix(new_stage, new_page, complaints, spawn, tmp_path):
    port = free_port()
    # Chromium takes any name under .localhost for the loopback address.
    site = f"http://ops.localhost:{port}/headway"
    stage = new_stage(token=TOKEN, public_url=site, poll=1)
    stage.show(queue := broken("mail"), *map(healthy, ODD_NAMES))
    incident = f"{site}/incidents/{stage.open_incident(queue)}"
    start_nginx(spawn, tmp_path, port, stage.port)

    page = new_page()
    page.goto(incident)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page).to_have_url(incident)
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["httpOnly"]) == ("/headway", True)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#timeline")).to_contain_text("Acknowledged")
    assert page.url == incident

    for name in ODD_NAMES:
        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name=f"shop/{name}", exact=True).click()
        expect(page.locator("h1")).to_have_text(f"shop/{name}")
        expect(page.locator("canvas")).to_have_count(4)
    page.goto(site)
    expect(page.locator("h1")).to_have_text("1 critical")
    assert complaints == []

    through = f"http://127.0.0.1:{port}/headway"
    assert run_headway("check", "--server", through, env={"HEADWAY_TOKEN": TOKEN}).returncode == 2
    assert ask(port, "/headway/api/v1/status").status == 401
    assert ask(port, "/headway/healthz", Host="b.example").status == 403
    assert ask(port, "/headway/login", "POST", Origin="http://b.example").status == 403
    # A redirect to the address with no final slash would lose the prefix.
    assert ask(port, "/headway/incidents/", Authorization=f"Bearer {TOKEN}").status == 404

    # nginx now answers in Headway's place.
    stage.stop()
    expect(page.get_by_role("alert")).to_contain_text("Headway does not answer")
    stage.start()
    page.get_by_role("button", name="Log out").click()
    expect(page).to_have_url(f"{site}/login")
    assert page.context.cookies() == []
    complaints[:] = [text for text in complaints if "502" not in text]
