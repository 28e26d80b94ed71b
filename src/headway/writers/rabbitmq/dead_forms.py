"""Where each system's dead messages are on RabbitMQ, and how to read and renew one."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headway.model.quarantine import DeadJob
from headway.sources.celery.dead import FAILED
from headway.writers.celery import afresh as celery
from headway.writers.dramatiq import afresh as dramatiq

Headers = dict[str, Any]


class DeadForm(NamedTuple):
    name_for: Callable[[str], str]
    job: Callable[[bytes, Headers], DeadJob | None]
    arguments: Callable[[bytes, Headers], str | None]
    afresh: Callable[[bytes, Headers, str, float], tuple[bytes, Headers]]


def _dramatiq_job(body: bytes, headers: Headers) -> DeadJob | None:
    """One that is not JSON shows no id, and is named after its body."""
    name = f"~{hashlib.sha256(body).hexdigest()[:16]}"
    match headers.get("x-death"):
        case [{"time": datetime() as moment}, *_]:
            return dramatiq.dead_job(name.encode(), body, moment.replace(tzinfo=UTC).timestamp())
    return dramatiq.dead_job(name.encode(), body, None)


def _dramatiq_afresh(body: bytes, old: Headers, queue: str, now: float) -> tuple[bytes, Headers]:
    """With its record of deaths, RabbitMQ would give its next death the time of the first."""
    headers = {key: value for key, value in old.items() if "-death" not in key}
    return dramatiq.body(body, queue, now), headers


FORMS = (
    DeadForm(
        lambda queue: f"{queue}.XQ",
        _dramatiq_job,
        lambda body, headers: dramatiq.arguments(body),
        _dramatiq_afresh,
    ),
    DeadForm(
        lambda queue: FAILED + queue,
        lambda body, headers: celery.kept_job(headers.get(celery.FACTS)),
        lambda body, headers: celery.arguments(headers),
        lambda body, headers, queue, now: (body, celery.headers(headers, now)),
    ),
)
