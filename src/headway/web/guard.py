"""Who may ask: the Host and Origin checks, the tokens and the login cookie."""

import hmac
import re
import socket
import time
from urllib.parse import quote

from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from headway.config.server import ServerSettings
from headway.web.access import is_open, is_report
from headway.web.replies import PRIVATE, error_reply, way_to_root
from headway.web.sessions import COOKIE, is_session

_PORT = re.compile(r":[0-9]*$")
_ADDRESS = re.compile(r"[0-9.]+|\[[0-9a-f:.]+\]")
_READS = ("GET", "HEAD")
_FOREIGN = (
    "requests from the pages of other sites are refused; "
    "behind a proxy, set server.public_url to the address in the browser"
)

Headers = dict[bytes, bytes]


class Guard:
    """Keeps a web page in the operator's browser from reading or forging anything here."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._token = settings.token
        self._report_token = settings.report_token
        written = {host.lower() for host in settings.own_hosts}
        bare = {_PORT.sub("", host) for host in written}
        self._origins = written | bare
        self._names = {"localhost", socket.gethostname().lower(), *bare}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        refusal = self._foreign(scope, headers) or self._unauthorised(scope, headers)
        await (refusal or self._app)(scope, receive, send)

    def _foreign(self, scope: Scope, headers: Headers) -> Response | None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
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

    def _unauthorised(self, scope: Scope, headers: Headers) -> Response | None:
        method, path = scope["method"], scope["path"]
        if not self._token or is_open(path) or _bears(headers, self._token):
            return None
        if self._report_token and _bears(headers, self._report_token):
            message = "the report token only lets workers and cron jobs report"
            return None if is_report(method, path) else error_reply(403, message)
        cookie = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(COOKIE, "")
        if is_session(cookie, self._token, time.time()):
            # A browser sends the cookie whoever asks it to, so a change must name its origin.
            return None if method in _READS or b"origin" in headers else error_reply(403, _FOREIGN)
        if b"text/html" in headers.get(b"accept", b""):
            return _to_login(scope)
        reply = error_reply(
            401, "a token is needed: set HEADWAY_TOKEN, or send it as a bearer token"
        )
        reply.headers["WWW-Authenticate"] = "Bearer"
        return reply


def _bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())


def _to_login(scope: Scope) -> Response:
    wanted = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))[1:]
    query = f"?next={quote(wanted, safe='')}" if wanted and scope["method"] == "GET" else ""
    return RedirectResponse(f"{way_to_root(scope)}login{query}", 303, PRIVATE)
