"""The one place that decides which findings count, and in what order."""

from collections.abc import Iterable, Sequence

from headway.engine.findings import TypedFinding
from headway.model.causes import DEPTH, row_of
from headway.model.levels import RANK
from headway.model.limits import Limits
from headway.model.status import Finding, QueueStatus


def arbitrate(candidates: Sequence[TypedFinding]) -> list[TypedFinding]:
    """From what the rules found, in their order, to a queue's findings with the leading one first.

    1. Each question has one answer, that of the first rule.
    2. A symptom counts only if it is worse than every cause.
    3. The worst leads, and at equal status the deepest cause.
    4. One thing is said once.
    """
    answers: dict[object, TypedFinding] = {}
    for index, each in enumerate(candidates):
        answers.setdefault(each.answers or index, each)
    found = [each for each in answers.values() if each.status != "ok"]
    explained = max((RANK[each.status] for each in found if each.role == "cause"), default=0)
    found = [each for each in found if each.role != "symptom" or RANK[each.status] > explained]
    found.sort(key=lambda each: (-RANK[each.status], DEPTH[each.cause]))
    unique: dict[object, TypedFinding] = {}
    for each in found:
        unique.setdefault((each.cause, each.subject, each.limit), each)
    return list(unique.values())


def is_quiet(finding: Finding, limits: Limits) -> bool:
    """It is only slowness, against a limit that nobody chose: recorded, but not sent."""
    name = finding.basis.limit
    return name is not None and limits.named(name).default


def leading(findings: Sequence[Finding], limits: Limits) -> Finding | None:
    """For an incident: the first finding that is to be sent, or else the first."""
    return min(findings, key=lambda finding: is_quiet(finding, limits), default=None)


def failing_dependencies(queues: Iterable[QueueStatus]) -> set[str]:
    """The services that any of these queues has found to be down."""
    findings = (finding for queue in queues for finding in queue.findings)
    return {each.subject for each in findings if each.cause == "dependency" and each.subject}


def is_in_outage(queue: QueueStatus) -> bool:
    return any(row_of(finding.cause).is_outage for finding in queue.findings)
