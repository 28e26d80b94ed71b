"""The clock for late starts: when a cron is due, and which slots it has missed. All pure."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from headway.crons.schedule import next_slot, shortest_gap, slots_after
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Cron, Run
from headway.model.durations import say_duration

EARLY = 15.0
"""A start this long before a slot belongs to it: the hosts' clocks differ."""
DELIVERY = 5.0
"""The least time that clients get, after an outage, to deliver the reports they kept."""
BACKLOG = 100
"""The most missed slots that are recorded at once."""
LAUNCH_MARGIN = 1e-4
"""An instant that is this share of `every` short of a launch counts as that launch."""


def plan(settings: CronSettings) -> str:
    """Changes when the slots do. Empty for a cron that has none."""
    if settings.schedule:
        return f"{settings.schedule} {settings.timezone}"
    return f"every {settings.every}" if settings.every else ""


def early(settings: CronSettings) -> float:
    gap = shortest_gap(settings.schedule) if settings.schedule else settings.every
    return min(EARLY, gap / 2) if gap else EARLY


def slot_after(settings: CronSettings, instant: float) -> float:
    """Infinite for a cron that has no slots."""
    if settings.schedule:
        return next_slot(settings.schedule, settings.timezone, instant)
    return instant + (settings.every or math.inf)


def following_slot(settings: CronSettings, started_at: float) -> float:
    """The slot after the one that a start belongs to."""
    return slot_after(settings, started_at + (early(settings) if settings.schedule else 0))


def launch_after(settings: CronSettings, instant: float) -> float:
    """When a scheduler starts the cron. `every` counts from the epoch, so that all hosts agree."""
    if settings.every:
        return round((math.floor(instant / settings.every + LAUNCH_MARGIN) + 1) * settings.every, 3)
    return slot_after(settings, instant)


def slots_met(settings: CronSettings, started_at: float) -> tuple[float, float]:
    """The earliest and the latest slot for which this start was in time."""
    return started_at - settings.grace, started_at + (settings.every or early(settings))


def marks(settings: CronSettings, runs: Sequence[Run]) -> list[float]:
    """The instants that show the cron to be on time.

    `every` also counts from a run's own end, or a loop that sleeps between runs would be late.
    """
    starts = [run.asked_at for run in runs if run.state != "missed"]
    ends = [run.latest_at for run in runs if run.state in ("succeeded", "failed")]
    return starts + ends if settings.every else starts


def judge(
    settings: CronSettings, cron: Cron, runs: Sequence[Run], heard_since: float, now: float
) -> tuple[Cron, list[Run], float]:
    """Return the cron with its cursor moved on, the runs newly missed, and when to look again."""
    last = max((run for run in runs if run.began), key=lambda run: run.started_at, default=None)
    # A wrapper keeps its report through an outage, unless its pod ends. A ping is sent once.
    may_be_lost = (not last.beats or last.is_in_a_pod) if last else settings.ping_id is not None
    seen = marks(settings, runs)
    missed: deque[Run] = deque(maxlen=BACKLOG)
    for slot, cursor, met in _walk(settings, cron.judged_until, seen, now):
        deadline = slot + settings.grace
        unheard = not met and heard_since > slot - early(settings)
        if unheard:
            deadline = max(deadline, heard_since + max(settings.grace, DELIVERY))
        if not met and cron.waiting_at:  # The start that waits may be this slot's.
            deadline = max(deadline, cron.waiting_at + DELIVERY)
        if now <= deadline:
            return cron, list(missed), deadline
        if unheard and may_be_lost:
            cron = replace(cron, excused_slot=slot)
        elif not met:
            missed.append(_missed(settings, cron.name, slot))
        cron = replace(cron, judged_until=cursor)
    return cron, list(missed), math.inf


def _walk(
    settings: CronSettings, cursor: float, seen: list[float], now: float
) -> Iterator[tuple[float, float, bool]]:
    """Yield each slot after the cursor, the cursor once it is judged, and whether it was met."""
    if settings.schedule:
        before = early(settings)
        for slot in slots_after(settings.schedule, settings.timezone, cursor):
            yield slot, slot, any(slot - before <= at <= slot + settings.grace for at in seen)
    elif settings.every:
        cursor = max(cursor, now - settings.grace - (BACKLOG + 1) * settings.every)
        while True:
            slot = cursor + settings.every
            in_time = [at for at in seen if cursor < at <= slot + settings.grace]
            cursor = max(in_time, default=slot)
            yield slot, cursor, bool(in_time)


def _missed(settings: CronSettings, name: str, slot: float) -> Run:
    reason = f"no run began within {say_duration(settings.grace)}"
    return Run(
        name, f"missed-{slot * 1000:.0f}", "missed", slot, slot + settings.grace, reason=reason
    )
