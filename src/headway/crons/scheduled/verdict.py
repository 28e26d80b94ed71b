"""What a cron's verdict says of runs that pass through a scheduler or a queue. All pure."""

from collections.abc import Sequence
from typing import NamedTuple

from headway.crons.ages import ago
from headway.model.cron_runs import Cron, Run
from headway.model.cron_status import CronCause
from headway.model.durations import say_duration
from headway.model.levels import Status
from headway.model.targets import Target


class Finding(NamedTuple):
    status: Status
    cause: CronCause | None
    summary: str
    advice: str | None = None
    """In place of the usual one for the cause."""
    run: Run | None = None
    """The run that it is about."""
    told_under: str | None = None


def is_removed(cron: Cron) -> bool:
    return bool(cron.entry and cron.entry.removed_at is not None and not cron.registered)


def is_told_elsewhere(cron: Cron, run: Run) -> bool:
    """It was missed while its scheduler was silent, and that has its own incident."""
    entry, steps = cron.entry, run.steps
    if not entry or run.state != "missed" or (steps and steps.queue):
        return False
    due_at = steps.due_at if steps and steps.due_at else run.started_at
    return entry.missed == "silent" or due_at <= entry.silent_until


def lasting_skips(skips: Sequence[Run]) -> Sequence[Run]:
    """A scheduler leaves out runs by design. That counts once it goes on for too long."""
    steps = skips[-1].steps if skips and skips[-1].is_scheduled else None
    is_brief = steps and skips[-1].latest_at - skips[0].latest_at < steps.wait_limit_s
    return () if is_brief else skips


def silence(cron: Cron, now: float) -> Finding | None:
    if not (cron.entry and cron.entry.missed == "silent"):
        return None
    target, due_at = str(Target.scheduler(cron.scheduler or "")), cron.entry.listing.due_at
    due = f" due {ago(due_at)}" if due_at and due_at < now else ""
    summary = f"The run{due} has not been sent, as {target} is silent."
    return Finding("critical", "scheduler_silent", summary, f"See {target}.", told_under=target)


def unsent(cron: Cron, standing: Sequence[Run]) -> Finding | None:
    """However many failures are tolerated, as no further run is coming."""
    missed = [run for run in standing if run.steps and run.steps.stage == "due"]
    if not (cron.entry and cron.entry.missed == "unsent" and missed):
        return None
    run = missed[-1]
    summary = f"The run due {ago(run.started_at)} was missed: {run.reason}."
    return Finding("critical", "missed", summary, advice_for(run), run)


def long_wait(runs: Sequence[Run], now: float) -> Finding | None:
    done_at = max((run.asked_at for run in runs if run.state == "succeeded"), default=0.0)
    waiting = [run for run in runs if run.is_waiting]
    late = [
        run
        for run in waiting
        if run.steps and run.steps.late and (run.is_scheduled or run.steps.ready_at > done_at)
    ]
    # In a backlog that lasts, each run that starts leaves another that is about to be late.
    latest = max((run for run in runs if run.has_started), key=_started_at, default=None)
    if not late and latest and latest.steps and latest.steps.late:
        late = [run for run in waiting if run.asked_at < latest.started_at]
    if not late:
        return None
    run = min(late, key=lambda run: run.steps.ready_at if run.steps else 0)
    assert run.steps
    queue = run.steps.queue_id or "its queue"
    what = "A run is to be tried again" if run.steps.stage == "retrying" else "A run was sent"
    summary = f"{what}, but it has waited {say_duration(now - run.steps.ready_at)} in {queue}."
    advice = f"The scheduler is not at fault. See why the workers of {queue} do not get to it."
    return Finding("critical", "missed", summary, advice, run)


def aftermath(cron: Cron, told: Sequence[Run]) -> Finding | None:
    """What is left once nothing is wrong at present."""
    entry, target = cron.entry, str(Target.scheduler(cron.scheduler or ""))
    if entry and told and (entry.sent_at or 0) < told[-1].started_at:
        due = ago(told[-1].started_at)
        summary = f"The run due {due} was not sent, as {target} was silent, and is not made up."
        advice = "Start the task yourself, if it cannot wait for its next run."
        return Finding("warning", "missed", summary, advice, told[-1], target)
    if entry and entry.unseen_at > entry.followed_at:
        summary = (
            f"The run that was sent {ago(entry.unseen_at)} no longer waits, "
            "but no worker has said what became of it."
        )
        advice = (
            "See that every worker of its queue has the present release of Headway's SDK. "
            "In a source that has no SDK, jobs must be kept for a poll after they end."
        )
        return Finding("unknown", "unreported", summary, advice)
    return None


def waiting(run: Run, now: float) -> str:
    steps = run.steps
    assert steps
    where = f" in {steps.queue_id}" if steps.queue_id else ""
    wait = f"is due in {say_duration(steps.ready_at - now)}" if steps.ready_at > now else None
    wait = wait or f"has waited {say_duration(now - steps.ready_at)}{where}"
    if steps.stage == "retrying":
        why = f" ({steps.error})" if steps.error else ""
        return f"Attempt {steps.attempt} of a run did not succeed{why}, and its retry {wait}."
    return f"A run was sent, and {wait}."


def advice_for(run: Run) -> str | None:
    steps = run.steps
    if not (steps and run.is_scheduled):
        return None
    scheduler, job = Target.scheduler(steps.scheduler or ""), steps.job_id
    if run.state == "missed" and not steps.queue:
        return f"Look for this entry in the log of {scheduler}."
    if run.state == "killed":
        return "Look on the worker's host for a deploy, a reboot or an out-of-memory kill."
    if run.state == "timed_out":
        return "Headway has not stopped it. See where it is stuck, or raise max_runtime."
    if run.state in ("skipped", "missed") and steps.queue_id:
        return f"See why the workers of {steps.queue_id} did not run it."
    if run.state == "skipped":
        return "Its runs take longer than the time between them. See whether one hangs."
    if steps.queue and job:
        return f"Look for the job {job} in the log of its worker."
    return f"Look for its traceback in the log of {scheduler}."


def _started_at(run: Run) -> float:
    return run.started_at
