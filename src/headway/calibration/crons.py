"""A cron's usual duration and start delay, and the limits that follow. Pure."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from headway.calibration.faults import ONE_OFF
from headway.calibration.report import CronCalibration
from headway.calibration.suggest import round_up
from headway.calibration.usual import range_of
from headway.crons.schedule import slots_after
from headway.crons.settings import CronSettings
from headway.crons.slots import EARLY
from headway.model.cron_runs import Run
from headway.model.durations import DAY_S, say_duration
from headway.model.wording import counted

ENOUGH_RUNS = 5
MARGIN = 2
"""Wider than a queue's: `max_runtime` does not just warn, it ends the run."""
FLOOR_S = 60.0
"""A busy host can lose this much, however quick the job."""


def calibrate_cron(
    name: str, settings: CronSettings, runs: Sequence[Run], *, short: bool
) -> CronCalibration:
    runs = sorted((run for run in runs if run.state != "missed"), key=lambda run: run.started_at)
    succeeded = [run for run in runs if run.state == "succeeded"]
    # Failures are kept for longer than successes, and the gaps between them are no delays.
    recent = [run for run in runs if succeeded and run.started_at >= succeeded[0].started_at]
    # A ping with no start has no duration.
    durations = [took for run in succeeded if (took := run.latest_at - run.started_at) > 0]
    delays = _delays(settings, recent)
    duration = range_of((seconds, 1) for seconds in _usual(durations))
    delay = range_of((seconds, 1) for seconds in _usual(delays))
    needs_runs = max(0, ENOUGH_RUNS - len(succeeded))
    suggested = {}
    if duration and (short or not needs_runs):
        suggested["max_runtime_s"] = round_up(max(MARGIN * duration.max_s, FLOOR_S))
    if delay and (short or not needs_runs):
        floor = min(settings.grace, FLOOR_S)
        suggested["grace_s"] = round_up(max(MARGIN * delay.max_s, floor))
    return CronCalibration(
        name=name,
        runs=len(succeeded),
        duration=duration,
        start_delay=delay,
        needs_runs=needs_runs,
        present={"max_runtime_s": settings.max_runtime, "grace_s": settings.grace},
        suggested=suggested,
        notes=list(_notes(suggested, durations, delays, runs)),
    )


def _usual(values: Sequence[float]) -> list[float]:
    """All but the rare ones that are far above the rest."""
    if len(values) < 3:
        return list(values)
    ordinary = sorted(values, reverse=True)[max(1, len(values) // 10)]
    return [value for value in values if value <= max(ONE_OFF * ordinary, FLOOR_S / MARGIN)]


def _delays(settings: CronSettings, runs: Sequence[Run]) -> list[float]:
    if every := settings.every:
        # As for missed slots, `every` counts from the end of the run before.
        return [max(0.0, b.started_at - a.latest_at - every) for a, b in pairwise(runs)]
    # A further start after one slot was made by hand.
    first: dict[float, float] = {}
    for run in runs:
        if (slot := _slot_before(settings, run.started_at + EARLY)) is not None:
            first.setdefault(slot, max(0.0, run.started_at - slot))
    return list(first.values())


def _slot_before(settings: CronSettings, instant: float) -> float | None:
    for back in (120, 3600, DAY_S) if settings.schedule else ():
        slots = slots_after(settings.schedule or "", settings.timezone, instant - back)
        if passed := list(takewhile(lambda slot: slot <= instant, slots)):
            return passed[-1]
    return None


def _notes(
    suggested: dict[str, float], durations: list[float], delays: list[float], runs: Sequence[Run]
) -> Iterator[str]:
    for key, values, what in (
        ("max_runtime_s", durations, "the suggested max_runtime would have ended {}"),
        ("grace_s", delays, "the suggested grace would have called {} missed"),
    ):
        if over := [value for value in values if value > suggested.get(key, value)]:
            told = what.format(counted(len(over), "run"))
            yield f"Left out as unusual, at up to {say_duration(max(over))}: {told}."
    if ended := sum(run.state == "timed_out" for run in runs):
        yield f"{counted(ended, 'run')} timed out, and may have needed longer than any shown here."
