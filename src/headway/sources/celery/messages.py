"""Reads the headers of Celery's messages. Bodies and arguments are skipped undecoded."""

import re
import zlib
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from headway.model.canary import ID_PREFIX
from headway.sources.tasks import task_name

State = Literal["pending", "retrying", "scheduled"]
_Stamp = Annotated[float, Meta(gt=1e9)]


class Message(Struct, frozen=True):
    tag: str
    """The delivery tag, which is new for each attempt and survives a return to the list."""
    id: str = ""
    task: str | None = None
    retries: int = 0
    eta: float = 0.0
    enqueued_at: float | None = None
    first_at: float | None = None
    returned: bool = False
    expires: float | None = None
    malformed: bool = False

    @property
    def is_canary(self) -> bool:
        return self.tag.startswith(ID_PREFIX)

    def state(self, now: float) -> State:
        if self.eta <= now:
            return "pending"
        return "retrying" if self.retries else "scheduled"


class _Headers(Struct):
    id: str | None = None
    task: str | None = None
    eta: str | None = None
    expires: str | None = None
    retries: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    redelivered: bool = False
    headway_enqueued_at: _Stamp | None = None
    headway_first_at: _Stamp | None = None


class _Properties(Struct):
    delivery_tag: str | int
    correlation_id: str | None = None


class _Envelope(Struct):
    properties: _Properties
    headers: _Headers | None = None


_LISTED = msgspec.json.Decoder(_Envelope)
_HELD = msgspec.json.Decoder(tuple[_Envelope, str | None, str | None])
_ZONE = re.compile(r"(Z|[+-]\d\d:\d\d)$")
_BAD = (ValueError, msgspec.DecodeError, RecursionError)


def parse_listed(raw: bytes) -> Message:
    try:
        return _message(_LISTED.decode(raw))
    except _BAD:
        return Message(f"malformed-{zlib.crc32(raw)}", malformed=True)


def parse_held(raw: bytes) -> tuple[Message, str, str] | None:
    """The message, exchange and routing key of an entry in `unacked`."""
    try:
        envelope, exchange, routing_key = _HELD.decode(raw)
        return _message(envelope), exchange or "", routing_key or ""
    except _BAD:
        return None


def _message(envelope: _Envelope) -> Message:
    headers, tag = envelope.headers or _Headers(), str(envelope.properties.delivery_tag)
    return Message(
        tag,
        (headers.id or envelope.properties.correlation_id or tag)[:200],
        task_name(headers.task),
        headers.retries or 0,
        _instant(headers.eta) if headers.eta else 0.0,
        headers.headway_enqueued_at,
        headers.headway_first_at,
        headers.redelivered,
        # With no zone it is in the workers' local time, and may not have passed when it seems to.
        _instant(headers.expires) if headers.expires and _ZONE.search(headers.expires) else None,
    )


def _instant(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
