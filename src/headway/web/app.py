"""Puts the routes together, and serves them."""

import re
import socket

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from headway.config.server import ServerSettings, is_loopback, parse_address
from headway.model.settings import UnusableInput
from headway.monitor.service import Service
from headway.store.database import StoreError
from headway.web import pages
from headway.web.api import (
    baselines,
    calibration,
    crons,
    deploys,
    drills,
    failures,
    history,
    incidents,
    metrics,
    openapi,
    queues,
    schedulers,
    task_history,
    tasks,
)
from headway.web.guard import Guard
from headway.web.replies import Refusal, error_reply
from headway.web.throttle import Throttle
from headway.web.turns import Turns


def all_routes(service: Service, throttle: Throttle) -> list[BaseRoute]:
    """The busiest come first, as they are tried in order."""
    return [
        *queues.routes(service),
        *crons.routes(service.crons),
        *schedulers.routes(service.crons),
        *history.routes(service),
        *baselines.routes(service),
        *incidents.routes(service),
        *calibration.routes(service),
        *tasks.routes(service),
        *task_history.routes(service),
        *failures.routes(service),
        *deploys.routes(service),
        *drills.routes(service),
        *metrics.routes(service),
        *openapi.routes(),
        *pages.routes(service, throttle),
    ]


def create_app(service: Service) -> ASGIApp:
    refusals = (Refusal, HTTPException, StoreError, ClientDisconnect)
    throttle = Throttle()
    routes = all_routes(service, throttle)
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Turns)],
        exception_handlers=dict.fromkeys(refusals, _refuse),
    )
    # Such a redirect is absolute, and would lose a proxy's prefix.
    app.router.redirect_slashes = False
    return Guard(app, service.config.server, service.store, throttle)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_reply(error.status_code, error.detail)
    return error_reply(error.status if isinstance(error, Refusal) else 503, str(error))


def check_tokens(settings: ServerSettings) -> None:
    """Raises UnusableInput."""
    if not (settings.token or settings.auth == "proxy") and (way_in := _way_in(settings)):
        raise UnusableInput(
            f"{way_in} can be reached from other machines, so it needs a token: set HEADWAY_TOKEN "
            'or server.token. If a proxy in front does the login, set server.auth = "proxy"'
        )
    if settings.report_token and not settings.token:
        raise UnusableInput(
            "server.report_token protects nothing by itself: set HEADWAY_TOKEN or server.token too"
        )


def _way_in(settings: ServerSettings) -> str | None:
    """The first of the server's addresses and names that is not loopback."""
    for address in (settings.listen, *settings.own_hosts):
        name = address.rpartition(":")[0] if re.search(r"(^[^:]*|\]):\d+$", address) else address
        if not is_loopback(name.strip("[]").lower()):
            return address
    return None


def bind(settings: ServerSettings) -> socket.socket:
    """Claim the address, without listening yet. Raises UnusableInput."""
    check_tokens(settings)
    host, port = parse_address(settings.listen)
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # asyncio leaves this off for a socket that it did not make, and replies then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UnusableInput(f"cannot listen on {settings.listen}: {error.strerror}") from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
