"""Who may ask: the Host and Origin checks, the tokens and the login cookie."""

import hmac
import re
import socket
import time
from contextlib import suppress
from functools import cache
from urllib.parse import quote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from headway.config.server import ServerSettings, is_loopback
from headway.store.database import Store, StoreError
from headway.store.sessions import Sessions
from headway.web.replies import PRIVATE, error_reply, way_to_root
from headway.web.throttle import FORGIVE_S, Throttle, client_of

COOKIE = "headway_session"

_PORT = re.compile(r":[0-9]*$")
_SCHEME_AND_HOST = re.compile(r"^https?://[^/]*")
_ADDRESS = re.compile(r"[0-9.]+|\[[0-9a-f:.]+\]")
_REPORT = re.compile(r"/api/v1/(reports|schedulers|crons/[^/]+/runs(/[^/]+/(beat|finish))?)")
_FORWARDING = re.compile(rb"via|(x-)?(original-)?forwarded.*|.*-(real|client|connecting)-ip")
_READS = ("GET", "HEAD")
_FOREIGN = (
    "requests from the pages of other sites are refused; "
    "behind a proxy, set server.public_url to the address in the browser"
)
_FORWARDED = (
    "this request was forwarded, and the server has no token: set HEADWAY_TOKEN or server.token, "
    'or server.auth = "proxy" if the proxy does the login'
)

Headers = dict[bytes, bytes]


def is_open(path: str) -> bool:
    """What needs no token."""
    return path in ("/healthz", "/login", "/logout") or path.startswith(("/ping/", "/static/"))


def is_report(method: str, path: str) -> bool:
    """What workers and cron wrappers ask, for which `report_token` is enough."""
    if method == "GET":
        return path.startswith("/api/v1/drills/")
    return method == "POST" and _REPORT.fullmatch(path) is not None


class Guard:
    """Keeps strangers out, and with them any web page in the operator's browser."""

    def __init__(
        self, app: ASGIApp, settings: ServerSettings, store: Store, throttle: Throttle
    ) -> None:
        self._app, self._settings, self._throttle = app, settings, throttle
        self._sessions = Sessions(store, settings.token or "")
        written = {host.lower() for host in settings.own_hosts}
        bare = {_PORT.sub("", host) for host in written}
        self._origins = written | bare
        self._names = {"localhost", socket.gethostname().lower(), *bare}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        refusal = self._foreign(scope, headers) or await self._unauthorised(scope, headers)
        await (refusal or self._app)(scope, receive, send)

    def _foreign(self, scope: Scope, headers: Headers) -> Response | None:
        host = _host(headers)
        name = _PORT.sub("", host)
        # A page can point its own name at us, but it cannot make an IP address its name.
        if name not in self._names and not _ADDRESS.fullmatch(name):
            message = f'the host "{name[:100]}" is not ours; if it is, add it to server.hosts'
            return error_reply(403, message)
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower().partition("://")[2]
            if origin != host and origin not in self._origins:
                return error_reply(403, _FOREIGN)
        from_elsewhere = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
        if from_elsewhere and scope["method"] not in _READS:
            return error_reply(403, _FOREIGN)
        return None

    async def _unauthorised(self, scope: Scope, headers: Headers) -> Response | None:
        method, path = scope["method"], scope["path"]
        if (method, path) == ("POST", "/login"):
            await self._throttle.wait(scope)
        if is_open(path):
            return None
        if not self._settings.token:
            is_let_in = self._settings.auth == "proxy" or not _is_forwarded(scope, headers)
            return None if is_let_in else error_reply(403, _FORWARDED)
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return await self._without_token(scope, headers)
        await self._throttle.wait(scope)
        is_full, may_report = (
            token is not None and hmac.compare_digest(bearer.strip(), token.encode())
            for token in (self._settings.token, self._settings.report_token)
        )
        if is_full or (may_report and is_report(method, path)):
            self._throttle.count_right(client_of(scope), time.monotonic())
            return None
        if may_report:
            return error_reply(403, "the report token only lets workers and cron jobs report")
        # A proxy with a login of its own may add a token that is not ours to a browser's cookie.
        refusal = await self._without_token(scope, headers)
        if refusal and self._throttle.count_wrong(client_of(scope), time.monotonic()):
            refusal = error_reply(429, "the token is wrong, like many from this address")
            refusal.headers["Retry-After"] = f"{FORGIVE_S:.0f}"
        return refusal

    async def _without_token(self, scope: Scope, headers: Headers) -> Response | None:
        cookie = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(COOKIE, "")
        is_live = self._sessions.is_live
        try:
            is_in = bool(cookie) and await run_in_threadpool(is_live, cookie, time.time())
        except StoreError:
            return error_reply(503, "the store cannot be used; see the log")
        if is_in:
            # A browser sends the cookie whoever asks it to, so a change must name its origin.
            is_own = scope["method"] in _READS or b"origin" in headers
            return None if is_own else error_reply(403, _FOREIGN)
        if b"text/html" in headers.get(b"accept", b""):
            return _to_login(scope, headers)
        reply = error_reply(
            401, "a token is needed: set HEADWAY_TOKEN, or send it as a bearer token"
        )
        reply.headers["WWW-Authenticate"] = "Bearer"
        return reply


def _host(headers: Headers) -> str:
    return headers.get(b"host", b"localhost").decode("latin-1").lower()


def _is_forwarded(scope: Scope, headers: Headers) -> bool:
    """With no token we listen on loopback, so a request for any other address was passed on."""
    name = _PORT.sub("", _host(headers)).strip("[]")
    is_own = name == socket.gethostname().lower() and _own_address() == scope["server"][0]
    is_direct = is_own or is_loopback(name) or name == "0.0.0.0"
    return not is_direct or any(map(_FORWARDING.fullmatch, headers))


@cache
def _own_address() -> str | None:
    with suppress(OSError):
        return socket.gethostbyname(socket.gethostname())
    return None


def _to_login(scope: Scope, headers: Headers) -> Response:
    wanted = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))[1:]
    query = f"?next={quote(wanted, safe='')}" if wanted else ""
    if scope["method"] not in _READS:
        # The form's own address is no page, so the way back is to the one that it was on.
        page = _SCHEME_AND_HOST.sub("", headers.get(b"referer", b"").decode("latin-1"))
        query = "?" + urlencode({"unsent": "1", "back": page})
    return RedirectResponse(f"{way_to_root(scope)}login{query}", 303, PRIVATE)
