"""Logging in to the pages with the server's token."""

import hmac
import time

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.store.sessions import LIFETIME_S, Sessions
from headway.web.guard import COOKIE
from headway.web.pages.site import Form, Site
from headway.web.throttle import Throttle, client_of


def routes(site: Site, throttle: Throttle) -> list[Route]:
    token = site.service.config.server.token
    sessions = Sessions(site.service.store, token or "")

    def ask(request: Request) -> Response:
        if not token:
            return site.redirect(request, "")
        return site.render(request, "login", next=request.query_params.get("next", ""))

    def log_in(request: Request, form: Form) -> Response:
        wanted = form.get("next", "")
        if not token or not hmac.compare_digest(
            form.get("token", "").strip().encode(), token.encode()
        ):
            is_over = throttle.count_wrong(client_of(request.scope), time.monotonic())
            return site.render(request, "login", 429 if is_over else 403, next=wanted, refused=True)
        # The redirect begins with "./", so whatever follows stays on this site.
        reply = site.redirect(request, wanted)
        _set_cookie(request, reply, sessions.begin(time.time()), LIFETIME_S)
        return reply

    def log_out(request: Request, form: Form) -> Response:
        sessions.end(request.cookies.get(COOKIE, ""))
        reply = site.redirect(request, "login")
        _set_cookie(request, reply, "", 0)
        return reply

    return [
        site.page("/login", ask),
        site.action("/login", log_in),
        site.action("/logout", log_out),
    ]


def _set_cookie(request: Request, reply: Response, value: str, seconds: int) -> None:
    # With no path, the browser takes the form's folder, which is the prefix that a proxy hides.
    # "lax" lets the link in an alert arrive logged in.
    secure = request.headers["origin"].startswith("https:")
    reply.set_cookie(
        COOKIE, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
