"""Builds the status document from published verdicts."""

from collections.abc import Iterable
from datetime import UTC, datetime

from headway.diagnosis.verdict import unreadable
from headway.model.cron_status import CronStatus
from headway.model.levels import RANK, worst
from headway.model.status import SourceStatus, StatusDocument, Verdicts


def unknown_verdicts(
    name: str, kind: str, queue_ids: Iterable[str], error: str, good_until: float
) -> Verdicts:
    """With no queue known yet, "source/*" stands in for them, so that the fault is seen."""
    queues = tuple(unreadable(queue_id, error) for queue_id in list(queue_ids) or [f"{name}/*"])
    return Verdicts(SourceStatus(name, kind, "unknown", error), queues, good_until)


def current(verdicts: Verdicts, now: float) -> Verdicts:
    """The verdicts, or unknown ones if the monitor has stopped renewing them."""
    if now <= verdicts.good_until:
        return verdicts
    source, ids = verdicts.source, [queue.id for queue in verdicts.queues]
    error = "Headway has no recent reading; see /healthz and its log"
    return unknown_verdicts(source.name, source.kind, ids, error, now)


def status_document(
    published: Iterable[Verdicts], crons: list[CronStatus], now: float
) -> StatusDocument:
    fresh = [current(verdicts, now) for verdicts in published]
    queues = [queue for verdicts in fresh for queue in verdicts.queues]
    return StatusDocument(
        status=worst([*(queue.status for queue in queues), *(cron.status for cron in crons)]),
        at=datetime.fromtimestamp(round(now, 3), UTC),
        queues=sorted(queues, key=lambda queue: (-RANK[queue.status], queue.id)),
        crons=sorted(crons, key=lambda cron: (-RANK[cron.status], cron.name)),
        sources=[verdicts.source for verdicts in fresh],
    )
