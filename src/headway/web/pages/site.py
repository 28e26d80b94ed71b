"""What all pages share: templates, headers, forms, and faults shown as pages."""

import time
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from headway.model.settings import UnusableInput
from headway.monitor.labeller import Labeller
from headway.monitor.service import Service
from headway.store.database import StoreError
from headway.web.pages.words import FILTERS
from headway.web.replies import PRIVATE, Refusal, read_body, way_to_root

Form = Mapping[str, str]

MAX_FORM = 20_000
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = PRIVATE | {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    # With "no-referrer", our own forms would arrive with the Origin "null".
    "Referrer-Policy": "same-origin",
}


class PageRoute(Route):
    """A route for people, which the OpenAPI document leaves out."""


class Site:
    def __init__(self, service: Service) -> None:
        self.service = service
        settings = service.config.server
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("headway.web"),
            autoescape=True,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        self._templates.filters.update(FILTERS)
        self._templates.globals.update(
            refresh_s=min(max(settings.poll, 1), 10),
            has_login=bool(settings.token),
            labelling_of=Labeller(service.config, service.crons).of,
            has_channels=bool(service.config.alerts),
        )

    def render(self, request: Request, name: str, code: int = 200, **values: object) -> Response:
        page = self._templates.get_template(f"{name}.html").render(
            root=way_to_root(request.scope), now=time.time(), **values
        )
        return HTMLResponse(page, code, _HEADERS)

    def redirect(self, request: Request, path: str) -> Response:
        return RedirectResponse(way_to_root(request.scope) + path, 303, PRIVATE)

    def page(self, path: str, view: Callable[[Request], Response]) -> Route:
        def show(request: Request) -> Response:
            try:
                return view(request)
            except (Refusal, StoreError) as error:
                return self._fault(request, error)

        return PageRoute(path, show)

    def action(self, path: str, act: Callable[[Request, Form], Response]) -> Route:
        async def take(request: Request) -> Response:
            try:
                # Browsers name the origin of every form, and the guard has refused foreign ones.
                if "origin" not in request.headers:
                    raise Refusal(403, "a form must be sent from Headway's own pages")
                body = await read_body(request, MAX_FORM)
                form = dict(parse_qsl(body.decode(errors="replace")))
                return await run_in_threadpool(act, request, form)
            except (Refusal, StoreError, UnusableInput) as error:
                return self._fault(request, error)

        return PageRoute(path, take, methods=["POST"])

    def _fault(self, request: Request, error: Exception) -> Response:
        if isinstance(error, Refusal):
            code = error.status
        else:
            code = 503 if isinstance(error, StoreError) else 400
        return self.render(request, "fault", code, kind=code, message=str(error))


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # A browser asks again each time, so that an upgrade never leaves it with old scripts.
        response.headers.update(_HEADERS | {"Cache-Control": "no-cache"})
        return response


def static_files() -> Mount:
    return Mount("/static", _Files(packages=[("headway.web", "static")]))
