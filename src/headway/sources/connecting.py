"""Connects within a time limit, and says which hop failed."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from headway.model.redaction import redact
from headway.sources.base import Unreadable

T = TypeVar("T")

TIMED_OUT = "timed out"
# Drivers tell these apart only in words. The first match wins.
_HOPS = {
    "name lookup failed": r"not known|name resolution|resolve host|translate host|no address",
    "connection refused": r"connection refused",
    "login refused": r"authenticat|password|noauth|wrongpass|pg_hba|role .* does not exist",
    "permission denied": r"permission|denied|noperm",
    TIMED_OUT: r"timeout|timed out|interrupted|max_statement_time|execution time exceeded",
    "TLS failed": r"\[ssl|certificate",
    "connection lost": r"closed|reset by|broken pipe|lost connection|gone away|terminating",
}


def within(timeout: float, connect: Callable[[], T]) -> T:
    """Raises TimeoutError. No driver's own timeout covers the name lookup, so use a thread."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(connect())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="headway-connect", daemon=True).start()
    return outcome.result(timeout)


def failed_hop(error: BaseException) -> str:
    words = f"{type(error).__name__} {_first_line(error)}"
    return next((hop for hop, signs in _HOPS.items() if re.search(signs, words, re.I)), "failed")


def unreadable(place: str, error: BaseException, timeout: float) -> Unreadable:
    hop = failed_hop(error)
    if hop == TIMED_OUT:
        return Unreadable(f"{place}: {hop} after {timeout:g} s")
    return Unreadable(f"{place}: {hop} ({redact(_first_line(error))[:200]})")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
