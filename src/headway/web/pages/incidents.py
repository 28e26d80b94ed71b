"""The pages of incidents and silences, and their forms."""

import time
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.incidents import AckRequest, IncidentDetail, SilenceRequest
from headway.store.incident_views import MAX_LISTED, IncidentQuery
from headway.web.incidents import _id as path_id
from headway.web.pages.site import Form, Site
from headway.web.replies import Refusal, read_query

T = TypeVar("T")


def routes(site: Site) -> list[Route]:
    desk = site.service.incidents

    def find(request: Request) -> IncidentDetail:
        incident = desk.detail(path_id(request, "incident"), time.time())
        if incident is None:
            raise Refusal(404, f"there is no incident {request.path_params['id']}")
        return incident

    def listing(request: Request) -> Response:
        now, query = time.time(), read_query(request, IncidentQuery)
        resolved = msgspec.structs.replace(query, state="resolved")
        still_open = IncidentQuery(target=query.target, state="open", limit=MAX_LISTED)
        return site.render(
            request,
            "incidents",
            target=query.target,
            open=desk.page(still_open, now).incidents,
            resolved=desk.page(resolved, now),
            silences=desk.silences(now),
        )

    def detail(request: Request) -> Response:
        return site.render(request, "incident", incident=find(request))

    def acknowledge(request: Request, form: Form) -> Response:
        incident = find(request)
        if not desk.acknowledge(incident.id, _filled(form, AckRequest), time.time()):
            raise Refusal(409, f"incident {incident.id} is resolved already")
        return site.redirect(request, f"incidents/{incident.id}")

    def silence_one(request: Request, form: Form) -> Response:
        incident = find(request)
        desk.silence(_filled(form, SilenceRequest), time.time(), incident.target)
        return site.redirect(request, f"incidents/{incident.id}")

    def silence(request: Request, form: Form) -> Response:
        desk.silence(_filled(form, SilenceRequest), time.time())
        return site.redirect(request, "incidents#silences")

    def end_silence(request: Request, form: Form) -> Response:
        desk.end_silence(path_id(request, "silence"), time.time())
        return site.redirect(request, "incidents#silences")

    return [
        site.page("/incidents", listing),
        site.page("/incidents/{id}", detail),
        site.action("/incidents/{id}/ack", acknowledge),
        site.action("/incidents/{id}/silence", silence_one),
        site.action("/silences", silence),
        site.action("/silences/{id}/end", end_silence),
    ]


def _filled(form: Form, type: type[T]) -> T:
    try:
        return msgspec.convert({key: value.strip() for key, value in form.items()}, type)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the form cannot be used: {error}") from None
