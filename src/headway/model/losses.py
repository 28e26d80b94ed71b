"""The ways in which work is lost or done twice without failing, and a broker's own troubles."""

from typing import Literal

from msgspec import Struct

from headway.model.redaction import redact_fields

DropReason = Literal[
    "unknown_task",
    "unreadable",
    "expired",
    "revoked",
    "rejected",
    "length_cap",
    "evicted",
    "deleted",
]
"""`deleted` is for a job that went without a trace, where the source cannot tell why."""

DUPLICATED = "duplicated"
"""Beside those reasons, the kind of loss in which a job is done twice."""


class Drop(Struct, frozen=True, omit_defaults=True):
    """Jobs that left their queue for one reason, without having succeeded or failed."""

    reason: DropReason
    count: int = 1
    task: str | None = None
    job_id: str | None = None
    """That of the last."""
    detail: str | None = None
    """A few words to be shown in brackets, such as "x-message-ttl is 30 s"."""

    def __post_init__(self) -> None:
        redact_fields(self, "detail")


class Duplicate(Struct, frozen=True, omit_defaults=True):
    """One job that has succeeded more than once."""

    job_id: str
    times: int
    task: str | None = None


class Hazard(Struct, frozen=True, omit_defaults=True):
    """A job that a worker will hold for longer than its broker waits for an acknowledgement."""

    timeout: Literal["visibility", "acknowledgement"]
    """Celery's `visibility_timeout`, or RabbitMQ's `consumer_timeout`."""
    timeout_s: float
    held_s: float
    """For how long it will have been held when it is due, or has been held if it is running."""
    is_running: bool = False
    task: str | None = None
    job_id: str | None = None


class BrokerTrouble(Struct, frozen=True, omit_defaults=True):
    """A condition of the broker itself, which concerns all of its queues."""

    kind: Literal["memory", "eviction", "saves", "disk", "read_only"]
    is_acute: bool
    """It refuses writes, or evicts what may be jobs. Otherwise it soon will."""
    detail: str = ""
    """A few words to be shown in brackets, such as "99 MB of 100 MB"."""

    def __post_init__(self) -> None:
        redact_fields(self, "detail")
