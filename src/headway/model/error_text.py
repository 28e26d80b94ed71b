"""The little that is read out of a job's error, where a source has only its text."""

import re
from functools import lru_cache

_NETWORK = re.compile(r"connect|timed? ?out|unreachable|unavailable|not known|resolv", re.I)
_ADDRESS = re.compile(
    r"host=['\"]?([\w.-]+)['\"]?, port=(\d+)"
    # Not a time of day, nor a line of a source file.
    r"|\b([\w.-]*[a-z.][\w.-]*)(?<!\.(?:py|rb|js|ts|go|ex)):(\d{2,5})\b"
)
_NUMBER = re.compile(r"\b(?=[0-9a-f-]*\d)[0-9a-f-]+\b")


def service_named_in(error: str | None) -> str | None:
    """The host and port in the text of a network error, as a jobs table may hold it."""
    if error and _NETWORK.search(error) and (address := _ADDRESS.search(error)):
        return ":".join(filter(None, address.groups()))
    return None


@lru_cache(1024)
def without_numbers(error: str) -> str:
    """Errors that differ only in an id or a number are one error."""
    return _NUMBER.sub("", error)
