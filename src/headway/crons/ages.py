"""Sentences that say how long ago something was, and stay true without a new verdict.

`ago` leaves a blank in the sentence, and `fill` puts in the age at the time of asking.
"""

import math

from msgspec.structs import replace

from headway.model.cron_status import CronStatus
from headway.model.durations import say_duration

_BLANK = "\ud800"
"""No text from a job can hold it, as it has no UTF-8."""
_STEADY_FROM_S, _STEP_S = 120.0, 30.0
"""From this age on, `say_duration` changes its words only at multiples of the step."""


def ago(instant: float) -> str:
    return f"{_BLANK}{instant!r}{_BLANK}"


def fill(draft: CronStatus, now: float) -> tuple[CronStatus, float]:
    """The status in words, and until when they stay the same."""
    summary, until = _filled(draft.summary, now)
    if not draft.notes:
        return replace(draft, summary=summary), until
    notes, untils = zip(*(_filled(note, now) for note in draft.notes), strict=True)
    return replace(draft, summary=summary, notes=notes), min(until, *untils)


def _filled(text: str, now: float) -> tuple[str, float]:
    parts, until = text.split(_BLANK), math.inf
    for index in range(1, len(parts), 2):
        age = now - float(parts[index])
        parts[index] = f"{say_duration(age)} ago" if age >= 1 else "just now"
        until = min(until, now + (-age % _STEP_S if age >= _STEADY_FROM_S else 0))
    return "".join(parts), until
