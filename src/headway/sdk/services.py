"""Names the outside service behind an exception or a stack, as "kind host:port".

Exceptions seldom hold an address, but the client library's frames do. Libraries are known by their
names and never imported. Only a host and a port are taken, never a path, a user or a password.
"""

import errno
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from headway.sdk import stacks, wire

Address = tuple[Any, Any]
Variables = Mapping[str, Any]

_OUTAGES = {
    *("builtins.ConnectionError", "builtins.TimeoutError", "socket.gaierror", "ssl.SSLError"),
    *("http.BadStatusLine", "http.IncompleteRead"),
    *("urllib3.TimeoutError", "urllib3.ProtocolError", "urllib3.MaxRetryError"),
    *("requests.ConnectionError", "requests.Timeout"),
    *("httpx.TimeoutException", "httpx.NetworkError", "httpx.RemoteProtocolError"),
    *("smtplib.SMTPServerDisconnected", "smtplib.SMTPResponseException"),
    *("redis.ConnectionError", "redis.TimeoutError"),
}
_NO_ROUTE = {errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}
_HTTP_STATUSES = {"urllib.HTTPError", "requests.HTTPError", "httpx.HTTPStatusError"}
_POSTGRES = {"psycopg.OperationalError", "psycopg2.OperationalError"}
_POSTGRES_OUTAGES = ("08", "53", "57")  # Connection, resources, shutdown or statement timeout.
_INTERRUPTIONS = {
    "asyncio.CancelledError",
    "billiard.SoftTimeLimitExceeded",
    "dramatiq.TimeLimitExceeded",
    "eventlet.Timeout",
    "gevent.Timeout",
    "rq.JobTimeoutException",
}
"""These blame a service only if they struck during a call to it."""

_MAX_CHAIN = 20
_smtp_ports: dict[str, int] = {}


def chain(error: BaseException) -> list[BaseException]:
    """The exception and those that led to it, outermost first."""
    found = [error]
    for link in found:
        causes = [link.__context__ if link.__cause__ is None else link.__cause__]
        causes += [vars(link).get(key) for key in ("exc", "reason")]  # Celery's Retry and Reject.
        if isinstance(link, BaseExceptionGroup):
            causes += link.exceptions
        for cause in causes:
            if isinstance(cause, BaseException) and not any(cause is seen for seen in found):
                found.append(cause)
        del found[_MAX_CHAIN:]
    return found


def kinds(error: BaseException) -> set[str]:
    """Its classes, each as "package.Class"."""
    return {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(error).__mro__}


def from_exceptions(errors: list[BaseException]) -> str | None:
    """The service that a chain blames; just an exception's type if it holds no address."""
    for error in errors:
        if kinds(error) & _HTTP_STATUSES and (named := _from_http_status(error)):
            return named
    outages = list(filter(_is_outage, errors))
    if not outages and not any(kinds(error) & _INTERRUPTIONS for error in errors):
        return None
    calls = [frame for error in errors for frame in _call(stacks.of_exception(error))]
    named = _from_call(calls)
    if named or not outages:
        return named
    root = outages[-1]
    return _from_bare_socket(stacks.of_exception(root)) or wire.name(type(root).__name__)


def from_stack(frames: stacks.Frames) -> str | None:
    """The service that the innermost frames are calling."""
    return _from_call(_call(frames))


def _is_outage(error: BaseException) -> bool:
    found = kinds(error)
    if found & _POSTGRES:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return not state or state.startswith(_POSTGRES_OUTAGES)
    return bool(found & _OUTAGES) or (isinstance(error, OSError) and error.errno in _NO_ROUTE)


def _from_http_status(error: Any) -> str | None:
    """Other statuses than these say that the request was wrong, not the service."""
    with suppress(Exception):
        if "urllib.HTTPError" in kinds(error):
            status, url = error.code, error.filename
        else:
            status, url = error.response.status_code, error.response.url
        if status >= 500 or status == 429:
            return _name("http", *_of_url(url))
    return None


def _call(frames: stacks.Frames) -> stacks.Frames:
    """The frames below the application's last one."""
    return list(takewhile(lambda pair: stacks.is_plumbing(pair[0]), reversed(frames)))[::-1]


def _from_call(frames: stacks.Frames) -> str | None:
    # The outermost frame of the most specific client has the address as the application gave it.
    kind = None
    for client, modules, read in _CLIENTS:
        for frame, _ in frames:
            if f"{stacks.module_of(frame)}.".startswith(modules):
                kind = kind or client
                with suppress(Exception):
                    for host, port in read(frame.f_locals):
                        if host:
                            return _name(kind, host, port)
    return None


def _from_bare_socket(frames: stacks.Frames) -> str | None:
    """A socket's own methods leave no frame, so look for the socket in their caller's."""
    values = frames[-1][0].f_locals.values() if frames else ()
    sockets = [value for value in values if issubclass(type(value), socket.socket)]
    with suppress(Exception):
        (only,) = sockets
        return _name("connection", *_peer(only))
    return None


def _name(kind: str, host: Any, port: Any) -> str:
    host = wire.name(host)
    if host.startswith("/"):
        return wire.name(f"{kind} {host}")
    host = host.strip("[]").rstrip(".").lower()
    host = f"[{host}]" if ":" in host else host
    return wire.name(f"{kind} {host}:{int(port)}" if port else f"{kind} {host}")


def _of_url(url: object) -> Address:
    parts = urlsplit(str(url))
    return parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _peer(connected: Any) -> Address:
    peer = connected.getpeername()
    return (peer[0], peer[1]) if isinstance(peer, tuple) else (peer, None)


def _http(variables: Variables) -> Iterator[Address]:
    this = variables.get("self")
    for holder in (variables.get("req"), variables.get("request"), this):
        if url := getattr(holder, "full_url", None) or getattr(holder, "url", None):
            yield _of_url(url)
    for holder in (this, getattr(this, "_pool", None)):
        yield getattr(holder, "host", None), getattr(holder, "port", None)


def _smtp(variables: Variables) -> Iterator[Address]:
    client = variables["self"]
    host, _, port = (variables.get("host") or client._host).partition(":")
    if "port" in variables:
        port = port or variables["port"] or client.default_port
    elif client.sock:
        port = _peer(client.sock)[1]
    # smtplib forgets the port when it closes, which it does on most errors.
    if port and len(_smtp_ports) < wire.MAX_NAMES:
        _smtp_ports[host] = port
    yield host, port or _smtp_ports.get(host)


def _redis(variables: Variables) -> Iterator[Address]:
    this = variables["self"]
    yield getattr(this, "path", None) or this.host, getattr(this, "port", None)


def _postgres(variables: Variables) -> Iterator[Address]:
    if "conninfo" in variables:  # Elsewhere `params` are a query's.
        yield variables["params"].get("host"), variables["params"].get("port") or 5432
    connection = variables["self"].pgconn
    yield connection.host, connection.port


def _connection(variables: Variables) -> Iterator[Address]:
    if "address" in variables:
        yield variables["address"][:2]
    if "port" in variables:
        yield variables["host"], variables["port"]
    this = variables["self"]
    if transport := getattr(this, "_transport", None):
        yield transport.get_extra_info("peername")[:2]
    yield _peer(getattr(this, "_sock", this))


_SOCKETS = (
    *("socket.", "ssl.", "asyncio.streams.", "asyncio.base_events."),
    *("gevent.socket.", "gevent._socket3.", "gevent._socketcommon.", "gevent.ssl."),
    *("eventlet.green.socket.", "eventlet.green.ssl.", "eventlet.greenio."),
)
_CLIENTS: list[tuple[str, tuple[str, ...], Callable[[Variables], Iterator[Address]]]] = [
    ("http", ("urllib.request.", "http.client.", "requests.", "urllib3.", "httpx."), _http),
    ("smtp", ("smtplib.",), _smtp),
    ("redis", ("redis.",), _redis),
    ("postgres", ("psycopg.",), _postgres),
    ("connection", _SOCKETS, _connection),
]
