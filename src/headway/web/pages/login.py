"""Logging in to the pages with the server's token."""

import hmac
import re
import time
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from headway.store.sessions import LIFETIME_S, Sessions
from headway.web.guard import COOKIE
from headway.web.pages.site import Form, Site
from headway.web.replies import PRIVATE
from headway.web.throttle import Throttle, client_of

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
"""A browser reads "//" and "/\\" as the start of another site."""


def routes(site: Site, throttle: Throttle) -> list[Route]:
    token = site.service.config.server.token
    sessions = Sessions(site.service.store, token or "")

    def ask(request: Request) -> Response:
        if not token:
            return site.redirect(request, "")
        return site.render(request, "login", **_carried(request.query_params))

    def log_in(request: Request, form: Form) -> Response:
        if not token or not hmac.compare_digest(
            form.get("token", "").strip().encode(), token.encode()
        ):
            is_over = throttle.count_wrong(client_of(request.scope), time.monotonic())
            return site.render(
                request, "login", 429 if is_over else 403, refused=True, **_carried(form)
            )
        if _OWN_PATH.fullmatch(back := form.get("back", "")):
            reply: Response = RedirectResponse(back, 303, PRIVATE)
        else:
            # The redirect begins with "./", so whatever follows stays on this site.
            reply = site.redirect(request, form.get("next", ""))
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


def _carried(fields: Mapping[str, str]) -> dict[str, Any]:
    """Where to go after the login, and whether a form was turned away for want of it."""
    return {name: fields.get(name, "") for name in ("next", "back", "unsent")}


def _set_cookie(request: Request, reply: Response, value: str, seconds: int) -> None:
    # With no path, the browser takes the form's folder, which is the prefix that a proxy hides.
    # "lax" lets the link in an alert arrive logged in.
    secure = request.headers["origin"].startswith("https:")
    reply.set_cookie(
        COOKIE, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
