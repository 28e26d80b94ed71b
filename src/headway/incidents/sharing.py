"""Names what a problem may share with others, from typed facts alone. Pure."""

from collections.abc import Iterator

from headway.model.causes import row_of
from headway.model.shared import Shared
from headway.model.status import Finding, QueueStatus
from headway.model.targets import Target


def of_queue(queue: QueueStatus, finding: Finding) -> tuple[Shared, ...]:
    return tuple(_known(queue, finding))


def _known(queue: QueueStatus, finding: Finding) -> Iterator[Shared]:
    basis = finding.basis
    is_held_up = row_of(finding.cause).family in ("standstill", "slowness")
    if finding.cause == "broker_full":
        yield Shared("source", Target.parse(queue.id).source)
    if finding.cause == "dependency" and finding.subject:
        yield Shared("dependency", finding.subject)
    if basis.release:
        yield Shared("release", basis.release)
    if basis.task and (not is_held_up or finding.cause == "dependency"):
        yield Shared("task", basis.task)
    if is_held_up:
        yield Shared("queue", queue.id)
