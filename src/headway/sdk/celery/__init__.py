"""Celery's signals, turned into events. They are global, so they cover every app of a process."""

from typing import Any

from celery import signals

from headway.sdk.celery import (
    drops,
    failed,
    holding,
    own_tasks,
    publishing,
    routing,
    scheduled,
    tasks,
    worker,
)
from headway.sdk.host import takes_drills

_RECEIVERS: list[tuple[Any, Any]] = [
    (signals.before_task_publish, publishing.stamp),
    (signals.after_task_publish, publishing.count),
    (signals.task_received, holding.received),
    (signals.task_unknown, drops.unknown),
    (signals.task_rejected, drops.unreadable),
    (signals.task_revoked, drops.revoked),
    (signals.task_internal_error, drops.unstartable),
    (signals.task_prerun, tasks.started),
    (signals.task_retry, tasks.retried),
    (signals.task_failure, tasks.failed),
    (signals.task_postrun, tasks.ended),
    (signals.worker_init, worker.starting),
    (signals.worker_ready, worker.ready),
    (signals.worker_shutdown, worker.stopped),
    (signals.worker_process_init, worker.child_starting),
    (signals.worker_process_shutdown, worker.stopped),
    *scheduled.RECEIVERS,
    (signals.worker_init, failed.starting),
]


def instrument(app: Any) -> None:
    routing.apps.add(app)
    if takes_drills():
        own_tasks.register_drill(app)
    for signal, receiver in _RECEIVERS:
        signal.connect(receiver, weak=False)  # Celery ignores a receiver that it has already.
