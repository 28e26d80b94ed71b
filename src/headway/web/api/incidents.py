"""The routes of incidents and silences."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.incidents.actions import IncidentActions, Prospect, with_matches
from headway.model.acceptance import AcceptedIncident, AcceptRequest
from headway.model.incidents import AckRequest, IncidentDetail, Silence, SilenceList, SilenceRequest
from headway.model.settings import UnusableInput
from headway.model.targets import CRON_SOURCE, Target
from headway.monitor.service import Service
from headway.store.incidents.views import MAX_ID, MAX_LISTED, IncidentQuery
from headway.web.replies import Refusal, json_reply, read_json, read_query

T = TypeVar("T")

MAX_BODY = 10_000


def routes(service: Service) -> list[Route]:
    actions = service.incidents

    def page(request: Request) -> Response:
        return json_reply(actions.page(read_query(request, IncidentQuery), time.time()))

    def detail(request: Request) -> Response:
        return json_reply(find(actions, request))

    async def ack(request: Request) -> Response:
        body = await _optional_body(request, AckRequest)
        return json_reply(await _call(acknowledge, actions, request, body))

    async def accept_as_normal(request: Request) -> Response:
        body = await _optional_body(request, AcceptRequest)
        return json_reply(await _call(accept, service, request, body))

    async def add_silence(request: Request) -> Response:
        body = await read_json(request, SilenceRequest, MAX_BODY)
        return json_reply(await _call(silence, service, request, body))

    def end_ack(request: Request) -> Response:
        return json_reply(unacknowledge(actions, request))

    def list_silences(request: Request) -> Response:
        return json_reply(SilenceList(silences(service, time.time())))

    def end_silence(request: Request) -> Response:
        ended = actions.end_silence(path_id(request, "silence"), time.time())
        if ended is None:
            raise Refusal(404, f"there is no silence {request.path_params['id']}, or it is over")
        return json_reply(ended)

    return [
        Route("/api/v1/incidents", page),
        Route("/api/v1/incidents/{id}", detail),
        Route("/api/v1/incidents/{id}/ack", ack, methods=["POST"]),
        Route("/api/v1/incidents/{id}/ack", end_ack, methods=["DELETE"]),
        Route("/api/v1/incidents/{id}/accept", accept_as_normal, methods=["POST"]),
        Route("/api/v1/incidents/{id}/silence", add_silence, methods=["POST"]),
        Route("/api/v1/silences", list_silences),
        Route("/api/v1/silences", add_silence, methods=["POST"]),
        Route("/api/v1/silences/{id}", end_silence, methods=["DELETE"]),
    ]


def find(actions: IncidentActions, request: Request) -> IncidentDetail:
    """The incident that the path names."""
    incident = actions.detail(path_id(request, "incident"), time.time())
    if incident is None:
        raise Refusal(404, f"there is no incident {request.path_params['id']}")
    return incident


def acknowledge(actions: IncidentActions, request: Request, body: AckRequest) -> IncidentDetail:
    was_open = actions.acknowledge(path_id(request, "incident"), body, time.time())
    incident = find(actions, request)
    if not was_open:
        raise Refusal(409, f"incident {incident.id} is resolved already")
    return incident


def unacknowledge(actions: IncidentActions, request: Request) -> IncidentDetail:
    actions.unacknowledge(find(actions, request).id, time.time())
    return find(actions, request)


def prospect(service: Service, incident: IncidentDetail) -> Prospect:
    limits = service.config.limits_of(incident.target)
    return service.incidents.prospect(incident.id, limits, time.time())


def accept(service: Service, request: Request, body: AcceptRequest) -> AcceptedIncident:
    actions = service.incidents
    incident = find(actions, request)
    effect, obstacle = prospect(service, incident)
    # One that is still open may have got worse since it was accepted. Otherwise this is a repeat.
    if incident.state == "open" or not incident.accepted_at:
        if obstacle:
            raise Refusal(409, f"incident {incident.id} cannot be accepted as normal: {obstacle}")
        actions.accept(incident.id, body, time.time())
    return AcceptedIncident(**asdict(find(actions, request)), effect=effect)


def silence(service: Service, request: Request, body: SilenceRequest) -> Silence:
    """For the target of the incident that the path names, or else for the body's."""
    actions, now = service.incidents, time.time()
    if request.path_params:
        return actions.silence(body, now, find(actions, request).target)
    return actions.silence(body, now, known=_known_targets(service, now))


def silences(service: Service, now: float) -> list[Silence]:
    """Those in force and to come, each with how much it fits."""
    standing = service.incidents.silences(now)
    known = _known_targets(service, now) if standing else []
    return [with_matches(each, known) for each in standing]


def _known_targets(service: Service, now: float) -> list[str]:
    document, config = service.status(now), service.config
    still_open = service.incidents.page(IncidentQuery(state="open", limit=MAX_LISTED), now)
    sources = {CRON_SOURCE, *config.sources, *(source.name for source in document.sources)}
    targets = [
        *(Target.cron(cron.name) for cron in document.crons),
        *(Target.scheduler(each.name) for each in service.crons.schedulers(now)),
        *map(Target, sources),
    ]
    ids = [queue.id for queue in document.queues] + [each.target for each in still_open.incidents]
    return sorted({*ids, *map(str, targets)})


def path_id(request: Request, of: str) -> int:
    text: str = request.path_params["id"]
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= MAX_ID):
        raise Refusal(404, f'there is no {of} "{text[:40]}"')
    return int(text)


async def _optional_body(request: Request, type: type[T]) -> T:
    headers = request.headers
    has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
    return await read_json(request, type, MAX_BODY) if has_body else type()


async def _call(function: Callable[..., T], *args: object) -> T:
    try:
        return await run_in_threadpool(function, *args)
    except UnusableInput as error:
        raise Refusal(400, str(error)) from None
