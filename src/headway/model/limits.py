"""A queue's limits, and the spans of time that follow from them."""

from typing import Literal

from msgspec import Struct

from headway.model.levels import Status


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
    poll: float = 5.0
    wait: Limit = DEFAULT_WAIT
    run: Limit = DEFAULT_RUN
    retry: Limit | None = None
    max_attempts: int = 5
    completion: Literal["return", "explicit"] = "return"
    mode: Literal["alert", "observe"] = "alert"
    canary: float | None = None
    """The time between canaries."""
    quarantine: bool = False

    @property
    def horizon(self) -> float:
        """How far back the window reaches, and how long a past event stays a finding."""
        return max(2 * self.wait.critical, 5 * self.wait.warn, 24 * self.poll)

    @property
    def recent(self) -> float:
        """The span of the rates, and the least that counts as a sustained trend."""
        return max(1.25 * self.wait.warn, 4 * self.poll)

    @property
    def canary_patience(self) -> float:
        """Short enough that one canary can be lost, and the next succeed, before any warning."""
        return max(self.wait.warn / 4, 1.0)

    @property
    def silence(self) -> float:
        """How long a worker, which reports every second, may go unheard before it is gone."""
        return min(max(min(self.wait.warn, self.wait.critical / 2), 3.5), 60.0)
