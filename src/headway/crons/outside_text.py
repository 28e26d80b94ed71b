"""The one way in for text from a job, a ping or `on_killed`: masked first, and then cut."""

import re

from headway.model.cron_runs import MAX_OUTPUT
from headway.model.redaction import redact

MAX_LINE = 200
"""For a host, a reason or a report of progress."""
LONGEST_SECRET = 4000
"""How far past a cut a secret is looked for."""
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;:?]*[mKA-Ghl]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
"""Colours, links, and the codes of progress bars. Any other code is kept, and shown as text."""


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
    # Colours go first, as one may stand between a secret and its name.
    return redact(_TERMINAL_CODES.sub("", text)).replace("\0", "\ufffd")  # PostgreSQL refuses NUL.
