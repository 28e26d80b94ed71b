"""Whether a start runs, waits or is skipped, on a cron that allows no overlap. All pure.

A skip needs proof of life: a beat or a finish that came after the start did. A run that was heard
a second earlier may be dead by now, and this start its retry.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headway.crons import rules
from headway.crons.messages import Start
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Run
from headway.model.durations import say_duration

LONGEST_WAIT = 3
"""Times `dead_after`. A silent run lasts so long only while heartbeats cannot be read."""


class Go:
    pass


class Wait:
    pass


@dataclass(frozen=True)
class Skip:
    reason: str


def decide(
    start: Start, settings: CronSettings, holders: Sequence[Run], heard: Sequence[Run], now: float
) -> Go | Wait | Skip:
    """`heard` must include every run that has ended while this start waited."""
    since = start.waiting_since or now
    for run in holders:
        if _beat_at(run) > since:
            return Skip(_going(run, now))
    for run in heard:
        if rules.did_its_work_after(run, since):
            return Skip(f"a run{_where(run)} was going, and has finished")
    if not holders:
        return Go()
    holder = max(holders, key=_beat_at)
    silence = say_duration(max(0.0, now - _beat_at(holder)))
    if not start.can_wait:
        # Such a client may take a slow reply for an outage, and run: it must be told at once.
        return Skip(f"{_going(holder, now)}, and was last heard {silence} ago")
    if now - since <= LONGEST_WAIT * (holder.dead_after or settings.dead_after):
        return Wait()
    # Or waiting starts would pile up on their hosts for as long as the outage lasts.
    if settings.unreachable == "run":
        return Go()
    return Skip(f'heartbeats cannot be read for a run{_where(holder)}, and unreachable is "skip"')


def _beat_at(run: Run) -> float:
    return run.last_beat_at or run.started_at


def _going(run: Run, now: float) -> str:
    return f"a run{_where(run)} has been going for {say_duration(max(0.0, now - run.started_at))}"


def _where(run: Run) -> str:
    return f" on {run.host}" if run.host else ""
