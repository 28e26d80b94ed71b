"""Reads what matters of Dramatiq's messages. Arguments are skipped undecoded."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from headway.sources.redis.link import text
from headway.sources.tasks import task_name

_Seconds = Annotated[float, Meta(gt=1e9, lt=1e11)]
_Millis = Annotated[float, Meta(gt=1e12, lt=1e14)]
# The line after a traceback's last frame. Only the type is kept: the rest may quote arguments.
_ERROR = re.compile(r"^  .*\n(?:[\w.<>]+\.)?(\w+)(?::|$)", re.MULTILINE)


class Message(Struct, frozen=True):
    id: str
    """It stays the same through delays and retries, unlike the id in Redis."""
    actor: str | None = None
    created_at: float | None = None
    eta: float | None = None
    retries: int = 0
    failed_at: float | None = None
    error: str | None = None
    ready_at: float | None = None
    """When this attempt became eligible, by the SDK's stamp."""
    first_at: float | None = None

    @property
    def malformed(self) -> bool:
        return self.created_at is None


class _Options(Struct):
    eta: _Millis | None = None
    retries: Annotated[int, Meta(ge=0, le=10**9)] = 0
    requeue_timestamp: _Millis | None = None
    traceback: str = ""
    headway_ready_at: _Seconds | None = None
    headway_first_at: _Seconds | None = None


class _Envelope(Struct):
    message_id: str
    actor_name: str
    message_timestamp: _Millis
    options: _Options


_DECODER = msgspec.json.Decoder(_Envelope)


def parse(redis_id: bytes, raw: bytes) -> Message:
    try:
        envelope = _DECODER.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return Message(text(redis_id)[:200])
    options = envelope.options
    failed_at = options.requeue_timestamp and options.requeue_timestamp / 1000
    errors = _ERROR.findall(options.traceback)
    return Message(
        envelope.message_id[:200],
        task_name(envelope.actor_name),
        envelope.message_timestamp / 1000,
        options.eta and options.eta / 1000,
        options.retries,
        failed_at,
        errors[-1][:200] if errors else None,
        # A worker with no SDK passes on the stamp of the attempt before.
        options.headway_ready_at if (options.headway_ready_at or 0) >= (failed_at or 0) else None,
        options.headway_first_at,
    )
