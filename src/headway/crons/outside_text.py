"""The one way in for text from a job, a ping or `on_killed`: masked first, and then cut."""

from headway.model.cron_runs import MAX_OUTPUT
from headway.model.redaction import redact

MAX_LINE = 200
"""For a host, a reason or a report of progress."""
LONGEST_SECRET = 4000
"""How far past a cut a secret is looked for."""


def start_of(text: str | None, limit: int = MAX_LINE) -> str | None:
    return _masked((text or "")[: limit + LONGEST_SECRET])[:limit] or None


def end_of(text: str | None) -> str | None:
    text = (text or "")[-MAX_OUTPUT - 2 * LONGEST_SECRET :]
    masked = _masked(text)
    if len(text.encode(errors="replace")) >= MAX_OUTPUT:
        # It may have been cut, here or by the client, between a secret and what gives it away.
        masked = masked[masked.find("\n", 0, LONGEST_SECRET) + 1 or LONGEST_SECRET :]
    return masked[-MAX_OUTPUT:] or None


def _masked(text: str) -> str:
    return redact(text).replace("\0", "\ufffd")  # PostgreSQL refuses NUL.
