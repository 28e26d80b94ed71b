"""The kinds of source that Headway can write to. Each module is imported only when it is used."""

import pkgutil

from msgspec.structs import replace

from headway.sources import SourceSettings, reader_of
from headway.writers.base import DeadJobs, Writer

WRITERS = {
    "celery": "headway.writers.celery.writer:CeleryWriter",
    "rq": "headway.writers.rq.writer:RqWriter",
    "dramatiq": "headway.writers.dramatiq.writer:DramatiqWriter",
    "rabbitmq": "headway.writers.rabbitmq.writer:RabbitWriter",
    "sql": "headway.writers.sql.writer:SqlWriter",
}
RELEASERS = WRITERS | dict.fromkeys(
    ("django-tasks", "procrastinate"), "headway.writers.sql.libraries:LibraryDeadJobs"
)
OWN_WAYS = {
    "bull": "job.retry()",
    "bullmq": "queue.retryJobs()",
    "delayed-job": "an update that clears failed_at and attempts",
    "good-job": "Retry in its dashboard",
    "graphile-worker": "graphile_worker.reschedule_jobs()",
    "laravel": "php artisan queue:retry",
    "oban": "Oban.retry_all_jobs",
    "pg-boss": "boss.retry()",
    "river": "Client.JobRetry",
    "sidekiq": "Retry on the Dead page of its web UI",
    "solid-queue": "SolidQueue::FailedExecution#retry",
    "symfony-messenger": "bin/console messenger:failed:retry",
}
"""How the other systems retry a dead job. They keep locks, keys or counts that go with it."""


def moves_jobs(settings: SourceSettings) -> bool:
    """Whether its jobs can be quarantined."""
    return reader_of(settings.kind, settings.url) in ("celery", "rq", "sql")


def open_writer(settings: SourceSettings, timeout: float) -> Writer:
    """Does not connect. It uses the source's `write_url`."""
    writer: type[Writer] = pkgutil.resolve_name(WRITERS[reader_of(settings.kind, settings.url)])
    return writer(_for_writing(settings), timeout)


def open_dead_jobs(settings: SourceSettings, timeout: float, *, to_read: bool = False) -> DeadJobs:
    """Does not connect. It uses the source's `write_url`, unless it is only `to_read`."""
    kind = reader_of(settings.kind, settings.url)
    dead_jobs: type[DeadJobs] = pkgutil.resolve_name(RELEASERS[kind])
    # RabbitMQ shows a message only to an account that may also take it.
    return dead_jobs(
        settings if to_read and kind != "rabbitmq" else _for_writing(settings), timeout
    )


def _for_writing(settings: SourceSettings) -> SourceSettings:
    return replace(settings, url=url) if (url := getattr(settings, "write_url", "")) else settings
