"""The pages of incidents and silences, and their forms."""

import time
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.acceptance import AcceptRequest
from headway.model.incidents import AckRequest, SilenceRequest
from headway.store.incidents.views import MAX_LISTED, IncidentQuery
from headway.web.api import incidents as api
from headway.web.pages.site import Form, Site
from headway.web.replies import Refusal, read_query

T = TypeVar("T")

_SILENCES = "incidents#silences"


def routes(site: Site) -> list[Route]:
    actions = site.service.incidents

    def listing(request: Request) -> Response:
        now, query = time.time(), read_query(request, IncidentQuery)
        resolved = msgspec.structs.replace(query, state="resolved")
        still_open = IncidentQuery(target=query.target, state="open", limit=MAX_LISTED)
        return site.render(
            request,
            "incidents",
            target=query.target,
            open=actions.page(still_open, now).incidents,
            resolved=actions.page(resolved, now),
            silences=actions.silences(now),
        )

    def detail(request: Request) -> Response:
        incident = api.find(actions, request)
        prospect = api.prospect(site.service, incident)
        return site.render(request, "incident", incident=incident, prospect=prospect)

    def accept(request: Request, form: Form) -> Response:
        incident = api.accept(site.service, request, _filled(form, AcceptRequest))
        return site.redirect(request, f"incidents/{incident.id}")

    def acknowledge(request: Request, form: Form) -> Response:
        incident = api.acknowledge(actions, request, _filled(form, AckRequest))
        return site.redirect(request, f"incidents/{incident.id}")

    def silence(request: Request, form: Form) -> Response:
        api.silence(actions, request, _filled(form, SilenceRequest))
        incident_id = request.path_params.get("id")
        return site.redirect(request, f"incidents/{incident_id}" if incident_id else _SILENCES)

    def end_silence(request: Request, form: Form) -> Response:
        actions.end_silence(api.path_id(request, "silence"), time.time())
        return site.redirect(request, _SILENCES)

    return [
        site.page("/incidents", listing),
        site.page("/incidents/{id}", detail),
        site.action("/incidents/{id}/ack", acknowledge),
        site.action("/incidents/{id}/accept", accept),
        site.action("/incidents/{id}/silence", silence),
        site.action("/silences", silence),
        site.action("/silences/{id}/end", end_silence),
    ]


def _filled(form: Form, type: type[T]) -> T:
    try:
        return msgspec.convert({key: value.strip() for key, value in form.items()}, type)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the form cannot be used: {error}") from None
