"""Durations: seconds as floats, parsed from settings and spoken in verdicts."""

import re
from typing import Annotated

Duration = Annotated[float, "duration"]
"""Marks a setting that is written like "90s" and held in seconds."""
DurationOrOff = Annotated[float, "duration or off"]
"""The same, or "off", which is held as 0."""

MINUTE_S, HOUR_S, DAY_S = 60.0, 3600.0, 86400.0

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_PART = r"([0-9]{1,12}(?:\.[0-9]{0,9})?|\.[0-9]{1,9}) ?(ms|s|m|h|d) ?"
LONGEST = 3660 * _UNITS["d"]


def parse_duration(text: str) -> float:
    """Read "500ms", "1.5h" or "1h30m". Raises ValueError with a message for the user."""
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text.strip()):
        raise ValueError(
            f'"{text[:40]}" is not a duration: write a number and a unit (ms, s, m, h or d), '
            'such as "30s" or "1.5h"'
        )
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if not 0 < seconds <= LONGEST:
        raise ValueError(f'"{text}" must be more than zero and at most 3660d')
    return seconds


def write_duration(seconds: float) -> str:
    """The form that a setting takes, in the largest unit that divides it."""
    millis = round(seconds * 1000)
    for unit in ("d", "h", "m", "s"):
        whole, rest = divmod(millis, round(_UNITS[unit] * 1000))
        if whole and not rest:
            return f"{whole}{unit}"
    return f"{millis}ms"


def say_duration(seconds: float) -> str:
    """A rounded form for sentences, such as "40 min"."""
    if 0 < seconds < 0.095:
        return f"{max(1, round(seconds * 1000))} ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    if round(seconds) < 120 and round(seconds) != 60:
        return f"{round(seconds)} s"
    minutes = round(seconds / 60)
    if minutes < 120 and minutes != 60:
        return f"{minutes} min"
    if seconds < 48 * 3600:
        return f"{round(seconds / 3600, 1):g} h"
    return f"{round(seconds / 86400, 1):g} days"
