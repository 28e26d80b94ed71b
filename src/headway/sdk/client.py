"""JSON over HTTP to the Headway server, with the standard library alone."""

import http.client
import json
import os
from typing import Any
from urllib.parse import urlsplit

from headway.sdk.host import server_url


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
        self._headers = {"Content-Type": "application/json"}
        if token := (token or os.environ.get("HEADWAY_TOKEN", "")).strip():
            self._headers["Authorization"] = f"Bearer {token}"
        self._connection: http.client.HTTPConnection | None = None
        self._prefix = ""

    def request(self, method: str, path: str, body: object = None, timeout: float = 5.0) -> Any:
        """Send `body` (as JSON, unless it is bytes) and return the decoded reply; None if empty.

        `timeout` bounds each wait on the socket.
        """
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            status, reply = self._exchange(method, path, data, timeout)
            if 200 <= status < 300:
                return json.loads(reply) if reply.strip() else None
        except (OSError, http.client.HTTPException) as error:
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
        connection = self._connection = self._connection or self._connect()
        reused = connection.sock is not None
        try:
            connection.timeout = timeout
            if reused:
                connection.sock.settimeout(timeout)
            connection.request(method, self._prefix + path, data, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
        except BaseException as error:
            self.close()
            # A server may close an idle connection at any moment; that is no outage.
            if reused and isinstance(error, OSError) and not isinstance(error, TimeoutError):
                return self._exchange(method, path, data, timeout)
            raise

    def _connect(self) -> http.client.HTTPConnection:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise http.client.InvalidURL("the address must start with http:// or https://")
        self._prefix = parts.path
        if parts.scheme == "https":
            return http.client.HTTPSConnection(parts.hostname, parts.port or 443)
        return http.client.HTTPConnection(parts.hostname, parts.port or 80)

    def _shown(self) -> str:
        """The address without any password."""
        return self.url.rpartition("@")[2]


def _message(status: int, reply: bytes) -> str:
    try:
        return str(json.loads(reply)["error"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {status}"
