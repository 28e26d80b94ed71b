"""No canary gets through: `canary_failing`, or `dependency` where one of its checks fails."""

from collections.abc import Iterator

from headway.diagnosis.outages import dependency_finding
from headway.diagnosis.pace import is_draining
from headway.diagnosis.situation import Situation
from headway.model.canary import Canary, CanaryStatus, Stage
from headway.model.durations import say_duration
from headway.model.status import Finding

_STUCK: dict[Stage, tuple[str, str]] = {
    "sending": ("It cannot be enqueued", "Check that Headway may write to this queue."),
    "waiting": ("No worker has picked it up", "Check that workers run and serve this queue."),
    "running": ("A worker took it and has not finished it", "Look at that worker's log."),
    "checking": ("It has not got through its checks", "Look at the canary checks."),
    "writing": ("It ran, but its result has not come back", "Look at the workers' logs."),
    "calling": ("Its URL has given no good answer", "Look at what serves that URL."),
    "done": ("The next has not been sent", "Look at Headway's log."),
}


def canary_findings(s: Situation) -> Iterator[Finding]:
    canary = s.latest.canary
    if canary is None or canary.due_at is None:
        return
    overdue_s = s.silent_since(canary.due_at)
    is_in_line = canary.stage == "waiting" or (canary.stage == "calling" and not canary.error)
    if is_in_line and not canary.failed_checks:
        overdue_s = 0 if is_draining(s) else min(overdue_s, _since_backlog_cleared(s))
    status = s.limits.wait.level(overdue_s)
    if status == "ok" or s.latest.paused:
        return
    without_s = s.now - (canary.succeeded_at or canary.due_at)
    delay = f"No canary has succeeded for {say_duration(without_s)}."
    evidence = s.evidence(since_canary_s=without_s, stage=canary.stage, error=canary.error)
    for name, error in canary.failed_checks.items():
        summary = f"{delay} Its check of {name} fails with {error}."
        yield dependency_finding(name, status, summary, evidence)
    if not canary.failed_checks:
        what, advice = _STUCK[canary.stage]
        summary = f"{delay} {what}{f' ({canary.error})' if canary.error else ''}."
        yield Finding("canary_failing", status, summary, advice, canary.stage, evidence)


def _since_backlog_cleared(s: Situation) -> float:
    """A canary that queued behind a burst needs a moment more once the burst is gone."""
    if (s.latest.ready_s or 0) < s.limits.wait.warn / 2:
        for sample in reversed(s.window):
            if (sample.ready_s or 0) >= s.limits.wait.warn / 2:
                return s.now - sample.at
    return float("inf")


def canary_status(canary: Canary, now: float) -> CanaryStatus:
    at = canary.succeeded_at
    return CanaryStatus(
        None if at is None else round(max(0.0, now - at), 3),
        canary.stage,
        canary.depth,
        canary.stages_s,
        canary.error,
        canary.failed_checks,
    )
