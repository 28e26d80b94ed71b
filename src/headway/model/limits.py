"""A queue's limits and other settings, once all the entries of the config have been applied."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.durations import Duration
from headway.model.levels import Status

LimitName = Literal["wait", "run", "retry"]


class Limit(Struct, frozen=True, rename={"warn": "warn_s", "critical": "critical_s"}):
    warn: float
    critical: float
    default: bool = False
    """Nobody chose it, so it is too weak a reason to wake somebody for slowness alone."""

    def level(self, seconds: float | None) -> Status:
        if seconds is None or seconds < self.warn:
            return "ok"
        return "warning" if seconds < self.critical else "critical"


DEFAULT_WAIT = Limit(60, 300, default=True)
DEFAULT_RUN = Limit(300, 1800, default=True)


class Limits(Struct, frozen=True):
    """Each field after `retry` is also a key of the [queues] tables, with that type and default."""

    poll: float = 5.0
    wait: Limit = DEFAULT_WAIT
    run: Limit = DEFAULT_RUN
    retry: Limit | None = None
    max_attempts: Annotated[int, Meta(ge=1)] = 5
    completion: Literal["return", "explicit"] = "return"
    mode: Literal["alert", "observe"] = "alert"
    canary: Duration | None = None
    """The time between canaries."""
    quarantine: bool = False

    def named(self, name: LimitName) -> Limit:
        limit: Limit = getattr(self, name)
        return limit
