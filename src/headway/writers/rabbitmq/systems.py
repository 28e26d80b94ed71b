"""What a canary and its answers look like for each system that runs on RabbitMQ."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from headway.model.drills import DrillJob
from headway.model.reports import Progress
from headway.sources.rabbitmq.layout import CANARY
from headway.writers.base import CanaryPosition
from headway.writers.celery import envelopes
from headway.writers.dramatiq import messages

REPLY_EXCHANGE = "amq.direct"
"""Celery cannot answer through the default exchange, and this one can never be missing."""


class AmqpMessage(NamedTuple):
    body: bytes
    properties: dict[str, Any]


class System(NamedTuple):
    canary: Callable[[str, str, float, str], AmqpMessage]
    """The last argument is the serializer, which only Celery has a choice of."""
    answered: Callable[[str, float, list[AmqpMessage]], CanaryPosition | None]
    drill: Callable[[DrillJob, str, float], AmqpMessage]


def _celery_canary(canary_id: str, queue: str, now: float, serializer: str) -> AmqpMessage:
    key = CANARY + queue
    return _opened(envelopes.canary(canary_id, queue, REPLY_EXCHANGE, now, key, serializer))


def _celery_drill(job: DrillJob, queue: str, now: float) -> AmqpMessage:
    return _opened(envelopes.drill(job, queue, now))


def _opened(envelope: str) -> AmqpMessage:
    sent = json.loads(envelope)
    properties = {
        "content_type": sent["content-type"],
        "content_encoding": sent["content-encoding"],
        "correlation_id": sent["properties"]["correlation_id"],
        "headers": sent["headers"],
    }
    return AmqpMessage(base64.b64decode(sent["body"]), properties)


def _celery_answered(
    canary_id: str, sent_at: float, answers: list[AmqpMessage]
) -> CanaryPosition | None:
    progress = None
    for _, properties in answers:
        if properties.get("correlation_id") != canary_id:
            continue
        headers = properties.get("headers") or {}
        if "headway_progress" not in headers:  # The task's callback.
            ended_at = headers.get("headway_enqueued_at")
            return CanaryPosition(canary_id, sent_at, "done", ended_at=ended_at, progress=progress)
        with suppress(msgspec.ValidationError, AttributeError):
            # The API shows an empty table as a list.
            fields = {
                key: value for key, value in headers["headway_progress"].items() if value != []
            }
            progress = msgspec.convert(fields, Progress)
    return (
        CanaryPosition(canary_id, sent_at, progress.stage, progress=progress) if progress else None
    )


def _dramatiq_canary(canary_id: str, queue: str, now: float, serializer: str) -> AmqpMessage:
    return AmqpMessage(messages.canary(canary_id, queue, now).encode(), {})


def _dramatiq_drill(job: DrillJob, queue: str, now: float) -> AmqpMessage:
    return AmqpMessage(messages.drill(job, queue, now).encode(), {})


def _dramatiq_answered(
    canary_id: str, sent_at: float, answers: list[AmqpMessage]
) -> CanaryPosition | None:
    return messages.answered(canary_id, sent_at, (answer.body for answer in answers))


SYSTEMS = {
    "celery": System(_celery_canary, _celery_answered, _celery_drill),
    "dramatiq": System(_dramatiq_canary, _dramatiq_answered, _dramatiq_drill),
}
