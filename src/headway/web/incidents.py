"""The routes of incidents and silences."""

import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from headway.incidents.desk import Desk
from headway.model.incidents import AckRequest, IncidentDetail, SilenceList, SilenceRequest
from headway.model.settings import UnusableInput
from headway.store.incident_views import MAX_ID, IncidentQuery
from headway.web.replies import Refusal, json_reply, read_json

T = TypeVar("T")

MAX_BODY = 10_000


def routes(desk: Desk) -> list[Route]:
    def find(request: Request) -> IncidentDetail:
        incident = desk.detail(_id(request, "incident"), time.time())
        if incident is None:
            raise Refusal(404, f"there is no incident {request.path_params['id']}")
        return incident

    def page(request: Request) -> Response:
        try:
            query = msgspec.convert(dict(request.query_params), IncidentQuery, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(400, f"the query is not what this route takes: {error}") from None
        return json_reply(desk.page(query, time.time()))

    def detail(request: Request) -> Response:
        return json_reply(find(request))

    def link(request: Request) -> Response:
        return RedirectResponse(f"../api/v1/incidents/{_id(request, 'incident')}")

    async def acknowledge(request: Request) -> Response:
        headers = request.headers
        has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        body = await read_json(request, AckRequest, MAX_BODY) if has_body else AckRequest()
        was_open = await _call(desk.acknowledge, _id(request, "incident"), body, time.time())
        incident = await _call(find, request)
        if not was_open:
            raise Refusal(409, f"incident {incident.id} is resolved already")
        return json_reply(incident)

    async def silence(request: Request) -> Response:
        body = await read_json(request, SilenceRequest, MAX_BODY)
        only = (await _call(find, request)).target if request.path_params else None
        return json_reply(await _call(desk.silence, body, time.time(), only))

    def silences(request: Request) -> Response:
        return json_reply(SilenceList(desk.silences(time.time())))

    def end_silence(request: Request) -> Response:
        ended = desk.end_silence(_id(request, "silence"), time.time())
        if ended is None:
            raise Refusal(404, f"there is no silence {request.path_params['id']}, or it is over")
        return json_reply(ended)

    return [
        Route("/api/v1/incidents", page),
        Route("/api/v1/incidents/{id}", detail),
        Route("/api/v1/incidents/{id}/ack", acknowledge, methods=["POST"]),
        Route("/api/v1/incidents/{id}/silence", silence, methods=["POST"]),
        Route("/api/v1/silences", silences),
        Route("/api/v1/silences", silence, methods=["POST"]),
        Route("/api/v1/silences/{id}", end_silence, methods=["DELETE"]),
        # Where alerts link to.
        Route("/incidents/{id}", link),
    ]


def _id(request: Request, of: str) -> int:
    text: str = request.path_params["id"]
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= MAX_ID):
        raise Refusal(404, f'there is no {of} "{text[:40]}"')
    return int(text)


async def _call(function: Callable[..., T], *args: object) -> T:
    try:
        return await run_in_threadpool(function, *args)
    except UnusableInput as error:
        raise Refusal(400, str(error)) from None
