"""The releases of each framework whose hooks the SDK knows."""

import re

_KNOWN = {"Celery": ((5, 3), 5), "Dramatiq": ((1, 17), 2), "RQ": ((1, 16), 3)}
"""The first release, and the last major one."""


def unknown(framework: str, version: str) -> str | None:
    """Why the SDK cannot follow a worker of this release; None if it can."""
    first, last = _KNOWN[framework]
    if first <= tuple(map(int, re.findall(r"\d+", version)[:2])) < (last + 1,):
        return None
    return f"it knows {framework} {first[0]}.{first[1]} to {last}.x, and this is {version}"
