"""The limits of the report format, which the server enforces."""

import json
import math
from typing import Any

Json = dict[str, Any]

MAX_BYTES = 900_000
MAX_NAME = 255
MAX_COUNT = 2**40
MAX_SECONDS = 1e11
MAX_QUEUES = 1000
MAX_RUNNING = 1000
MAX_HOLDS = 200
MAX_NAMES = 100
"""Of a tally's tasks, dependencies and recovered jobs, and of throttled tasks."""
DROP_REASONS = 8
"""How many there are."""
MAX_FRAMES = 30
TOP_BUCKET = 160


def name(value: object) -> str:
    """Any value as a plain string that the server accepts."""
    if type(value) is str and len(value) <= MAX_NAME and value.isprintable():
        return value
    if isinstance(value, bytes):
        value = value.decode(errors="ignore")
    # str() of an enum of strings gives its member's name, and it is the value that names a queue.
    try:
        text = value if isinstance(value, str) else str(value)
    except Exception:
        text = type(value).__name__
    return text.encode(errors="ignore").decode().replace("\0", "")[:MAX_NAME]


def bucket(seconds: float) -> int:
    if not seconds > 0.001:
        return 0
    return round(min(TOP_BUCKET, 4 * math.log2(seconds * 1000)))


def encode(report: Json) -> bytes:
    """The report as JSON. One too large for a request loses its details, then some queues."""
    while len(data := json.dumps(report, separators=(",", ":")).encode()) > MAX_BYTES:
        report = _smaller(report)
    return data


def _smaller(report: Json) -> Json:
    queues = report["queues"]
    if any(len(tally.get("failures", ())) > MAX_NAMES for tally in queues.values()):
        return {**report, "queues": {queue: _halved(tally) for queue, tally in queues.items()}}
    counts = {
        queue: {key: value for key, value in tally.items() if isinstance(value, int | float)}
        for queue, tally in queues.items()
    }
    if counts == queues:
        counts = dict(list(counts.items())[: len(counts) // 2])
        report = {**report, "serves": None, "holds": None}
        report["running"] = report["running"][: len(report["running"]) // 2]
        if scheduled := report.get("scheduled"):
            report["scheduled"] = scheduled[: len(scheduled) // 2]
    return {**report, "queues": counts}


def _halved(tally: Json) -> Json:
    """The sample is at the end of the failures, so it is those with a ref that go."""
    failures = tally.get("failures", [])
    return {**tally, "failures": failures[-max(MAX_NAMES, len(failures) // 2) :]}
