"""GET and POST /api/v1/deploys"""

import time
from typing import Annotated

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.deploys import DeployList, DeployRequest
from headway.model.durations import LONGEST, MINUTE_S, parse_duration
from headway.model.work import Deploy
from headway.monitor.service import Service
from headway.store.work import deploys
from headway.web.replies import Refusal, json_reply, read_json, read_query

MAX_BODY = 10_000


class DeployQuery(Struct, frozen=True, forbid_unknown_fields=True):
    range: Annotated[str, Meta(description="How far back to look, such as 6h.")] = "31d"


def routes(service: Service) -> list[Route]:
    def listing(request: Request) -> Response:
        try:
            span = parse_duration(read_query(request, DeployQuery).range)
        except ValueError as error:
            raise Refusal(400, f"range: {error}") from None
        now = time.time()
        with service.store.read() as db:
            return json_reply(DeployList(deploys.marks(db, now - span, now + MINUTE_S)))

    async def mark(request: Request) -> Response:
        deploy = _deploy(await read_json(request, DeployRequest, MAX_BODY), time.time())
        return json_reply(await run_in_threadpool(deploys.request, service.store, deploy))

    path = "/api/v1/deploys"
    return [Route(path, listing), Route(path, mark, methods=["POST"])]


def _deploy(wanted: DeployRequest, now: float) -> Deploy:
    label, at = wanted.label.strip(), wanted.at.timestamp() if wanted.at else now
    if not label or not label.isprintable():
        raise Refusal(400, "label: give one line of text, such as a version or a commit")
    # The sender's clock may be a little ahead.
    if not now - LONGEST < at < now + MINUTE_S:
        raise Refusal(400, "at: a deploy cannot lie in the future, or over ten years back")
    queue = wanted.queue and wanted.queue.strip()
    if queue is not None and not ("/" in queue and queue.isprintable()):
        raise Refusal(400, "queue: give an id such as shop/mail, or a glob such as shop/*")
    return Deploy(label, min(at, now), queue=queue)
