"""Names what a problem may share with others, from typed facts alone. Pure."""

from collections.abc import Iterator

from headway.model.causes import row_of
from headway.model.cron_status import CronStatus
from headway.model.error_text import error_kind
from headway.model.schedulers import SchedulerStatus
from headway.model.shared import Shared
from headway.model.status import Finding, QueueStatus
from headway.model.targets import CRON_SOURCE, Target

_OF_ONE_QUEUE = ("poison", "dead_jobs", "duplicated", "throttled", "dependency", "broker_full")
"""These have a subject of their own, so many at once in one source are still many faults."""
_OF_WORKERS = ("no_consumer", "stalled", "hung", "orphaned", "overloaded", "late")
"""What the queues of workers show that are dead, stuck or too few."""
_SYMPTOMS = {"no_consumer": "stalled", "overloaded": "late"}
"""Causes that one fault shows in different queues, by what can be seen of each."""
_GONE = ("killed", "missed", "timed_out")
"""What the crons of a dead host show."""


def of_queue(queue: QueueStatus, finding: Finding) -> tuple[Shared, ...]:
    return (*_known(queue, finding), *_suspected(queue, finding))


def of_scheduler(scheduler: SchedulerStatus) -> tuple[Shared, ...]:
    shares = [Shared("scheduler", scheduler.name)]
    if scheduler.cause == "scheduler_silent":
        # Work stops coming to its queues. And one that runs inside the workers stops with them.
        shares += [Shared("queue", queue, symptom="silent") for queue in scheduler.queues]
        shares += [Shared("queue", queue) for queue in scheduler.queues if scheduler.source]
        shares += [Shared("host", host, "likely", "gone") for host in scheduler.hosts]
    return tuple(shares)


def of_cron(cron: CronStatus) -> tuple[Shared, ...]:
    if cron.scheduler and cron.stage == "due":
        return (Shared("scheduler", cron.scheduler),)
    task = [Shared("task", cron.task)] if cron.task else []
    if cron.queue and cron.stage and cron.cause in ("missed", "skipped"):
        # A job that expired, or that no worker knows, is one that its queue has dropped.
        return (Shared("queue", cron.queue), *(task if cron.stage == "ended" else ()))
    queue = [Shared("queue", cron.queue)] if cron.queue and cron.cause in _GONE else []
    if cron.queue and cron.cause == "killed":
        queue.append(Shared("queue", cron.queue, symptom="orphaned"))
    return (*task, *queue, *_of_host(cron))


def _of_host(cron: CronStatus) -> tuple[Shared, ...]:
    if cron.cause not in _GONE:
        return (Shared("host", cron.host, "possible", cron.cause or ""),) if cron.host else ()
    if not cron.host:
        return (Shared("source", CRON_SOURCE, "possible", "gone from an unknown host"),)
    # In a cluster, each run has a host of its own.
    anywhere = Shared("source", CRON_SOURCE, "possible", "gone")
    return Shared("host", cron.host, "likely", "gone"), anywhere


def _known(queue: QueueStatus, finding: Finding) -> Iterator[Shared]:
    basis = finding.basis
    is_held_up = row_of(finding.cause).family in ("standstill", "slowness")
    if finding.cause == "broker_full":
        yield Shared("source", Target.parse(queue.id).source)
    if finding.cause == "dependency" and finding.subject:
        yield Shared("dependency", finding.subject)
    if finding.cause == "bad_worker" and basis.worker:
        yield Shared("workers", basis.worker)
    if basis.release:
        yield Shared("release", basis.release)
    if basis.task and (not is_held_up or finding.cause == "dependency"):
        yield Shared("task", basis.task)
    if finding.cause in ("silent", "orphaned"):
        yield Shared("queue", queue.id, symptom=finding.cause)
    if is_held_up:
        yield Shared("queue", queue.id)


def _suspected(queue: QueueStatus, finding: Finding) -> Iterator[Shared]:
    cause = finding.cause
    if cause in _OF_ONE_QUEUE or finding.basis.limit == "run":
        return
    if cause in _OF_WORKERS:
        names = dict.fromkeys(filter(None, (finding.basis.worker, *queue.workers)))
        yield from (Shared("workers", name, "likely", "held up") for name in names)
    symptom = _SYMPTOMS.get(cause, cause)
    if cause == "failing":
        symptom = f"failing with {error_kind(finding.subject)}"
    if cause == "dropped":  # Each reason has another remedy.
        symptom = f"dropped as {finding.subject}"
    yield Shared("source", Target.parse(queue.id).source, "possible", symptom)
