"""JSON over HTTP to the Headway server, with the standard library alone."""

import _socket
import builtins
import encodings.idna  # noqa: F401  Or the first request would import it.
import json
import os
import socket
from importlib import import_module, util
from typing import Any
from urllib.parse import urlsplit

from headway.sdk import native
from headway.sdk.descriptors import Descriptor
from headway.sdk.host import server_url


def _own_http_client() -> Any:
    """A copy of `http.client` that no tracer or mock of the application's has patched.

    It goes without `ssl`, since gevent warns if that is imported before it patches.
    """

    def without_ssl(name: str, *details: Any) -> Any:
        if name == "ssl":
            raise ImportError(name)
        return __import__(name, *details)

    spec: Any = util.find_spec("http.client")
    module = util.module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": without_ssl}
    spec.loader.exec_module(module)
    return module


def _prepare_tls(url: str) -> None:
    """Here, not in a thread of ours: a fork during an import would hang the child's."""
    if url.lower().startswith("https:"):
        import_module("ssl")


_http = _own_http_client()
if os.name == "posix" and os.geteuid() == 0:
    _prepare_tls(server_url())  # It may change to a user who cannot read Python's files.


class Unreachable(Exception):
    """No usable answer came, or the server has a fault of its own. A later try may work."""


class Refused(Exception):
    """The server answered 4xx. The message is its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Keeps its connection alive, so it is for one thread at a time and for one process."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = url.rstrip("/") if url else server_url()
        _prepare_tls(self.url)
        self._headers = {"Content-Type": "application/json"}
        if token := (token or os.environ.get("HEADWAY_TOKEN", "")).strip():
            self._headers["Authorization"] = f"Bearer {token}"
        self._connection: _Connection | None = None

    def request(self, method: str, path: str, body: object = None, timeout: float = 5.0) -> Any:
        """Send `body` (as JSON, unless it is bytes) and return the decoded reply; None if empty.

        `timeout` bounds each wait on the socket.
        """
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            status, reply = self._exchange(method, path, data, timeout)
            if 200 <= status < 300:
                return json.loads(reply) if reply.strip() else None
        except (OSError, _http.HTTPException) as error:
            raise Unreachable(f"{self._shown()}: {error}") from None
        except ValueError:  # Its text may quote the token.
            reason = "the address or token is malformed, or the reply is not JSON"
            raise Unreachable(f"{self._shown()}: {reason}") from None
        if 400 <= status < 500:
            raise Refused(status, _message(status, reply))
        raise Unreachable(f"{self._shown()}: {_message(status, reply)}")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _exchange(
        self, method: str, path: str, data: bytes | None, timeout: float
    ) -> tuple[int, bytes]:
        connection = self._connection = self._connection or _Connection(self.url)
        reused = connection.is_open()
        try:
            return connection.exchange(method, path, data, self._headers, timeout)
        except BaseException as error:
            self.close()
            # A server may close an idle connection at any moment; that is no outage.
            if reused and isinstance(error, OSError) and not isinstance(error, TimeoutError):
                return self._exchange(method, path, data, timeout)
            raise

    def _shown(self) -> str:
        """The address without any password."""
        return self.url.rpartition("@")[2]


class _Connection:
    """It shares nothing with the application that it runs in, not even after a fork."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise _http.InvalidURL("the address must start with http:// or https://")
        self._prefix, is_tls = parts.path, parts.scheme == "https"
        self._tls = import_module("ssl").create_default_context() if is_tls else None
        usual_port = 443 if self._tls else 80
        self._line = _http.HTTPConnection(parts.hostname, parts.port or usual_port)
        self._line.default_port = usual_port
        self._descriptor: Descriptor | None = None

    def is_open(self) -> bool:
        if self._descriptor and not self._descriptor.is_ours():
            self.close()
        return self._line.sock is not None

    def exchange(
        self, method: str, path: str, data: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[int, bytes]:
        if self._line.sock is None:
            self._connect(timeout)
        self._line.sock.settimeout(timeout)
        self._line.request(method, self._prefix + path, data, headers)
        response = self._line.getresponse()
        return response.status, response.read()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor:
            descriptor.forget() if descriptor.is_ours() else descriptor.close()
        self._line.close()

    def _connect(self, timeout: float) -> None:
        line = self._line
        dial: Any = _dial_natively if native.in_own_thread() else socket.create_connection
        line.sock = dial((line.host, line.port), timeout)
        line.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            line.sock = self._tls.wrap_socket(line.sock, server_hostname=line.host)
        if os.name == "posix":  # Elsewhere a socket is no file.
            self._descriptor = Descriptor(line.sock.fileno(), line.sock.detach)


def _dial_natively(address: tuple[str, int], timeout: float) -> Any:
    """`socket.create_connection`, without the resolver that the application's greenlets share."""
    failure = OSError(f"{address[0]} has no address")
    for family, kind, protocol, _, found in _socket.getaddrinfo(*address, 0, socket.SOCK_STREAM):
        line = None
        try:
            line = native.unpatched("socket", "socket")(family, kind, protocol)
            line.settimeout(timeout)
            line.connect(found)
        except OSError as error:
            failure = error
            if line:
                line.close()
        else:
            return line
    raise failure


def _message(status: int, reply: bytes) -> str:
    try:
        return str(json.loads(reply)["error"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {status}"
