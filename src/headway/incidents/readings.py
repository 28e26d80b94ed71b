"""Turns verdicts into readings for the rules, with the holds that their limits call for. Pure."""

from collections.abc import Sequence

from headway.incidents.rules import Holds, Reading
from headway.model.cron_status import CronStatus
from headway.model.durations import say_duration
from headway.model.incidents import Level, Problem
from headway.model.levels import Status
from headway.model.limits import Limit, Limits
from headway.model.status import Finding, QueueStatus, SourceStatus
from headway.model.wording import counted

ALL_CRONS = "cron/*"
SDK_RETURN_S = 5.0
"""How long the SDK may take to find a monitor that has come back."""

_SLOWNESS = ("late", "overloaded")
_UNWATCHED = "Headway no longer watches it: it has left the config or its source."


def of_queue(queue: QueueStatus, limits: Limits) -> Reading:
    if queue.status == "unknown":
        return Reading(queue.id, known=False)
    # Dependency errors are known just when the SDK reports.
    reported = queue.dependency_errors is not None
    finding = leading(queue.findings, limits)
    if finding is None:
        return Reading(queue.id, None, _holds(limits, 0, reported), ending=queue.summary)
    problem = Problem(
        status=finding.status,
        level=_level(finding.status),
        cause=finding.cause,
        summary=finding.summary,
        advice=finding.advice,
        subject=finding.subject,
        evidence=finding.evidence,
        quiet=_is_quiet(finding, limits),
    )
    return Reading(queue.id, problem, _holds(limits, _confirming(finding, limits), reported))


def leading(findings: Sequence[Finding], limits: Limits) -> Finding | None:
    """The worst finding that deserves to be sent, or else the worst."""
    return min(findings, key=lambda finding: _is_quiet(finding, limits), default=None)


def of_source(source: SourceStatus, limits: Limits, queues: int) -> Reading:
    """`limits` are those of its most urgent queue."""
    target = f"{source.name}/*"
    holds = _unread_holds(limits)
    if source.status == "ok":
        return Reading(target, None, holds, ending="The source can be read again.")
    error = (source.error or "no answer").rstrip(".")
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=f"Headway cannot read the source {source.name}: {error}"
        + ("" if error.endswith("?") else "."),
        advice="Its work may or may not be getting done. Check that hop from Headway's host.",
        subject=source.name,
        evidence={"queues": queues} if queues else {},
    )
    return Reading(target, problem, holds, critical_after=limits.wait.critical)


def of_unread_queue(queue: QueueStatus, limits: Limits) -> Reading:
    """For a queue that cannot be read although its source can, so that nothing else would tell."""
    [finding] = queue.findings
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=finding.summary,
        advice=finding.advice,
    )
    return Reading(queue.id, problem, _unread_holds(limits), critical_after=limits.wait.critical)


def _unread_holds(limits: Limits) -> Holds:
    return _holds(limits, max(2.5 * limits.poll, _margin(limits.wait)), False)


def of_cron(cron: CronStatus) -> Reading:
    """A run's end is a fact and not a level that wavers, so nothing is held."""
    target = f"cron/{cron.name}"
    if cron.cause is None:
        return Reading(target, ending=cron.summary)
    if cron.status == "unknown":
        return Reading(target, known=False)
    problem = Problem(
        status=cron.status,
        level=_level(cron.status),
        cause=cron.cause,
        summary=cron.summary,
        advice=cron.advice or "",
    )
    return Reading(target, problem)


def of_heartbeats(crons: Sequence[CronStatus], limits: Limits) -> Reading:
    """One reading for all the crons whose heartbeats cannot be read."""
    holds = _holds(limits, 0, False)
    unheard = [cron for cron in crons if cron.status == "unknown"]
    if not unheard:
        return Reading(ALL_CRONS, None, holds, ending="No run is waiting to be heard any more.")
    problem = Problem(
        status="unknown",
        level="warning",
        cause="unreadable",
        summary=f"The heartbeats of {counted(len(unheard), 'running cron')} cannot be read.",
        advice=unheard[0].advice or "",
        evidence={"crons": [cron.name for cron in unheard[:20]]},
    )
    return Reading(ALL_CRONS, problem, holds, critical_after=limits.wait.critical)


def of_unwatched(target: str, limits: Limits | None) -> Reading:
    """With `limits` it is held like a recovery, as the target may yet be found again."""
    return Reading(target, None, _holds(limits, 0, True) if limits else Holds(), ending=_UNWATCHED)


def say_ending(reading: Reading, lasted: float) -> str:
    return f"Resolved after {say_duration(max(0.0, lasted))}. {reading.ending}"


def _level(status: Status) -> Level:
    return "critical" if status == "critical" else "warning"


def _limit_of(finding: Finding, limits: Limits) -> Limit:
    """The limit that a finding of slowness is measured against."""
    if "oldest_retrying_s" in finding.evidence and limits.retry:
        return limits.retry
    return limits.run if "oldest_running_s" in finding.evidence else limits.wait


def _is_quiet(finding: Finding, limits: Limits) -> bool:
    return finding.cause in _SLOWNESS and _limit_of(finding, limits).default


def _confirming(finding: Finding, limits: Limits) -> float:
    """One more poll for a critical finding and two for a warning, as only 4 are to spare.

    Half polls, since no two are exactly `poll` apart.
    """
    if finding.status == "critical":
        return 0.5 * limits.poll
    margin = _margin(_limit_of(finding, limits)) if finding.cause in _SLOWNESS else 0.0
    return max(1.5 * limits.poll, margin)


def _margin(limit: Limit) -> float:
    """How long something may graze a warning limit. It ends before the critical one."""
    return min(limit.warn / 4, limit.critical - limit.warn)


def _holds(limits: Limits, worse: float, reported: bool) -> Holds:
    return Holds(
        worse=worse,
        # Longer than the warning limit, which a fault that is still there takes to show again.
        better=min(limits.recent, 120 * limits.poll),
        settle=2.5 * limits.poll + (SDK_RETURN_S if reported else 0.0),
        gap=max(limits.recent, 3 * limits.poll + 20),
    )
