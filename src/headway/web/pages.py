"""The first page: the verdicts, worst first."""

import time

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from headway.model.wording import say_count, say_oldest
from headway.monitor.service import Service

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def routes(service: Service) -> list[Route]:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("headway.web"), autoescape=True)
    templates.filters.update(say_count=say_count, say_oldest=say_oldest)

    def overview(request: Request) -> Response:
        page = templates.get_template("overview.html").render(doc=service.status(time.time()))
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    return [Route("/", overview)]
