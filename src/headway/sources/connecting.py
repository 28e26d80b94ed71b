"""Says which hop failed on the way to a server."""

import socket
import ssl
from collections.abc import Iterator, Mapping

from headway.model.redaction import redact
from headway.sources.base import Hop, Unreadable

# The first that fits wins.
_SOCKET_HOPS: dict[type[BaseException], Hop] = {
    socket.gaierror: "name lookup failed",
    ConnectionRefusedError: "connection refused",
    TimeoutError: "timed out",
    ssl.SSLEOFError: "connection lost",
    ssl.SSLError: "TLS failed",
    ConnectionError: "connection lost",
    PermissionError: "permission denied",
}


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it. Drivers wrap what a socket raises in types of their own."""
    while error:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def hop_by_type(error: BaseException, own: Mapping[type[BaseException], Hop] | None = None) -> Hop:
    """What the socket said, or else what the driver's `own` types say."""
    for hops in (_SOCKET_HOPS, own or {}):
        for cause in causes(error):
            for kind, hop in hops.items():
                if isinstance(cause, kind):
                    return hop
    return "failed"


def unreadable(place: str, hop: Hop, error: BaseException, timeout: float) -> Unreadable:
    if hop == "timed out":
        return Unreadable(f"{place}: {hop} after {timeout:g} s", hop)
    words = redact(str(error).strip().partition("\n")[0])[:200]
    return Unreadable(f"{place}: {hop} ({words})", hop)
