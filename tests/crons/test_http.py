"""The ping protocol with its real clients, and bad input to the routes of runs."""

import subprocess
import uuid

import healthchecks_io
import pytest
from healthchecks_decorator import healthcheck

from tests.support.servers import program

pytestmark = pytest.mark.slow

ID = "3f2b8c1e-0000-4000-8000-00000000000a"
CONFIG = f'[crons.job]\nping_id = "{ID.upper()}"\n'


def test_real_clients_move_by_changing_one_url(site, store_url):
    site = site(CONFIG, store=store_url, server='ping_key = "key"')
    base = f"{site.monitor.url}/ping/"
    with healthchecks_io.Client(ping_url=base, api_url=base, ping_key="key") as client:
        with healthchecks_io.CheckTrap(client, uuid=ID):
            assert site.cron()["running"]
        assert client.exit_code_ping(3, slug="job", data="disk full")[0]
        with pytest.raises(healthchecks_io.CheckNotFoundError):
            client.success_ping(uuid=str(uuid.uuid4()))
    assert (site.runs()[1]["exit_code"], site.runs()[1]["output"]) == (3, "disk full")

    @healthcheck(url=base + ID, send_start=True, send_diagnostics=True)
    def divide(a, b):
        return a / b

    divide(1, 1)
    with pytest.raises(ZeroDivisionError):
        divide(1, 0)

    def curl(*args, **options):
        command = [program("curl"), "-fsS", *args]
        return subprocess.run(command, capture_output=True, check=True, **options).stdout

    assert curl(base + ID) == b"OK"
    chunked = ["-H", "Transfer-Encoding: chunked", "--data-binary", "@-"]
    assert curl(*chunked, f"{base}{ID}/fail", input=b"\0\xff" + b"x" * 3_000_000) == b"OK"
    assert site.states() == ["succeeded", "failed"] * 3
    assert site.runs()[-1]["output"] == "\ufffd\ufffd" + "x" * 9998


def test_the_protocols_replies(site):
    site = site(CONFIG, server='ping_key = "key"')
    rid = str(uuid.uuid4())
    for path, expected in [
        (f"{ID}/start?rid={rid.upper()}", (200, b"OK")),
        (f"{ID}/007?rid={rid}&other=1", (200, b"OK")),
        (f"{ID}/", (200, b"OK")),
        (f"{ID}/256", (400, b"invalid url format")),
        (f"{ID}?rid=", (400, b"invalid uuid format")),
        (f"{ID}?rid={rid.replace('-', '')}", (400, b"invalid uuid format")),
        (f"{ID}/success", (404, b"not found")),
        (f"{ID}/start/", (404, b"not found")),
        ("key/Job", (400, b"invalid url format")),
        ("wr%C3%B6ng/job", (404, b"not found")),
        ("key/fresh", (404, b"not found")),
        ("key/fresh/start?create=1", (201, b"Created")),
        ("key/fresh?create=1", (200, b"OK")),
    ]:
        status, _, body = site.monitor.request(f"/ping/{path}")
        assert (status, body) == expected, path
    _, headers, _ = site.monitor.request(f"/ping/{ID}/log", b"half way")
    assert (headers["Ping-Body-Limit"], headers["Access-Control-Allow-Origin"]) == ("10000", "*")
    assert site.monitor.request(f"/ping/{ID}", method="HEAD")[0] == 200
    assert [(run["state"], run["exit_code"]) for run in site.runs()] == [
        ("failed", 7),
        ("succeeded", None),
    ]
    assert site.states("fresh") == ["succeeded"]
    assert site.monitor.get("/api/v1/crons/job/runs")["log"]["text"] == "half way"


def test_bad_requests_are_refused_and_odd_text_is_kept_as_text(site, postgres):
    site = site(store=postgres.new_database())
    for path, body, expected in [
        ("a%20b/runs", {"id": "a"}, 400),
        ("job/runs", {"id": "a/b"}, 400),
        ("job/runs", {"id": "a\n"}, 400),
        ("job/runs", {"id": "a", "started_ago_s": 1e300}, 400),
        ("job/runs/a/beat", {}, 404),
        ("job/runs/a%00/beat", {}, 400),
        ("job/runs/a/finish", {"state": "running"}, 400),
        ("job/runs/a/finish", {"state": "failed", "exit_code": 2**40}, 400),
        ("job/runs/a/finish", {"state": "failed", "output": "x" * 300_000}, 413),
    ]:
        status, reply = site.post(path, body)
        assert (status, list(reply)) == (expected, ["error"]), path
    for path in ("/api/v1/crons/job/runs", "/health/crons/job", f"/ping/{ID}", "/ping/key/job"):
        assert site.monitor.request(path)[0] == 404
    assert "No crons yet" in site.headway("cron", "list").stdout
    assert 'no cron "job"' in site.headway("cron", "history", "job").stderr

    odd = "\0\x1b[2J'; --"
    site.post("job/runs", {"id": "a", "host": odd})
    site.post("job/runs/a/beat", {"progress": odd})
    site.post("job/runs/a/finish", {"state": "failed", "reason": odd, "output": odd})
    for words in (["list"], ["history", "job", "--output"]):
        shown = site.headway("cron", *words).stdout
        assert "failed" in shown and "\\x1b[2J'; --" in shown and "\x1b" not in shown
