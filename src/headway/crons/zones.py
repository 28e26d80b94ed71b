"""Notices that a cron's host keeps another time zone than its settings say."""

import math
from collections.abc import Iterator
from functools import lru_cache

from headway.crons.schedule import minutes_of, next_slot, offset_of
from headway.crons.slots import EARLY
from headway.model.durations import say_duration

LATENESS = 60.0
"""A start that is this late is still on time in the other zone."""
_CHANGES_EVERY_S = 900
"""A zone's offset changes only at a multiple of this."""
_LIKELY = [
    "UTC",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "Asia/Dubai",
    "Asia/Kolkata",
    "Asia/Singapore",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Pacific/Auckland",
    *(f"Etc/GMT{hours:+d}" for hours in range(-14, 13)),
]


@lru_cache(maxsize=20_000)
def zone_hint(schedule: str, zone: str, started_at: float, grace: float) -> str | None:
    """Advice, if a start that was out of time would have been punctual in another zone."""

    def punctual(name: str, lateness: float) -> bool:
        return next_slot(schedule, name, started_at - lateness) <= started_at + EARLY

    if punctual(zone, grace):
        return None
    own = offset_of(zone, started_at)
    near = [(own - offset, name) for offset, name in _near_a_slot(schedule, started_at)]
    near.sort(key=lambda each: (abs(each[0]), _LIKELY.index(each[1])))
    fitting = ((shift, name) for shift, name in near if shift and punctual(name, LATENESS))
    if not (found := next(fitting, None)):
        return None
    shift, best = found
    sign, (hours, minutes) = "-" if own < shift else "+", divmod(abs(own - shift) // 60, 60)
    return (
        f"The last run began {say_duration(abs(shift))} "
        f"{'after' if shift > 0 else 'before'} its time in {zone}, which is on time at "
        f"UTC{sign}{hours:02.0f}:{minutes:02.0f}. If its host keeps that time, set timezone to "
        f'the host\'s zone, such as "{best}".'
    )


def _near_a_slot(schedule: str, started_at: float) -> Iterator[tuple[float, str]]:
    """The zones whose clocks then showed about the time of a slot, found with few searches."""
    minutes = minutes_of(schedule)
    first, last = started_at - LATENESS, started_at + EARLY
    spanned = range(int(first // 60), int(last // 60) + 1)
    for part, zones in _offsets(started_at // _CHANGES_EVERY_S).items():
        if not any((minute + part) % 60 in minutes for minute in spanned):
            continue
        slot = -math.inf
        for offset, name in zones:
            if slot <= first + offset:
                slot = next_slot(schedule, "UTC", first + offset)
            if slot <= last + offset:
                yield offset, name


@lru_cache(maxsize=5000)
def _offsets(period: float) -> dict[int, list[tuple[float, str]]]:
    """The likely zones from west to east, by the minutes in their offsets."""
    grouped: dict[int, list[tuple[float, str]]] = {}
    for offset, name in sorted((offset_of(z, period * _CHANGES_EVERY_S), z) for z in _LIKELY):
        grouped.setdefault(int(offset // 60 % 60), []).append((offset, name))
    return grouped
