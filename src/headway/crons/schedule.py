"""Schedules in a time zone: cron's, with or without seconds, and systemd's OnCalendar.

Instants are epoch seconds.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Container, Iterator
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from headway.crons import calendars
from headway.model.durations import DAY_S, parse_duration

LONGEST = 1000
_EPOCH = date(1970, 1, 1).toordinal()
_DAYS_AHEAD = 62
_LONGEST_SHIFT_S = 3 * 3600
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EVERY = re.compile(r"\s*@every\b(.*)", re.IGNORECASE | re.DOTALL)


def interval_of(expression: str) -> float | None:
    """That of "@every 90s", which stands for the setting `every`. None for anything else."""
    try:
        return parse_duration(found[1]) if (found := _EVERY.match(expression)) else None
    except ValueError:
        return None


@lru_cache(maxsize=20_000)
def _cron_fields(expression: str) -> tuple[str, ...] | None:
    """Five, or six with the seconds first. None for an OnCalendar expression."""
    if calendars.looks_like_one(expression):
        return None
    fields = _MACROS.get(expression.strip().lower(), expression).split()
    if len(fields) == 7 and fields[6] == "*":
        fields.pop()  # Quartz's year.
    days = (len(fields) - 3, len(fields) - 1) if len(fields) > 5 else range(5)
    return tuple("*" if field == "?" and n in days else field for n, field in enumerate(fields))


def schedule_problem(expression: str) -> str | None:
    """What is wrong with a schedule, if anything, in words that can follow `it is`."""
    if len(expression) > LONGEST:
        return f"longer than {LONGEST} characters"
    if expression.strip().lower() == "@reboot":
        return "no schedule that could be missed: leave the key out"
    if _EVERY.match(expression):
        return None if interval_of(expression) else 'no interval: write one such as "@every 1h30m"'
    if (fields := _cron_fields(expression)) is None:
        return calendars.problem(expression)
    if problem := _dialect_problem(fields):
        return f"not a cron schedule: {problem}"
    try:
        next(CronSim(" ".join(fields), datetime(2024, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        return f"not a cron schedule: {str(error).lower()}"
    except StopIteration:
        return "a schedule that never comes round"
    return None


def _dialect_problem(fields: tuple[str, ...]) -> str | None:
    """Names what other schedulers accept, and Headway does not."""
    if fields and re.match("(CRON_)?TZ=", fields[0]):
        return "its zone belongs in the setting timezone"
    if len(fields) not in (5, 6, 7):
        return (
            "write five fields (minute, hour, day of month, month, day of week), six with the "
            f"seconds first, an OnCalendar expression, @every, or one of {', '.join(_MACROS)}"
        )
    if len(fields) == 7 or (
        len(fields) == 6 and (fields[4] == "?" or re.match(r"\d{4}", fields[5]))
    ):
        return "a field for the year is not supported, and of six fields the first is the second"
    if re.search(r"\dW", fields[-3], re.IGNORECASE):
        return 'the nearest weekday ("W") is not supported'
    if any(re.match(r"H\b|.*~", field) for field in fields):
        return 'a random time ("H" or "~") is not supported: give its earliest time, and a grace'
    return None


def zone_problem(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return f'"{name[:60]}" is not a time zone: write one such as "Europe/Prague" or "UTC"'
    return None


@cache
def _zone(name: str) -> ZoneInfo:
    """ZoneInfo itself keeps only eight, and reads the others from disk each time."""
    return ZoneInfo(name)


def offset_of(zone: str, instant: float) -> float:
    """How many seconds its clocks are ahead of UTC."""
    offset = datetime.fromtimestamp(instant, _zone(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def slots_after(expression: str, zone: str, instant: float) -> Iterator[float]:
    """The times at which the job is due, strictly after `instant`."""
    start, fields = datetime.fromtimestamp(instant, _zone(zone)), _cron_fields(expression)
    moments = CronSim(" ".join(fields), start) if fields else calendars.after(expression, start)
    # Schedulers with seconds differ on a fixed time that repeats, so it is expected only once.
    once = fields and len(fields) == 6 and not fields[2].startswith("*")
    for moment in moments:
        # From the second pass of a repeated hour, the libraries offer a time of the first.
        if moment.timestamp() > instant and not (once and moment.fold):
            instant = moment.timestamp()
            yield instant


def next_slot(expression: str, zone: str, instant: float) -> float:
    """Infinite if there is none."""
    slot = _slot_after(expression, zone, instant // 60 * 60)
    return slot if slot > instant else _slot_after(expression, zone, instant // 1)


@lru_cache(maxsize=50_000)
def _slot_after(expression: str, zone: str, instant: float) -> float:
    """Most slots are whole minutes, and many crons share a schedule."""
    slot = _plain_slot_after(expression, zone, instant)
    return slot or next(slots_after(expression, zone, instant), math.inf)


def _plain_slot_after(expression: str, zone: str, instant: float) -> float | None:
    """Ten times as fast, for five fields. None if the slot is far off or the clocks change."""
    if len(fields := _cron_fields(expression) or ()) != 5:
        return None
    rule, times = _parsed(fields), _times_of_day(*fields[:2])
    offset = offset_of(zone, instant)
    today, seconds = divmod(instant + offset, DAY_S)
    later = bisect_right(times, seconds)
    for number in range(int(today) + (later == len(times)), int(today) + _DAYS_AHEAD):
        day = date.fromordinal(_EPOCH + number)
        if day.month in rule.months and rule.match_day(day):
            slot = number * DAY_S + times[later if number == today else 0] - offset
            around = (instant - _LONGEST_SHIFT_S, slot - _LONGEST_SHIFT_S, slot)
            return slot if all(offset_of(zone, at) == offset for at in around) else None
    return None


@lru_cache(maxsize=5000)
def _parsed(fields: tuple[str, ...]) -> CronSim:
    """To be read, and never advanced."""
    return CronSim(" ".join(fields), datetime(2024, 1, 1))


@lru_cache(maxsize=5000)
def _times_of_day(minute: str, hour: str) -> list[int]:
    rule = _parsed((minute, hour, "*", "*", "*"))
    return sorted(3600 * h + 60 * m for h in rule.hours for m in rule.minutes)


@lru_cache(maxsize=20_000)
def shortest_gap(expression: str) -> float:
    """Between two slots, or a minute if that is less."""
    if len(_cron_fields(expression) or ()) == 5:
        return 60.0
    slots = islice(slots_after(expression, "UTC", 0), 61)
    return min([60.0, *(later - earlier for earlier, later in pairwise(slots))])


@lru_cache(maxsize=20_000)
def minutes_of(expression: str) -> Container[int]:
    """No slot is in any other minute of the hour."""
    fields = _cron_fields(expression)
    return _parsed(fields).minutes if fields else range(60)


@lru_cache(maxsize=20_000)
def in_words(expression: str) -> str:
    if (fields := _cron_fields(expression)) is None:
        return calendars.in_words(expression)
    return _parsed(fields).explain()
