"""Calls to RabbitMQ's management API, and what its refusals mean."""

import base64
import ssl
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from msgspec import Struct

from headway.model.redaction import redact
from headway.plumbing.deadline import within
from headway.sources.base import Hop, Unreadable
from headway.sources.connecting import causes, hop_by_type, unreadable
from headway.sources.load import Meter, current_meter
from headway.sources.rabbitmq.settings import Address, RabbitSettings, addresses, tls_of

T = TypeVar("T")

MAX_BYTES = 50_000_000
_HEADERS = {
    # The server drops an idle connection after 5 s, just as the next poll would use it.
    "Connection": "close",
    "Content-Type": "application/json",
    # A list of many queues or bindings shrinks to a small part.
    "Accept-Encoding": "gzip",
}
_HOPS: dict[type[BaseException], Hop] = {
    urllib3.exceptions.NewConnectionError: "failed",
    urllib3.exceptions.TimeoutError: "timed out",
    urllib3.exceptions.SSLError: "TLS failed",
    urllib3.exceptions.ProtocolError: "connection lost",
}


class Refusal(Unreadable):
    """The API has answered, but not with what was asked for."""


class NoAccess(Refusal):
    """The account has no permission on a virtual host."""


class Missing(Refusal):
    """The API has nothing at that path."""


class Overview(Struct):
    rabbitmq_version: str
    rates_mode: str = "none"
    disable_stats: bool = False


class _Reason(Struct):
    reason: str = ""


class _Page(Struct):
    items: list[object]


class _Vhost(Struct):
    name: str


class Api:
    def __init__(self, settings: RabbitSettings, timeout: float) -> None:
        self._addresses = deque(addresses(settings.url, settings.management_url))
        self._timeout = timeout
        self._guessed = not (settings.management_url or self._address.vhost is None)
        self.given_vhost = settings.vhost or self._address.vhost
        tls: dict[str, Any] = tls_of(settings.url) | tls_of(settings.management_url or "")
        self._ca_file = tls["ca_certs"] = settings.ca_file or tls.get("ca_certs")
        self._pool = urllib3.PoolManager(timeout=timeout, retries=False, **tls)
        self._meter: Meter | None = None

    @property
    def place(self) -> str:
        return f"RabbitMQ at {self._address.base.partition('://')[2]}"

    @property
    def _address(self) -> Address:
        return self._addresses[0]

    def overview(self) -> Overview:
        try:
            return self.get("overview", Overview, columns=",".join(Overview.__struct_fields__))
        except Missing:
            raise self._unrecognised("it has no /api/overview") from None

    def vhosts(self) -> list[str]:
        """The virtual hosts whose queues the account may see; at least one."""
        names = sorted(vhost.name for vhost in self.get("vhosts", list[_Vhost], columns="name"))
        # A monitoring account is told of them all, and gets an empty 200 from /api/queues.
        if allowed := [name for name in names if self._may_see(name)]:
            return allowed
        raise self._no_access(names[0] if len(names) == 1 else None)

    def choose_vhost(self) -> str:
        if self.given_vhost:
            return self.given_vhost
        names = self.vhosts()
        if len(names) > 1 and "/" not in names:
            raise Unreadable(f"{self.place}: set vhost to one of {', '.join(names)}")
        return "/" if "/" in names else names[0]

    def get(
        self, what: str, shape: type[T], vhost: str | None = None, name: str = "", **query: Any
    ) -> T:
        rest = f"/{quote(name, safe='')}" if name else ""
        return self._call("GET", what, vhost, f"{rest}?{urlencode(query)}", None, shape)

    def health(self, check: str, shape: type[T]) -> T:
        """A check that fails is answered with 503."""
        what = f"health/checks/{check}"
        status, data = self._request("GET", what, None)
        if status not in (200, 503):
            raise Refusal(f"{self.place}: answered HTTP {status}")
        return self._decode(what, data, shape)

    def call(self, method: str, path: Sequence[str], body: object = None) -> Any:
        """For the writer. `path` is what is asked for, the virtual host, and the rest."""
        rest = "".join(f"/{quote(part, safe='')}" for part in path[2:])
        data = None if body is None else msgspec.json.encode(body)
        return self._call(method, path[0], path[1], rest, data, object)

    def close(self) -> None:
        self._pool.clear()

    def has_queues(self, vhost: str) -> bool:
        return bool(self.get("queues", _Page, vhost, page=1, page_size=1, columns="name").items)

    def _may_see(self, vhost: str) -> bool:
        try:
            self.has_queues(vhost)
        except (NoAccess, Missing):
            return False
        return True

    def _call(
        self, method: str, what: str, vhost: str | None, rest: str, body: bytes | None, to: type[T]
    ) -> T:
        path = what if vhost is None else f"{what}/{quote(vhost, safe='')}"
        status, data = self._request(method, path + rest, body)
        if status >= 300:
            raise self._refusal(status, data, vhost, writes=method != "GET")
        return self._decode(what, data, to)

    def _decode(self, what: str, data: bytes, to: type[T]) -> T:
        try:
            return msgspec.json.decode(data or b"null", type=to)
        except msgspec.DecodeError as error:
            raise self._unrecognised(f"/api/{what}: {error}") from None

    def _request(self, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
        """A node that cannot be reached is asked last from then on."""
        for _ in self._addresses.copy():
            try:
                return self._timed(method, path, body)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                problem = self._failure(error)
            self._addresses.rotate(-1)
            # After any other failure, time is up or the request may have been carried out.
            if problem.hop not in ("connection refused", "name lookup failed"):
                break
        raise problem

    def _timed(self, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
        meter = current_meter()
        if meter and meter is not self._meter:
            self._meter = meter
            with meter.trip(idle=True):
                within(self._timeout, partial(self._send, "GET", "whoami", None))
        with meter.trip() if meter else nullcontext():
            return within(self._timeout, partial(self._send, method, path, body))

    def _send(self, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
        url = f"{self._address.base}/api/{path}"
        login = f"{self._address.user}:{self._address.password}".encode()
        headers = {"Authorization": f"Basic {base64.b64encode(login).decode()}", **_HEADERS}
        options: Any = {"body": body, "headers": headers, "preload_content": False}
        with self._pool.request(method, url, **options) as reply:
            return reply.status, reply.read(MAX_BYTES)

    def _failure(self, error: BaseException) -> Unreadable:
        # The innermost error says it in the fewest words.
        cause = next((a for a in error.args if isinstance(a, Exception)), error.__cause__ or error)
        if isinstance(error, urllib3.exceptions.SSLError) and isinstance(cause, FileNotFoundError):
            return Unreadable(f"{self.place}: there is no ca_file {self._ca_file}")
        hop = hop_by_type(error, _HOPS)
        message = str(unreadable(self.place, hop, cause, self._timeout))
        untrusted = any(isinstance(each, ssl.SSLCertVerificationError) for each in causes(cause))
        if untrusted and not self._ca_file:
            message += ". For a private CA, set ca_file or SSL_CERT_FILE"
        elif self._guessed:
            message += (
                ". Headway reads the management API: enable the rabbitmq_management plugin, or "
                "set management_url if it is elsewhere"
            )
        return Unreadable(message, hop)

    def _refusal(self, status: int, data: bytes, vhost: str | None, writes: bool) -> Refusal:
        user = f'user "{self._address.user}"'
        if status == 404 and vhost:
            return Missing(f'{self.place}: there is no virtual host "{vhost}"')
        if status == 404:
            return Missing(f"{self.place}: answered HTTP 404")
        try:
            reason = msgspec.json.decode(data, type=_Reason).reason
        except msgspec.DecodeError:
            reason = ""
        said = f" ({redact(reason)[:200]})" if reason else ""
        # The API gives every refusal the same status, so ask for what any login may see.
        if status == 401 and (vhost is None or self._request("GET", "whoami", None)[0] == 401):
            return Refusal(
                f"{self.place}: login refused for {user}{said}: check the name and password. It "
                "needs the management tag, and guest may log in only from the broker's own host",
                "login refused",
            )
        if status in (401, 403) and writes:
            message = f"permission denied: {user} may not write there{said}; see write_url"
            return Refusal(f"{self.place}: {message}", "permission denied")
        if status == 401:
            return self._no_access(vhost)
        return Refusal(f"{self.place}: answered HTTP {status}{said}")

    def _no_access(self, vhost: str | None) -> NoAccess:
        where = f'the virtual host "{vhost}"' if vhost else "any virtual host"
        user = self._address.user
        return NoAccess(
            f'{self.place}: permission denied: user "{user}" has no permission on {where}. '
            f"This is enough: rabbitmqctl set_permissions -p {vhost or 'VHOST'} {user} "
            "'^$' '^$' '^$'",
            "permission denied",
        )

    def _unrecognised(self, why: str) -> Refusal:
        return Refusal(
            f"{self.place}: unrecognised layout or version ({why}). "
            "Is this RabbitMQ's management API?"
        )
