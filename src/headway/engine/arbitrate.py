"""The one place that decides which findings count, and in what order."""

from collections.abc import Iterable, Sequence

from headway.engine.findings import TypedFinding
from headway.model.causes import DEPTH, row_of
from headway.model.error_text import error_kind
from headway.model.levels import RANK
from headway.model.status import QueueStatus


def arbitrate(candidates: Sequence[TypedFinding]) -> list[TypedFinding]:
    """From what the rules found, in their order, to a queue's findings with the leading one first.

    1. Each question has one answer, that of the first rule.
    2. A symptom counts only if it is worse than every cause.
    3. The worst leads, then one that is to be sent, and then the deepest cause.
    4. One thing is said once.
    """
    answers: dict[object, TypedFinding] = {}
    for index, each in enumerate(candidates):
        answers.setdefault(each.answers or index, each)
    found = [each for each in answers.values() if each.status != "ok"]
    explained = max((_gravity(each) for each in found if each.role == "cause"), default=(0, False))
    found = [each for each in found if each.role != "symptom" or _gravity(each) > explained]
    found.sort(key=lambda each: (-RANK[each.status], each.quiet, DEPTH[each.named_cause]))
    unique: dict[object, TypedFinding] = {}
    for each in found:
        unique.setdefault((each.named_cause, _about(each), each.limit), each)
    return list(unique.values())


def _gravity(found: TypedFinding) -> tuple[int, bool]:
    return RANK[found.status], not found.quiet


def _about(found: TypedFinding) -> str | None:
    return error_kind(found.subject) if found.named_cause == "failing" else found.subject


def failing_dependencies(queues: Iterable[QueueStatus]) -> set[str]:
    """The services that any of these queues has found to be down."""
    findings = (finding for queue in queues for finding in queue.findings)
    return {each.subject for each in findings if each.cause == "dependency" and each.subject}


def is_in_outage(queue: QueueStatus) -> bool:
    return any(row_of(finding.cause).is_outage for finding in queue.findings)
