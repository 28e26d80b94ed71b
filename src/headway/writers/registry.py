"""The kinds of source that Headway can write to. Each module is imported only when it is used."""

import pkgutil

from msgspec.structs import replace

from headway.sources import SourceSettings, reader_of
from headway.writers.base import Writer

WRITERS = {
    "celery": "headway.writers.celery.writer:CeleryWriter",
    "rq": "headway.writers.rq.writer:RqWriter",
    "dramatiq": "headway.writers.dramatiq.writer:DramatiqWriter",
    "rabbitmq": "headway.writers.rabbitmq.writer:RabbitWriter",
    "sql": "headway.writers.sql.writer:SqlWriter",
}


def moves_jobs(settings: SourceSettings) -> bool:
    """Whether its jobs can be quarantined."""
    return reader_of(settings.kind, settings.url) in ("celery", "rq", "sql")


def open_writer(settings: SourceSettings, timeout: float, *, to_read: bool = False) -> Writer:
    """Does not connect. It uses the source's `write_url`, unless it is only `to_read`."""
    kind = reader_of(settings.kind, settings.url)
    # RabbitMQ shows a message only to an account that may also take it.
    if (not to_read or kind == "rabbitmq") and (url := getattr(settings, "write_url", "")):
        settings = replace(settings, url=url)
    writer: type[Writer] = pkgutil.resolve_name(WRITERS[kind])
    return writer(settings, timeout)
