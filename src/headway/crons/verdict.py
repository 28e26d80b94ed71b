"""A cron's status, from its runs. All pure."""

import math
from collections.abc import Callable, Sequence
from typing import cast

from headway.crons import ages, slots
from headway.crons.messages import moment
from headway.crons.schedule import in_words
from headway.crons.scheduled import verdict as scheduled
from headway.crons.scheduled.verdict import Finding
from headway.crons.settings import CronSettings
from headway.crons.zones import zone_hint
from headway.model.cron_runs import BeatReception, Cron, Run
from headway.model.cron_status import CronCause, CronStatus
from headway.model.durations import say_duration
from headway.model.levels import Status

When = Callable[[float], str]

CRITICAL_SKIPS = 3
_OWN_ENDS = ("succeeded", "failed")

_ADVICE: dict[CronCause, str] = {
    "failed": "Read its output: headway cron history {name} --output",
    "killed": "Look on its host for a reboot, a deploy or an out-of-memory kill. "
    "The cron is free for its next run; there is nothing to reset.",
    "timed_out": "Find where it stuck (headway cron history {name} --output), or raise the limit.",
    "missed": "Check that its host is up, that the scheduler there runs, "
    "and that the job can reach Headway.",
    "skipped": "See what holds the cron: headway cron history {name}. "
    "Give runs more time between them, or set max_runtime to end one that hangs.",
    "unreadable": "Check the Redis in [server] redis, and the server's log. "
    "No run is killed until heartbeats can be read again.",
}
_REVIVED_ADVICE = (
    "The run was frozen or cut off, not dead, and holds the cron until it ends. "
    "Look at its host and the network for the time of the silence."
)
_OUTLIVED_ADVICE = (
    "The run was frozen or cut off, not dead. Look at its host and the network for the time of "
    "the silence. The cron is free, and the next run that succeeds clears this."
)


def draft(
    settings: CronSettings, cron: Cron, runs: Sequence[Run], hearing: BeatReception, now: float
) -> CronStatus:
    """The status, with blanks for `ages.fill`.

    `runs` must include all that had not ended when the last success began. Whatever depends on
    `now` with no run under way must be known to `board._good_until`.
    """
    if scheduled.is_removed(cron):  # It is still shown if the config names it.
        runs = [run for run in runs if not run.is_scheduled]
    runs = sorted(runs, key=lambda run: (run.latest_at, run.started_at))
    running = [run for run in runs if run.state == "running"]
    ended = [run for run in runs if run.state != "running"]
    successes = [run for run in runs if run.state == "succeeded"]
    standing = [run for run in ended if not any(_clears(success, run) for success in successes)]
    told = [run for run in standing if scheduled.is_told_elsewhere(cron, run)]
    own = [run for run in standing if run not in told] if told else standing
    last_start = max((run.started_at for run in runs if run.has_started), default=None)
    trouble = _trouble(settings, own, ages.ago)
    finding = (
        scheduled.silence(cron, now)
        or scheduled.unsent(cron, own)
        or scheduled.long_wait(runs, now)
        or trouble
        or _unheard(running, hearing, now)
        or scheduled.aftermath(cron, told)
        or Finding("ok", None, _all_well(settings, running, successes, own, now))
    )
    last = standing or ended
    advice = finding.advice or (scheduled.advice_for(finding.run) if finding.run else None)
    if finding.cause and not advice:
        advice = _ADVICE[finding.cause].format(name=cron.name)
    dated = _trouble(settings, own, _dated) if finding is trouble else None
    steps = about.steps if (about := finding.run or next(reversed(running), None)) else None
    running = [run for run in running if not run.is_waiting]
    revived = [run for run in ended if _holds_again(run, cron, now)]
    if revived and finding.cause == "killed":
        finding = finding._replace(summary=f"{finding.summary} It is beating again.")
        advice = _REVIVED_ADVICE
    elif finding.cause == "killed" and finding.run and finding.run.late_state in _OWN_ENDS:
        late = finding.run.late_state
        finding = finding._replace(summary=f"{finding.summary} It later reported that it {late}.")
        advice = _OUTLIVED_ADVICE
    running += revived
    entry = cron.entry if cron.registered else None
    latest = [*successes[-1:], *standing, *running]
    return CronStatus(
        name=cron.name,
        status=finding.status,
        cause=finding.cause,
        summary=finding.summary,
        advice=advice,
        dated_summary=dated.summary if dated else None,
        host=_host(standing, runs),
        schedule=_schedule(settings) or (entry.listing.words or None if entry else None),
        running=bool(running),
        progress=running[-1].progress if running else None,
        last_state=last[-1].state if last else None,
        last_run_at=moment(last_start),
        last_success_at=moment(successes[-1].finished_at) if successes else None,
        next_at=moment(_next_at(settings, cron, runs, now)),
        scheduler=cron.scheduler if entry else None,
        task=entry.listing.task or None if entry else None,
        queue=(steps and steps.queue_id) or (entry.queue_id if entry else None),
        stage=steps.stage if steps else None,
        told_under=finding.told_under,
        notes=_notes(settings, cron, standing, latest, last_start),
    )


def _host(standing: Sequence[Run], runs: Sequence[Run]) -> str | None:
    latest = reversed([*runs, *(_failures(standing) or standing)[-1:]])
    return next((run.host for run in latest if run.host), None)


def _holds_again(run: Run, cron: Cron, now: float) -> bool:
    silence = now - (run.last_beat_at or 0)
    return run.revived and run.fence == cron.fence and silence <= (run.dead_after or 0)


def _clears(success: Run, run: Run) -> bool:
    if run.state == "succeeded":
        return True
    if not run.began:
        return success.latest_at >= run.latest_at
    # An older run that ends well says nothing about a newer one. And a death that comes to light
    # after the next run has succeeded is still news.
    return success.started_at > run.started_at and (
        run.doubtful or success.latest_at >= run.latest_at
    )


def _failures(standing: Sequence[Run]) -> list[Run]:
    return [run for run in standing if run.state != "skipped" and not _may_have_passed(run)]


def _may_have_passed(run: Run) -> bool:
    return run.doubtful and (run.state != "killed" or run.late_state in (None, "succeeded"))


def _trouble(settings: CronSettings, standing: Sequence[Run], when: When) -> Finding | None:
    failures = _failures(standing)
    skips = scheduled.lasting_skips([run for run in standing if run.state == "skipped"])
    if len(failures) > settings.tolerate:
        streak = f" That makes {len(failures)} without a success." if len(failures) > 1 else ""
        cause = cast(CronCause, failures[-1].state)
        return Finding("critical", cause, _told(failures[-1], when) + streak, run=failures[-1])
    if skips:
        streak = f" That makes {len(skips)} without a success." if len(skips) > 1 else ""
        status: Status = "critical" if len(skips) >= CRITICAL_SKIPS else "warning"
        return Finding(status, "skipped", _told(skips[-1], when) + streak, run=skips[-1])
    if doubtful := [run for run in standing if _may_have_passed(run)]:
        if doubtful[-1].state == "killed":
            return Finding("warning", "killed", _told(doubtful[-1], when), run=doubtful[-1])
        doubt = " Headway was down for part of that time, so the ping may have been lost."
        return Finding("warning", "timed_out", _told(doubtful[-1], when) + doubt)
    return None


def _unheard(running: Sequence[Run], hearing: BeatReception, now: float) -> Finding | None:
    for run in running:
        silence = now - (run.last_beat_at or run.started_at)
        if run.dead_after and silence > run.dead_after and hearing.beats_since >= now:
            summary = (
                f"Heartbeats cannot be read, and a run was last heard {ages.ago(now - silence)}."
            )
            return Finding("unknown", "unreadable", summary)
    return None


def _all_well(
    settings: CronSettings,
    running: Sequence[Run],
    successes: Sequence[Run],
    standing: Sequence[Run],
    now: float,
) -> str:
    if running := [run for run in running if not run.is_waiting] or running[:1]:
        run = running[-1]
        if run.is_waiting:
            return scheduled.waiting(run, now)
        where = f" on {run.host}" if run.host else ""
        progress = f": {run.progress}" if run.progress else ""
        return f"Running{where} for {say_duration(max(0, now - run.started_at))}{progress}."
    if failures := _failures(standing):
        told = _told(failures[-1], ages.ago)
        return f"{told} That is {len(failures)} of {settings.tolerate} tolerated."
    if not successes:
        return "No run yet."
    run = successes[-1]
    took = f" and took {say_duration(took)}" if (took := run.latest_at - run.started_at) else ""
    return f"The last run succeeded {ages.ago(run.latest_at)}{took}."


def _told(run: Run, when: When) -> str:
    if run.state == "missed":
        return f"The run due {when(run.started_at)} was missed: {run.reason}."
    verbs = {"killed": "was killed", "timed_out": "timed out", "skipped": "was skipped"}
    where = f" on {run.host}" if run.host else ""
    reason = run.reason or (f"exit status {run.exit_code}" if run.exit_code else None)
    why = f": {reason}" if reason else ""
    return f"A run{where} {verbs.get(run.state, run.state)} {when(run.latest_at)}{why}."


def _dated(instant: float) -> str:
    return f"at {moment(instant):%H:%M:%S UTC on %d %b}"


def _schedule(settings: CronSettings) -> str | None:
    if settings.schedule:
        return f"{in_words(settings.schedule)} ({settings.timezone})"
    return f"Every {say_duration(settings.every)}" if settings.every else None


def _next_at(settings: CronSettings, cron: Cron, runs: Sequence[Run], now: float) -> float | None:
    if cron.entry and not slots.plan(settings):
        return cron.entry.listing.due_at
    seen = slots.marks(settings, runs)
    if settings.every and not settings.command:
        return max([cron.judged_until or now, *seen]) + settings.every
    # A start that came a little early has used its slot.
    after = max([now, *(at + slots.early(settings) for at in seen)]) if settings.schedule else now
    slot = slots.launch_after(settings, after)
    return slot if math.isfinite(slot) else None


def _notes(
    settings: CronSettings,
    cron: Cron,
    standing: Sequence[Run],
    latest: Sequence[Run],
    last_start: float | None,
) -> tuple[str, ...]:
    hooked = [run for run in standing if run.hook]
    notes = [f"on_killed {run.hook_fault}" for run in hooked[-1:] if run.hook == "failed"]
    if doubled := [run for run in latest if run.overlapped]:
        notes.append(
            f"The run that began {ages.ago(doubled[-1].started_at)} overlapped another: "
            "one of them was out of touch with Headway. Check for work that was done twice."
        )
    if cron.excused_slot and cron.excused_slot > (last_start or 0):
        notes.append(
            f"Headway was down when a run was due {ages.ago(cron.excused_slot)}, "
            "so it cannot tell whether that run took place."
        )
    if settings.schedule and last_start:
        notes.append(
            zone_hint(settings.schedule, settings.timezone, last_start, settings.grace) or ""
        )
    if cron.declared and cron.declared.fault:
        notes.append(f"The schedule that its job declares is not used: {cron.declared.fault}.")
    if scheduled.is_removed(cron) and not latest:
        notes.append(f"Its entry in scheduler/{cron.scheduler} has been disabled or removed.")
    elif cron.registered and cron.entry and cron.entry.listing.opaque and not slots.plan(settings):
        notes.append(
            "Headway cannot ask when it is due, so a run that is left out is not noticed. "
            f"To have that, set schedule or every in [crons.{cron.name}]."
        )
    elif cron.registered and not cron.entry and not slots.plan(settings):
        notes.append(
            f"It has no [crons.{cron.name}] table, so a run that never starts is not noticed."
        )
    return tuple(filter(None, notes))
