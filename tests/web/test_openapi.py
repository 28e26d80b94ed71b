import json
import re
import time

import msgspec
import pytest
from starlette.routing import Route

from headway.web.api.openapi import document
from headway.web.api.operations import OPERATIONS
from headway.web.app import all_routes
from headway.web.pages.site import PageRoute
from headway.web.throttle import Throttle
from tests.support.history import add_samples
from tests.support.processes import ROOT
from tests.web.stage import ask, broken, sample


def test_every_route_that_is_not_a_page_is_described(stage):
    served = {
        (method.lower(), route.path_format)
        for route in all_routes(stage.service, Throttle())
        if isinstance(route, Route) and not isinstance(route, PageRoute)
        # A ping takes any method, and means the same by all.
        for method in (("GET", "POST") if route.path.startswith("/ping/") else route.methods)
        if method != "HEAD"
    }
    paths = stage.get("/api/v1/openapi.json").json()["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == served


def test_the_manual_lists_every_route():
    manual = (ROOT / "docs/api.md").read_text()
    assert [each.route for each in OPERATIONS if f"`{each.route}`" not in manual] == []


def test_the_document_is_whole():
    text, schemas = json.dumps(document()), document()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(\w+)"', text)) == set(schemas)
    assert schemas["Start"]["properties"]["id"]["pattern"] == "^[A-Za-z0-9-]{1,64}$"
    assert len({each.name for each in OPERATIONS}) == len(OPERATIONS)


BODIES = {
    "report": {"sent_at": 1, "reports": []},
    "markDeploy": {"label": "v2"},
    "renewDrill": {"queue": "shop/mail"},
    "reportScheduler": {"name": "nightly", "kind": "", "process": "", "sent_at": 1, "going_at": 1},
    "startRun": {"id": "1"},
    "finishRun": {"state": "succeeded"},
    "silenceOne": {"for": "1h"},
    "silence": {"for": "1h", "target": "shop/*"},
}


@pytest.mark.slow
def test_real_replies_have_the_described_types(stage):
    stage.show(queue := broken("mail"))
    stage.open_incident(queue)
    add_samples(stage.service.history, {queue.id: sample(time.time() - 1)})
    stage.post("/api/v1/crons/nightly/runs/0/finish", {"state": "failed"})
    stage.post("/api/v1/crons/retired/runs/0/finish", {"state": "failed"})
    stage.post("/api/v1/schedulers", BODIES["reportScheduler"] | {"name": "retired"})
    for each in (each for each in OPERATIONS if each.reply is not str):
        name = "retired" if each.name in ("forgetCron", "forgetScheduler") else "nightly"
        method, path = each.route.format(name=name, id=1, source="shop", queue="mail").split()
        query = "?queue=shop/mail" * (each.name in ("getHistory", "getBaseline", "getTaskHistory"))
        body = json.dumps(BODIES.get(each.name, {})) if each.body else None
        reply = ask(stage.port, path + query, method, body)
        assert reply.status == 200 or (each.is_check and reply.status == 503), reply.body
        # Decoding drops a field that the type lacks, and adds one that the reply lacks.
        decoded = msgspec.json.decode(reply.body, type=each.reply)
        assert json.loads(msgspec.json.encode(decoded)) == reply.json(), each.route
