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
_TYPE = re.compile(r"\W{0,5}([A-Za-z_][\w.]*(?:(?:::|\\)\w+)*)(?:[:(]|\)|$)")
_VALUES = re.compile(r"""'[^']*'|"[^"]*"|\S*[@/=]\S*""")
_LINE = re.compile(r":\d+")


def service_named_in(error: str | None) -> str | None:
    """The host and port in the text of a network error, as a jobs table may hold it."""
    if error and _NETWORK.search(error) and (address := _ADDRESS.search(error)):
        return ":".join(filter(None, address.groups()))
    return None


@lru_cache(1024)
def without_numbers(error: str) -> str:
    """Errors that differ only in an id or a number are one error."""
    return _NUMBER.sub("", error)


def error_type(error: str) -> str:
    """Such as "KeyError" for "KeyError: 'email'". Without a type, the first few words."""
    if named := _TYPE.match(error):
        return named[1]
    return " ".join(without_numbers(_VALUES.sub("", error.partition(": ")[0])).split()[:4])


@lru_cache(4096)
def error_kind(error: str | None, where: str | None = None) -> str:
    """Its type and place. The line's number is left out, as any deploy may shift it."""
    kind = error_type(error) if error else ""
    return f"{kind} at {_LINE.sub('', where)}" if where else kind
