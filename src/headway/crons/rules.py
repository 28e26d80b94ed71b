"""How a run ends: by the heartbeat clock, the run-time clock, or its own report. All pure."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from headway.crons import slots
from headway.crons.messages import Finish
from headway.crons.settings import CronSettings
from headway.model.cron_runs import BeatReception, OnKilledState, Run, State
from headway.model.durations import say_duration
from headway.sdk.cron.statuses import say_status

UNSCHEDULED = 86400.0
"""Stands in for the next slot of a cron that has none."""
OWN_REPORT = 1.0
"""A run that beats watches its own run time, and gets this long to report it, with its output."""
DIED = "its worker died"
CLOCK_ERROR = 0.25
"""Times that are worked out from a client's ages are off by as long as its request took."""


def next_due(run: Run, settings: CronSettings) -> float:
    slot = slots.following_slot(settings, run.started_at)
    return slot if math.isfinite(slot) else run.started_at + UNSCHEDULED


def _silence_ends(run: Run, hearing: BeatReception) -> float:
    if run.dead_after is None:
        return math.inf
    return max(run.last_beat_at or run.started_at, hearing.beats_since) + run.dead_after


def _time_ends(run: Run, settings: CronSettings, hearing: BeatReception) -> float:
    if run.steps and (run.is_waiting or (run.is_scheduled and not settings.max_runtime)):
        return math.inf
    if settings.max_runtime:
        limit = run.started_at + settings.max_runtime + (OWN_REPORT if run.beats else 0)
    else:
        limit = math.inf if run.beats else next_due(run, settings) + settings.grace
    if hearing.reports_since <= run.started_at:
        return limit
    # It may have finished in time, with nobody to tell.
    return max(limit, hearing.reports_since + max(run.dead_after or settings.grace, slots.DELIVERY))


def deadline(run: Run, settings: CronSettings, hearing: BeatReception) -> float:
    """When a running or revived run is given up, if nothing more is heard."""
    return min(_silence_ends(run, hearing), _time_ends(run, settings, hearing))


def given_up(run: Run, settings: CronSettings, hearing: BeatReception, now: float) -> Run:
    """The record of a run that is past its deadline."""
    if run.dead_after and _silence_ends(run, hearing) <= _time_ends(run, settings, hearing):
        reason = f"no heartbeat for {say_duration(run.dead_after)}"
        if run.steps and run.is_scheduled:
            reason = DIED if run.steps.died else f"{DIED} or is cut off, with {reason}"
        elif run.is_in_a_pod and hearing.reports_since > (run.last_beat_at or run.started_at):
            reason += ", but Headway was down at first, so its pod may have finished unheard"
            return replace(end(run, settings, "killed", reason, now), doubtful=True)
        return end(run, settings, "killed", reason, now)
    if settings.max_runtime:
        reason = f"no finish within max_runtime ({say_duration(settings.max_runtime)})"
    else:
        reason = f"no finish within {say_duration(now - run.started_at)}"
    doubtful = not run.beats and hearing.reports_since > run.started_at
    return replace(end(run, settings, "timed_out", reason, now), doubtful=doubtful)


def end(run: Run, settings: CronSettings, state: State, reason: str | None, at: float) -> Run:
    # A ping client is never stopped, so it may still be using what the hook would release.
    cut_short = state in ("killed", "timed_out") and run.beats
    if run.is_scheduled:  # Nor is a scheduler's task.
        cut_short = state == "killed"
    hook: OnKilledState | None = "due" if cut_short and settings.on_killed else None
    return replace(run, state=state, finished_at=max(at, run.started_at), reason=reason, hook=hook)


def reported(run: Run, settings: CronSettings, report: Finish, now: float) -> Run:
    """The record after the run's own report. A final state stays as it is."""
    at = now - report.finished_ago_s
    # The first report replaces what the beats brought, and a repeat changes nothing.
    is_repeat = run.has_reported and run.state in ("succeeded", "failed")
    output = (run.output or report.output) if is_repeat else (report.output or run.output)
    if run.state == "running":
        reason = report.reason or (
            say_status(report.exit_code) if report.state == "failed" else None
        )
        run = replace(end(run, settings, report.state, reason, at), ended_itself=True)
    if run.state == report.state and run.exit_code is None:
        run = replace(run, exit_code=report.exit_code)
    if (run.state != report.state or run.revived) and run.late_state is None:
        run = replace(run, late_state=report.state, late_at=at, late_exit_code=report.exit_code)
    progress = report.progress or run.progress
    return replace(run, output=output, progress=progress)


def is_exclusive(run: Run, settings: CronSettings) -> bool:
    return settings.overlap == "skip" and not run.may_overlap


def must_stop(run: Run, settings: CronSettings, newest: int, idle: float, now: float) -> bool:
    """A killed run may go on, within its limits, until another takes its place.

    The fault may be the network's.
    """
    if run.state != "killed":
        return run.state == "timed_out"
    overdue = now > run.started_at + (settings.max_runtime or math.inf) + OWN_REPORT
    replaced = newest > (run.fence or 0) and is_exclusive(run, settings)
    return replaced or overdue or idle > (settings.progress_timeout or math.inf)


def last_alive(run: Run) -> float:
    """The last moment at which the run is known to have been going."""
    own_end = run.state in ("succeeded", "failed")
    ended_at = run.late_at or (run.latest_at if own_end else run.started_at)
    return max(ended_at, run.last_beat_at or 0)


def did_its_work_after(run: Run, instant: float) -> bool:
    return (run.late_state or run.state) in ("succeeded", "failed") and last_alive(run) > instant


def overlapping(run: Run, until: float, others: Sequence[Run]) -> list[Run]:
    """Those that were going between the run's start and `until`."""
    return [
        other
        for other in others
        if other.started_at + CLOCK_ERROR < until
        and run.started_at + CLOCK_ERROR < last_alive(other)
    ]
