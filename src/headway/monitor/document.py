"""Builds the status document from published verdicts."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from headway.engine.verdict import unknown_verdicts
from headway.model.cron_status import CronStatus
from headway.model.levels import RANK, worst
from headway.model.schedulers import SchedulerStatus
from headway.model.status import StatusDocument, Verdicts


def current(verdicts: Verdicts, now: float) -> Verdicts:
    """The verdicts, or unknown ones if the monitor has stopped renewing them."""
    if now <= verdicts.good_until:
        return verdicts
    source, ids = verdicts.source, [queue.id for queue in verdicts.queues]
    error = "Headway has no recent reading; see /healthz and its log"
    return unknown_verdicts(source.name, source.kind, ids, error, now)


def status_document(
    published: Iterable[Verdicts],
    crons: list[CronStatus],
    now: float,
    schedulers: Sequence[SchedulerStatus] = (),
) -> StatusDocument:
    fresh = [current(verdicts, now) for verdicts in published]
    queues = [queue for verdicts in fresh for queue in verdicts.queues]
    return StatusDocument(
        status=worst([each.status for group in (queues, crons, schedulers) for each in group]),
        at=datetime.fromtimestamp(round(now, 3), UTC),
        queues=sorted(queues, key=lambda queue: (-RANK[queue.status], queue.id)),
        crons=sorted(crons, key=lambda cron: (-RANK[cron.status], cron.name)),
        sources=[verdicts.source for verdicts in fresh],
        schedulers=sorted(schedulers, key=lambda each: (-RANK[each.status], each.name)),
    )
