"""examples/node reports to a real monitor, from a real BullMQ worker."""

import json
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from headway.model import reports
from tests.sources.systems.bull import PINS, BullMqDriver
from tests.support import node
from tests.support.processes import ROOT, free_port
from tests.support.servers import program
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/node"
PAGE = (ROOT / "docs/protocol.md").read_text()
CONFIG = """
[sources.shop]
kind = "bullmq"
url = "{url}"

[queues."shop/mail"]
wait = {{ warn = "2s", critical = "60s" }}
"""


class MailApi(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def mail_api():
    with ThreadingHTTPServer(("127.0.0.1", free_port()), MailApi) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_example_names_a_failing_dependency_and_sees_it_recover(
    request, serve, spawn, mail_api
):
    mail_api.status = 503
    with closing(BullMqDriver(request)) as bull:
        tokens = 'token = "admin"\nreport_token = "worker"'
        monitor = serve(CONFIG.format(url=bull.reader_url), server=f'poll = "500ms"\n{tokens}')
        env = {"REDIS_URL": bull.url, "MAIL_API": f"http://127.0.0.1:{mail_api.server_port}/"}
        env |= {"HEADWAY_URL": monitor.url, "HEADWAY_TOKEN": "worker"}
        worker = spawn(
            program("node"), EXAMPLE / "worker.js", env=env | node.environment_with(PINS)
        )

        def mail_when(**wanted):
            def probe():
                reply = monitor.request("/api/v1/status", headers={"Authorization": "Bearer admin"})
                seen[:] = json.loads(reply[2])["queues"]
                return next((q for q in seen if wanted.items() <= q.items()), None)

            seen = []
            return until(probe, 60, lambda: f"{seen} {worker.output()}", every=0.2)

        mail_when(consumers=1, dependency_errors={})
        bull.call("fill", count=6, options={"attempts": 1000, "backoff": 700})
        mail = mail_when(cause="dependency")
        assert mail["findings"][0]["subject"] == "mail-api"
        assert "HTTP 503" in mail["summary"]
        assert mail["dependency_errors"]["mail-api"] >= 6
        assert "secret" not in json.dumps(mail)
        mail_api.status = 200
        until(lambda: bull.redis.zcard("bull:mail:completed") == 6)
        assert worker.stop() == 0
        mail_when(status="ok", consumers=0)
        assert "refused" not in worker.output()


def test_the_example_pins_the_packages_that_it_is_tested_with():
    wanted = json.loads((EXAMPLE / "package.json").read_text())["dependencies"]
    assert {f"{name}@{version}" for name, version in wanted.items()} <= set(PINS)


def test_the_protocol_page_has_every_field_and_a_valid_report():
    parts = (reports.Envelope, reports.Report, reports.Tally, reports.Failure, reports.RunningJob)
    fields = {field for part in parts for field in part.__struct_fields__}
    assert {field for field in fields if f"`{field}`" not in PAGE} == set()
    envelope = msgspec.json.decode(
        re.search(r"```json(.*?)```", PAGE, re.S)[1], type=reports.Envelope
    )
    assert envelope.reports[0].queues["mail"].failures[0].dependency == "mail-api"
