"""Who may ask: the Host and Origin checks, and the token."""

import hmac
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from headway.web.replies import error_reply

_PORT = re.compile(r":[0-9]*$")
_ADDRESS = re.compile(r"[0-9.]+|\[[0-9a-f:.]+\]")


class Guard:
    """Keeps a web page in the operator's browser from reading or forging anything here."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Iterable[str]) -> None:
        self._app = app
        self._token = token and token.encode()
        self._configured = {_PORT.sub("", host.lower()) for host in hosts}
        self._names = {"localhost", socket.gethostname().lower(), *self._configured}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], dict(scope["headers"]))
        if refusal is None:
            await self._app(scope, receive, send)
            return
        reply = error_reply(*refusal)
        if reply.status_code == 401:
            reply.headers["WWW-Authenticate"] = "Bearer"
        await reply(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        name = _PORT.sub("", host)
        # A page can point its own name at us, but it cannot make an IP address its name.
        if name not in self._names and not _ADDRESS.fullmatch(name):
            return 403, f'the host "{name[:100]}" is not ours; if it is, add it to server.hosts'
        origin = headers.get(b"origin")
        if origin is not None and not self._is_ours(origin.decode("latin-1").lower(), host):
            return 403, "requests from the pages of other sites are refused"
        if self._token and path != "/healthz" and not path.startswith("/ping/"):
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                return 401, "a token is needed: set HEADWAY_TOKEN, or send it as a bearer token"
        return None

    def _is_ours(self, origin: str, host: str) -> bool:
        with suppress(ValueError):
            address = urlsplit(origin)
            return address.netloc == host or address.hostname in self._configured
        return False
