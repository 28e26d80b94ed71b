"""systemd's OnCalendar expressions. Several, on lines or between ";", are all due."""

import heapq
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from oncalendar import OnCalendarError, TzIterator

_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)"
_SHORTHAND = r"(minute|hour|dai|week|month|quarter|(semi-?|bi-?)?annual|year)ly\b"
_DATE = r"\S+[-~]\S+(\s+[A-Za-z]\S*)?\s*($|[;\n])"
_SIGNS = re.compile(rf"\s*(OnCalendar\b|{_WEEKDAY}|{_SHORTHAND}|{_DATE}|@\d)|.*:", re.IGNORECASE)


class _Field(NamedTuple):
    name: str
    lowest: int
    highest: int
    parent: str
    parent_lowest: int
    span: timedelta
    """The length of the parent's last value."""


_FIELDS = (
    _Field("day", 1, 31, "month", 1, timedelta(days=31)),
    _Field("hour", 0, 23, "day", 1, timedelta(days=1)),
    _Field("minute", 0, 59, "hour", 0, timedelta(hours=1)),
    _Field("second", 0, 59, "minute", 0, timedelta(minutes=1)),
)


def looks_like_one(expression: str) -> bool:
    return _SIGNS.match(expression) is not None


def _parts(expression: str) -> list[str]:
    lines = (re.sub(r"^\s*OnCalendar\s*=", "", line) for line in re.split(r"[;\n]", expression))
    return [" ".join(line.split()) for line in lines if line.strip()]


def _spelled_out(part: str) -> str:
    """Without the forms that systemd takes and the library does not."""
    if seconds := re.fullmatch(r"@(\d{1,10})", part):
        return f"{datetime.fromtimestamp(int(seconds[1]), UTC):%F %T} UTC"
    part = re.sub(r"(?i)^(semi-|bi-?)annually", "semiannually", part)
    # A fraction of a second is far less than any grace.
    part = re.sub(r"(:[^:\s]+:\d+)\.\d+(?=\s|$)", r"\1", part)
    # The library steps past the end of a range of one, and from the wrong end after "~".
    part = re.sub(r"\b(\d{1,4})\.\.(\d{1,4})/(0*[1-9]\d*)", _listed, part)
    return re.sub(r"(?i) utc$", " UTC", part)


def _listed(stepped: re.Match[str]) -> str:
    first, last, step = map(int, stepped.groups())
    return ",".join(map(str, range(first, last + 1, step))) or stepped[0]


def _steps(part: str) -> Iterator[tuple[_Field, list[tuple[int, int]]]]:
    """The fields that have steps with no end, each with their first values and their sizes."""
    time = next((word for word in part.split() if ":" in word), "")
    day = re.search(r"(?:^| )[\d*][^\s~]*-([^\s~-]+)(?= |$)", part)
    for field, text in zip(_FIELDS, [day[1] if day else "", *time.split(":")], strict=False):
        if found := re.findall(r"(?:^|,)(\d+)/(\d+)", text):
            yield field, [(int(first), int(step)) for first, step in found]


def _oversteps(part: str) -> bool:
    """As in "*:0/90", which systemd refuses, and the library would take for every hour."""
    return any(sum(each) > field.highest for field, steps in _steps(part) for each in steps)


def _moments(part: str, start: datetime) -> Iterator[datetime]:
    """Without those that systemd drops, or a timer that works would have missed runs.

    Where a step runs over the end of two fields at once, systemd keeps the remainder. So "*:0/7"
    goes from 22:56 to 23:00, but from 23:56 to 00:07.
    """
    remainders = [
        (field, min((first - field.highest - 1) % step for first, step in steps) + field.lowest)
        for field, steps in _steps(part)
        if all((field.highest - first) % step for first, step in steps)
    ]

    def is_dropped(moment: datetime, field: _Field, remainder: int) -> bool:
        if (
            getattr(moment, field.name) >= remainder
            or getattr(moment, field.parent) != field.parent_lowest
        ):
            return False
        lowest: dict[str, Any] = {
            each.name: each.lowest for each in _FIELDS[_FIELDS.index(field) :]
        }
        turn = moment.replace(**lowest)
        return next(TzIterator(part, turn - field.span - timedelta(seconds=1))) < turn

    for moment in TzIterator(part, start).iterator:  # Which keeps to the expression's own zone.
        if not any(is_dropped(moment, *each) for each in remainders):
            yield moment


def problem(expression: str) -> str | None:
    """In words that can follow `it is`."""
    for part in _parts(expression) or [""]:
        if _oversteps(part):
            return "not an OnCalendar expression: a step leads past the end of its field"
        try:
            next(TzIterator(_spelled_out(part), datetime(1970, 1, 2, tzinfo=UTC)))
        except (OnCalendarError, OSError, ValueError) as error:
            return f"not an OnCalendar expression: {_fault(part, error)}"
        except StopIteration:
            return "a schedule that never comes round"
    return None


def _fault(part: str, error: Exception) -> str:
    *others, last = part.split() or [""]
    if others and last[0].isalpha():
        try:
            TzIterator(_spelled_out(" ".join(others)), datetime.now(UTC))
        except (OnCalendarError, OSError, ValueError):
            pass
        else:
            return 'its last word is no time zone such as "Europe/Prague"'
    if re.search(r"\d\.\d", part) and "second" in str(error):
        return "steps and lists with fractions of a second are not supported"
    return str(error).lower()


def after(expression: str, start: datetime) -> Iterator[datetime]:
    """`start` has the zone of those that name none."""
    each = (_moments(_spelled_out(part), start) for part in _parts(expression))
    return heapq.merge(*each, key=datetime.timestamp)


def in_words(expression: str) -> str:
    return f"On the calendar {' and '.join(_parts(expression))}"
