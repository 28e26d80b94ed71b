"""Notices that a cron's host keeps another time zone than its settings say."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from headway.crons.schedule import next_slot
from headway.crons.slots import EARLY
from headway.model.durations import say_duration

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

    def shift(name: str) -> float:
        ours, theirs = (datetime.fromtimestamp(started_at, ZoneInfo(z)) for z in (zone, name))
        return (ours.replace(tzinfo=None) - theirs.replace(tzinfo=None)).total_seconds()

    if punctual(zone, grace):
        return None
    fitting = [name for name in _LIKELY if shift(name) and punctual(name, 60)]
    if not fitting:
        return None
    best = min(fitting, key=lambda name: abs(shift(name)))
    offset = datetime.fromtimestamp(started_at, ZoneInfo(best)).strftime("%z")
    return (
        f"The last run began {say_duration(abs(shift(best)))} "
        f"{'after' if shift(best) > 0 else 'before'} its time in {zone}, which is on time at "
        f"UTC{offset[:3]}:{offset[3:]}. If its host keeps that time, set timezone to the host's "
        f'zone, such as "{best}".'
    )
