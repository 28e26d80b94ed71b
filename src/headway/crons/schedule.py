"""Cron expressions as Debian's cron reads them, in a time zone. Instants are epoch seconds."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def _fields(expression: str) -> str:
    return _MACROS.get(expression.strip().lower(), expression)


def schedule_problem(expression: str) -> str | None:
    """What is wrong with a cron expression, if anything, in words that can follow `it is`."""
    fields = _fields(expression)
    if fields.strip().lower() == "@reboot":
        return "no schedule that could be missed: leave the key out"
    # A sixth field means seconds to some programs and the year to others.
    if len(fields.split()) != 5 or len(fields) > 1000:
        return (
            "not a cron schedule: write five fields (minute, hour, day of month, "
            f"month, day of week) or one of {', '.join(_MACROS)}"
        )
    try:
        next(CronSim(fields, datetime(2024, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        return f"not a cron schedule: {str(error).lower()}"
    except StopIteration:
        return "a schedule that never comes round"
    return None


def zone_problem(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return f'"{name[:60]}" is not a time zone: write one such as "Europe/Prague" or "UTC"'
    return None


def slots_after(expression: str, zone: str, instant: float) -> Iterator[float]:
    """The times at which the job is due, strictly after `instant`."""
    for moment in CronSim(_fields(expression), datetime.fromtimestamp(instant, ZoneInfo(zone))):
        # From the second pass of a repeated hour, cronsim offers a time of the first.
        if moment.timestamp() > instant:
            instant = moment.timestamp()
            yield instant


def next_slot(expression: str, zone: str, instant: float) -> float:
    """Infinite if there is none."""
    return _slot_after_minute(expression, zone, instant // 60)


@lru_cache(maxsize=50_000)
def _slot_after_minute(expression: str, zone: str, minute: float) -> float:
    """Slots are whole minutes, and each sweep and each page asks about all crons again."""
    return next(slots_after(expression, zone, 60 * minute), math.inf)


@lru_cache(maxsize=20_000)
def in_words(expression: str) -> str:
    return CronSim(_fields(expression), datetime(2024, 1, 1)).explain()
