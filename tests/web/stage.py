"""The real HTTP server on a real store, with no polling, so that a test sets every verdict."""

import json
import socket
import threading
import time
from contextlib import closing
from html.parser import HTMLParser
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec.structs import replace

from headway.config.load import Config
from headway.config.server import ServerSettings
from headway.crons.sweep import Sweeper
from headway.model.figures import EMPTY, figure
from headway.model.incidents import Problem
from headway.model.limits import DEFAULT_RUN, DEFAULT_WAIT
from headway.model.samples import Flow, Sample
from headway.model.status import Finding, QueueStatus, SourceStatus, Verdicts
from headway.monitor.service import Service
from headway.store.incidents import records as incident_records
from headway.store.queues.verdicts import publish
from headway.web.app import create_app
from headway.web.server import HttpServer
from tests.support.processes import free_port

MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAMES = [MARKUP, "a/b//../c", "50%2F", "why?x=1&y#z", "\"'</title>{{ 7 }}", "žluť 郵便 +", ".."]
SHOP = SourceStatus("shop", "celery", "ok")


def healthy(name, **fields):
    empty = dict.fromkeys(("pending", "running", "retrying", "scheduled", "dead"), EMPTY)
    queue = QueueStatus(
        id=f"shop/{name}",
        status="ok",
        cause="idle",
        summary="Nothing waits.",
        limits={"wait": DEFAULT_WAIT, "run": DEFAULT_RUN},
        **empty,
    )
    return replace(queue, **fields)


def broken(name, status="critical", cause="stalled", subject=None, **fields):
    finding = Finding(cause, status, f"Nothing starts on {name}.", "Restart the workers.", subject)
    summary = f"{finding.summary} {finding.advice}"
    verdict = {"status": status, "cause": cause, "summary": summary, "findings": (finding,)}
    return healthy(name, **{**verdict, "pending": figure(120, 2400), **fields})


def sample(at, span=5.0, wait=1.0, arrivals=10, completions=5):
    flow = Flow(arrivals, completions, completions)
    return Sample(at, span, pending=figure(3, wait), running=figure(1, 0.5), flow=flow)


class _Text(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.parts, self.tags = [], []
        self.feed(page)

    def handle_data(self, data):
        self.parts.append(data)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


class Reply(NamedTuple):
    status: int
    headers: object
    body: str

    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        """What a reader sees."""
        return " ".join(" ".join(_Text(self.body).parts).split())

    @property
    def tags(self):
        return _Text(self.body).tags


def ask(port, path, method="GET", body=None, **headers):
    """Follows no redirect. An underscore in a header's name stands for a hyphen."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read().decode())


class Stage:
    def __init__(self, store, crons=None, config=None, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        config = config or Config(crons=crons or {})
        self.service = Service(replace(config, server=ServerSettings(store=store, **settings)))
        self._sweeper = Sweeper(self.service.crons, self.service.store, 40)
        self._sweeper.start()
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = HttpServer(create_app(self.service))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()

    def stop(self):
        self._server.stop()
        self._thread.join()

    def close(self):
        self.stop()
        self._sweeper.stop()
        self.service.crons.stop()
        self.service.store.close()

    def show(self, *queues, source=SHOP):
        publish(self.service.store, [Verdicts(source, queues, time.time() + 3600)], [source.name])

    def open_incident(self, queue, ago=600):
        lead, at = queue.findings[0], time.time() - ago
        problem = Problem(
            status=lead.status,
            level=lead.status,
            cause=lead.cause,
            summary=lead.summary,
            advice=lead.advice,
        )
        with self.service.store.write() as db:
            incident = incident_records.add(db, queue.id, problem, at)
            incident_records.add_entry(db, incident.id, "opened", lead.summary, at, problem)
        return incident.id

    def get(self, path, **headers):
        return ask(self.port, path, **headers)

    def post(self, path, body, **headers):
        return ask(self.port, path, "POST", json.dumps(body), **headers)

    def submit(self, path, form, **headers):
        return ask(self.port, path, "POST", urlencode(form), **{"Origin": self.url, **headers})
