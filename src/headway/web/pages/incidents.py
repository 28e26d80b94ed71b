"""The pages of incidents and silences, and their forms."""

import datetime
import time
from collections.abc import Iterator
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.acceptance import AcceptRequest
from headway.model.incidents import AckRequest, IncidentDetail, SilenceRequest
from headway.model.status import QueueStatus
from headway.model.targets import Target
from headway.monitor.service import Service
from headway.store.incidents.silences import fitting
from headway.store.incidents.views import MAX_LISTED, IncidentQuery
from headway.web.api import incidents as api
from headway.web.pages import form_times
from headway.web.pages.site import Form, Site
from headway.web.replies import Refusal

T = TypeVar("T")

OPEN_SHOWN = 100
_SILENCES = "incidents#silences"


class Untold(NamedTuple):
    """A channel, and the key of its table that keeps an incident from it."""

    channel: str
    key: str
    value: str


def routes(site: Site) -> list[Route]:
    service, actions = site.service, site.service.incidents

    def listing(request: Request) -> Response:
        now, asked = time.time(), {k: v for k, v in request.query_params.items() if v.strip()}
        everything = asked.pop("all", None)
        query = _query(asked)
        limit = MAX_LISTED if everything else OPEN_SHOWN
        return site.render(
            request,
            "incidents",
            target=query.target,
            asked=asked,
            is_search=bool(query.q or query.since or query.until),
            same_search=urlencode({key: asked[key] for key in asked if key != "before"}),
            everything=everything,
            open=actions.page(replace(query, state="open", before=None, limit=limit), now),
            resolved=actions.page(replace(query, state="resolved"), now),
            silences=api.silences(service, now),
            stuck=actions.stuck_channels(),
        )

    def detail(request: Request) -> Response:
        now, incident = time.time(), api.find(actions, request)
        return site.render(
            request,
            "incident",
            incident=incident,
            prospect=api.prospect(service, incident),
            present=_present(service, incident, now),
            silences=fitting(actions.silences(now), incident.target),
            untold=list(_untold(service, incident)),
        )

    def accept(request: Request, form: Form) -> Response:
        incident = api.accept(service, request, _filled(form, AcceptRequest))
        return site.redirect(request, f"incidents/{incident.id}")

    def acknowledge(request: Request, form: Form) -> Response:
        incident = api.acknowledge(actions, request, _filled(form, AckRequest))
        return site.redirect(request, f"incidents/{incident.id}")

    def unacknowledge(request: Request, form: Form) -> Response:
        return site.redirect(request, f"incidents/{api.unacknowledge(actions, request).id}")

    def silence(request: Request, form: Form) -> Response:
        fields = {key: value for key, value in form.items() if key not in ("starts_at", "zone")}
        wanted = _filled(fields, SilenceRequest)
        if start := form.get("starts_at", "").strip():
            wanted = replace(wanted, starts_at=form_times.instant(start, form.get("zone")))
        api.silence(service, request, wanted)
        incident_id = request.path_params.get("id")
        return site.redirect(request, f"incidents/{incident_id}" if incident_id else _SILENCES)

    def end_silence(request: Request, form: Form) -> Response:
        actions.end_silence(api.path_id(request, "silence"), time.time())
        origin = form.get("incident", "")
        return site.redirect(request, f"incidents/{origin}" if origin.isdecimal() else _SILENCES)

    return [
        site.page("/incidents", listing),
        site.page("/incidents/{id}", detail),
        site.action("/incidents/{id}/ack", acknowledge),
        site.action("/incidents/{id}/unack", unacknowledge),
        site.action("/incidents/{id}/accept", accept),
        site.action("/incidents/{id}/silence", silence),
        site.action("/silences", silence),
        site.action("/silences/{id}/end", end_silence),
    ]


def _query(asked: dict[str, str]) -> IncidentQuery:
    """That of the API, or with `from` and `to` as whole days in the reader's zone."""
    fields: dict[str, object] = {k: v for k, v in asked.items() if k not in ("from", "to", "zone")}
    for name, key, at in (("from", "since", datetime.time.min), ("to", "until", datetime.time.max)):
        if name in asked:
            fields[key] = form_times.on_day(asked[name], at, asked.get("zone"))
    try:
        return msgspec.convert(fields, IncidentQuery, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the search cannot be used: {error}") from None


def _present(service: Service, incident: IncidentDetail, now: float) -> QueueStatus | None:
    """The verdict of an open incident's queue, if the incident's own words are not that."""
    is_of_queue = incident.state == "open" and Target.parse(incident.target).kind == "queue"
    queue = service.queue(incident.target, now) if is_of_queue else None
    is_same = queue and (queue.status, queue.cause) == (incident.status, incident.cause)
    return None if is_same else queue


def _untold(service: Service, incident: IncidentDetail) -> Iterator[Untold]:
    problem = service.incidents.problem(incident.id)
    told = {delivery.channel for delivery in incident.deliveries}
    for name, channel in service.config.alerts.items():
        if name not in told and (key := channel.misfit(incident.target, problem)):
            values = {
                "queues": channel.queues,
                "labels": [f"{k}={v}" for k, v in (channel.labels or {}).items()],
                "causes": channel.causes or (),
                "level": [channel.level],
            }
            yield Untold(name, key, ", ".join(values[key]))


def _filled(form: Form, type: type[T]) -> T:
    try:
        return msgspec.convert({key: value.strip() for key, value in form.items()}, type)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the form cannot be used: {error}") from None
