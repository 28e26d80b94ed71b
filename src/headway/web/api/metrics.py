"""GET /metrics. A scrape reads the published verdicts, never a broker."""

import time
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.figures import Quality
from headway.model.incidents import Counts
from headway.model.levels import Status
from headway.model.schedulers import SchedulerStatus
from headway.model.status import QueueStatus, StatusDocument
from headway.monitor.service import Service
from headway.store.database import StoreError
from headway.store.queues.verdicts import published
from headway.store.work.task_history import running_totals
from headway.web.api import cron_metrics, job_metrics
from headway.web.replies import PRIVATE

HELP = {
    "build_info": "Always 1, with Headway's version.",
    "healthy": "1 while Headway's own loops and its store work.",
    "leader": "1 on the server that holds the lease.",
    "store_up": "1 if the store could be read for this scrape.",
    "status": "1 for the worst status of any queue, cron or scheduler, and 0 for the others.",
    "incidents_open": "Open incidents.",
    "outbox_messages": "Alerts that wait to be delivered, or were given up.",
    "source_up": "1 if the source could be read at its last poll.",
    "queue_status": "1 for the queue's status, and 0 for the others.",
    "queue_cause": "1 for the cause that leads the queue's verdict.",
    "queue_findings": "The queue's findings, by cause, status and whether they are sent.",
    "queue_limit_seconds": "The queue's limits, and whether they are defaults.",
    "queue_jobs": "Jobs in each state.",
    "queue_oldest_seconds": "The age of the oldest job in each state; 0 with no jobs.",
    "queue_inexact": "1 for each figure that is only a lower bound or an estimate.",
    "queue_arrivals_per_second": "The recent rate of new jobs, retries left out.",
    "queue_completions_per_second": "The recent rate of jobs that succeeded.",
    "queue_completions_are_acks": "1 if completions are only acknowledgements, 0 if results.",
    "queue_unacked_messages": "Messages that workers hold, where the broker can only count them.",
    "queue_wait_seconds": "Percentiles of how long recent jobs waited to start.",
    "queue_dependency_errors": "Failed calls to each dependency within the queue's window.",
    "queue_drain_seconds": "The forecast time until a shrinking backlog is cleared.",
    "queue_max_attempts": "The most attempts that any present job has had.",
    "queue_consumers": "Live workers that serve the queue.",
    "queue_slots": "How many jobs the queue's workers can run at once.",
    "queue_slots_needed": "How many slots would keep up with the demand.",
    "queue_malformed_messages": "Messages that could not be understood at the last poll.",
    "queue_suspect_jobs": "Jobs that the findings are about, up to 10.",
    "queue_watched_seconds": "How much history the verdict rests on.",
    "queue_canary_since_success_seconds": "The time since a canary last succeeded.",
    "queue_canary_stage": "1 for the canary's stage, with the depth of the last success.",
    "queue_canary_failed_checks": "Checks that failed in the last canary.",
    "queue_canary_step_seconds": "The time from enqueueing the last canary to each of its steps.",
    **cron_metrics.HELP,
    "scheduler_status": "1 for the scheduler's status, and 0 for the others.",
    "scheduler_cause": "1 for the reason why the scheduler is not ok, and whether it is sent.",
    "scheduler_entries": "The scheduler's entries.",
    "scheduler_entries_missed": "Entries that are overdue while the scheduler is silent.",
    "scheduler_last_beat_timestamp_seconds": "When the scheduler's loop was last on time.",
}
"""Every gauge, without its "headway_"."""

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def routes(service: Service) -> list[Route]:
    process, crons, release = CollectorRegistry(), cron_metrics.CronMetrics(), version("headway")
    ProcessCollector(registry=process)

    def metrics(request: Request) -> Response:
        try:
            stored = service.status(time.time()), service.incidents.counts()
        except StoreError:
            stored = None
        parts = (
            generate_latest(_Verdicts(service, release, stored)),
            crons.exposition(stored[0].crons) if stored else b"",
            generate_latest(process),
            _job_metrics(service),
        )
        return Response(b"".join(parts), headers=PRIVATE, media_type=_CONTENT_TYPE)

    return [Route("/metrics", metrics)]


def _job_metrics(service: Service) -> bytes:
    """They come from the store, so every server gives the same, also after a restart."""
    try:
        queue_ids = {queue.id for each in published(service.store) for queue in each.queues}
        return job_metrics.exposition(running_totals(service.store), queue_ids)
    except StoreError:
        return b""


class _Gauges:
    """Adds samples that share some labels. An unknown value is left out."""

    def __init__(self, families: dict[str, Metric], **labels: str) -> None:
        self._families = families
        self._labels = labels

    def of(self, **labels: str) -> "_Gauges":
        return _Gauges(self._families, **labels)

    def add(self, name: str, value: float | None, **labels: str) -> None:
        if value is not None:
            family = self._families[name]
            family.add_sample(family.name, self._labels | labels, value)

    def status(self, name: str, current: Status) -> None:
        for status in get_args(Status):
            self.add(name, status == current, status=status)

    def figure(self, name: str, value: float | None, quality: Quality, **labels: str) -> None:
        self.add(name, value, **labels)
        if value is not None and quality != "exact":
            self.add("queue_inexact", 1, metric=f"headway_{name}", quality=quality, **labels)


class _Verdicts(Collector):
    """One scrape. `stored` is None if the store could not be read."""

    def __init__(
        self, service: Service, release: str, stored: tuple[StatusDocument, Counts] | None
    ) -> None:
        self._service, self._version, self._stored = service, release, stored

    def collect(self) -> Iterable[Metric]:
        families = {name: Metric(f"headway_{name}", text, "gauge") for name, text in HELP.items()}
        gauges = _Gauges(families)
        readable = self._stored is not None
        if self._stored:
            self._add_stored(gauges, *self._stored)
        gauges.add("build_info", 1, version=self._version)
        gauges.add("leader", self._service.is_leader)
        gauges.add("store_up", readable)
        gauges.add("healthy", readable and not self._service.problems())
        return [family for family in families.values() if family.samples]

    def _add_stored(self, gauges: _Gauges, document: StatusDocument, counts: Counts) -> None:
        gauges.status("status", document.status)
        gauges.add("incidents_open", counts.open_incidents)
        gauges.add("outbox_messages", counts.outbox_pending, state="pending")
        gauges.add("outbox_messages", counts.outbox_failed, state="failed")
        for source in document.sources:
            gauges.add("source_up", source.status == "ok", source=source.name, kind=source.kind)
        for queue in document.queues:
            source_name, _, name = queue.id.partition("/")
            of_queue = gauges.of(source=source_name, queue=name)
            for add in (_verdict, _figures, _canary):
                add(of_queue, queue)
        for scheduler in document.schedulers:
            _scheduler(gauges.of(scheduler=scheduler.name), scheduler)


def _verdict(gauges: _Gauges, queue: QueueStatus) -> None:
    gauges.status("queue_status", queue.status)
    gauges.add("queue_cause", 1, cause=queue.cause)
    # A finding's subject may be a job or a worker, so it is no label.
    kinds = Counter((each.cause, each.status, not each.basis.quiet) for each in queue.findings)
    for (cause, status, is_sent), findings in kinds.items():
        sent = str(is_sent).lower()
        gauges.add("queue_findings", findings, cause=cause, status=status, sent=sent)
    for name, limit in queue.limits.items():
        origin = "default" if limit.default else "config"
        for level, seconds in (("warning", limit.warn), ("critical", limit.critical)):
            gauges.add("queue_limit_seconds", seconds, limit=name, level=level, origin=origin)


def _figures(gauges: _Gauges, queue: QueueStatus) -> None:
    for state in ("pending", "running", "retrying", "scheduled", "dead"):
        figure = getattr(queue, state)
        gauges.figure("queue_jobs", figure.count, figure.count_is, state=state)
        gauges.figure("queue_oldest_seconds", figure.oldest_s, figure.oldest_is, state=state)
    for name, rate, quality in (
        ("queue_arrivals_per_second", queue.arrivals_per_min, queue.arrivals_is),
        ("queue_completions_per_second", queue.completions_per_min, queue.completions_is),
    ):
        gauges.figure(name, rate and rate / 60, quality)
    for percentile in ("50", "95", "99"):
        seconds = getattr(queue.wait_s, f"p{percentile}")
        gauges.add("queue_wait_seconds", seconds, percentile=percentile)
    for dependency, errors in (queue.dependency_errors or {}).items():
        gauges.add("queue_dependency_errors", errors, dependency=dependency)
    if queue.completions_of:
        gauges.add("queue_completions_are_acks", queue.completions_of == "acks")
    gauges.add("queue_unacked_messages", queue.unacked)
    gauges.add("queue_drain_seconds", queue.drain_s)
    gauges.add("queue_max_attempts", queue.max_attempts)
    gauges.add("queue_consumers", queue.consumers)
    gauges.add("queue_slots", queue.slots)
    gauges.add("queue_slots_needed", queue.slots_needed)
    gauges.add("queue_malformed_messages", queue.malformed)
    if queue.cause != "unreadable":
        gauges.add("queue_suspect_jobs", len(queue.suspects))
        gauges.add("queue_watched_seconds", queue.watched_s)


def _canary(gauges: _Gauges, queue: QueueStatus) -> None:
    if canary := queue.canary:
        gauges.add("queue_canary_since_success_seconds", canary.since_success_s)
        gauges.add("queue_canary_stage", 1, stage=canary.stage, depth=canary.depth or "")
        gauges.add("queue_canary_failed_checks", len(canary.failed_checks))
        for step, seconds in canary.stages_s.items():
            gauges.add("queue_canary_step_seconds", seconds, step=step)


def _scheduler(gauges: _Gauges, scheduler: SchedulerStatus) -> None:
    gauges.status("scheduler_status", scheduler.status)
    if scheduler.cause:
        sent = str(not scheduler.quiet).lower()
        gauges.add("scheduler_cause", 1, cause=scheduler.cause, sent=sent)
    gauges.add("scheduler_entries", scheduler.entries)
    gauges.add("scheduler_entries_missed", scheduler.missed_count)
    if scheduler.last_beat_at:
        gauges.add("scheduler_last_beat_timestamp_seconds", scheduler.last_beat_at.timestamp())
