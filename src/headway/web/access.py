"""Which routes need which token, once one is set."""

import re

_REPORT = re.compile(r"/api/v1/(reports|crons/[^/]+/runs(/[^/]+/(beat|finish))?)")


def is_open(path: str) -> bool:
    return path in ("/healthz", "/login", "/logout") or path.startswith(("/ping/", "/static/"))


def is_report(method: str, path: str) -> bool:
    """What workers and cron wrappers ask, for which `report_token` is enough."""
    if method == "GET":
        return path.startswith("/api/v1/drills/")
    return method == "POST" and _REPORT.fullmatch(path) is not None
