"""Turns verdicts into assessments, with the holds that their limits call for. Pure."""

from collections.abc import Sequence

from headway.engine import policy
from headway.engine.verdict import CHECK_THE_HOP
from headway.incidents import sharing
from headway.incidents.rules import Assessment, Holds
from headway.model.causes import row_of
from headway.model.cron_status import CronStatus
from headway.model.durations import say_duration
from headway.model.incidents import Level, OpenIncident, Problem
from headway.model.levels import Status
from headway.model.limits import Limits
from headway.model.schedulers import SchedulerStatus
from headway.model.status import Finding, QueueStatus, SourceStatus
from headway.model.targets import CRON_SOURCE, Target
from headway.model.wording import counted

ALL_CRONS = str(Target(CRON_SOURCE))
_EASED = "What is left is only shown on the queue's page."
_GAVE_WAY = "Another fault has an incident of its own."
_UNWATCHED = "Headway no longer watches it: it has left the config or its source."


def of_queue(queue: QueueStatus, limits: Limits) -> Assessment:
    if queue.status == "unknown":
        return Assessment(queue.id, known=False)
    reported, finding = queue.reported, next(iter(queue.findings), None)
    wait = queue.limits.get("wait", limits.wait)
    # A backlog that drains is no new fault, but the old one is not over while work still waits.
    lingers = wait.default and (queue.pending.oldest_s or 0) >= wait.critical
    if finding is None:
        holds = _holds(limits, 0, reported)
        return Assessment(queue.id, None, holds, ending=queue.summary, lingers=lingers)
    problem = Problem(
        status=finding.status,
        level=_level(finding.status),
        cause=finding.cause,
        summary=finding.summary,
        advice=finding.advice,
        subject=finding.subject,
        evidence=finding.evidence,
        quiet=finding.basis.quiet,
        basis=finding.basis,
        shares=sharing.of_queue(queue, finding),
    )
    holds = _holds(limits, _confirming(finding, limits), reported)
    families = {row_of(each.cause).family for each in queue.findings if each.basis.limit != "run"}
    lingers |= bool(families - {"other"})
    return Assessment(
        queue.id, problem, holds, ending=_EASED if problem.quiet else _GAVE_WAY, lingers=lingers
    )


def of_source(source: SourceStatus, limits: Limits, queues: int) -> Assessment:
    """`limits` are those of its most urgent queue."""
    target = str(Target(source.name))
    holds = _unread_holds(limits)
    if source.status == "ok":
        return Assessment(target, None, holds, ending="The source can be read, and is well again.")
    error = (source.error or "no answer").rstrip(".")
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=f"Headway cannot read the source {source.name}: {error}"
        + ("" if error.endswith("?") else "."),
        advice=CHECK_THE_HOP,
        subject=source.name,
        evidence={"queues": queues} if queues else {},
    )
    return Assessment(target, problem, holds, critical_after=limits.wait.critical)


def of_unread_queue(queue: QueueStatus, limits: Limits) -> Assessment:
    """For a queue that cannot be read although its source can, so that nothing else would tell."""
    [finding] = queue.findings
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=finding.summary,
        advice=finding.advice,
        shares=sharing.of_queue(queue, finding),
    )
    return Assessment(queue.id, problem, _unread_holds(limits), critical_after=limits.wait.critical)


def _unread_holds(limits: Limits) -> Holds:
    worse = max(policy.spans_of(limits).settling, policy.graze_s(limits.wait))
    return _holds(limits, worse, False)


def of_cron(cron: CronStatus) -> Assessment:
    """A run's end is a fact and not a level that wavers, so nothing is held."""
    target = str(Target.cron(cron.name))
    # Of a run that no worker reports on, only its wait can be judged, and that is over.
    if cron.cause is None or cron.cause == "unreported":
        return Assessment(target, ending=cron.summary)
    if cron.status == "unknown" or cron.told_under:
        return Assessment(target, known=False)
    problem = Problem(
        status=cron.status,
        level=_level(cron.status),
        cause=cron.cause,
        summary=cron.summary,
        advice=cron.advice or "",
        shares=sharing.of_cron(cron),
        dated_summary=cron.dated_summary,
    )
    return Assessment(target, problem)


def of_scheduler(scheduler: SchedulerStatus) -> Assessment:
    """Its status has waited out a restart already, so nothing more is held."""
    target = str(Target.scheduler(scheduler.name))
    if scheduler.status == "unknown":
        return Assessment(target, known=False)
    if scheduler.cause is None:
        return Assessment(target, ending=scheduler.summary)
    problem = Problem(
        status=scheduler.status,
        level=_level(scheduler.status),
        cause=scheduler.cause,
        summary=scheduler.summary,
        advice=scheduler.advice or "",
        evidence={"crons": list(scheduler.missed[:20])} if scheduler.missed else {},
        quiet=scheduler.quiet,
        shares=sharing.of_scheduler(scheduler),
        targets_under=(
            *(str(Target.cron(name)) for name in scheduler.missed),
            *([ALL_CRONS] if scheduler.missed_count > len(scheduler.missed) else []),
        ),
    )
    return Assessment(target, problem)


def of_heartbeats(crons: Sequence[CronStatus], limits: Limits) -> Assessment:
    """One assessment for all the crons whose heartbeats cannot be read."""
    holds = _holds(limits, 0, False)
    unheard = [cron for cron in crons if cron.cause == "unreadable"]
    if not unheard:
        return Assessment(ALL_CRONS, None, holds, ending="No run is waiting to be heard any more.")
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=f"The heartbeats of {counted(len(unheard), 'running cron')} cannot be read.",
        advice=unheard[0].advice or "",
        evidence={"crons": [cron.name for cron in unheard[:20]]},
    )
    return Assessment(ALL_CRONS, problem, holds, critical_after=limits.wait.critical)


def of_unwatched(target: str, limits: Limits | None) -> Assessment:
    """With `limits` it is held like a recovery, as the target may yet be found again."""
    return Assessment(
        target, None, _holds(limits, 0, True) if limits else Holds(), ending=_UNWATCHED
    )


def say_ending(assessment: Assessment, incident: OpenIncident, now: float) -> str:
    lasted = say_duration(max(0.0, now - incident.opened_at))
    if incident.accepted:
        return f"Accepted as normal after {lasted}. It may well be going on."
    return f"Resolved after {lasted}. {assessment.ending}"


def _level(status: Status) -> Level:
    return "critical" if status == "critical" else "warning"


def _confirming(finding: Finding, limits: Limits) -> float:
    spans = policy.spans_of(limits)
    if finding.status == "critical":
        return spans.confirm_critical
    name = finding.basis.limit
    return max(spans.confirm_warning, policy.graze_s(limits.named(name)) if name else 0.0)


def _holds(limits: Limits, worse: float, reported: bool) -> Holds:
    spans = policy.spans_of(limits)
    settle = spans.settling + (policy.SDK_RETURN_S if reported else 0.0)
    return Holds(worse, spans.recovery, settle, spans.verdict_gap, spans.horizon)
