"""The calibration document: what `headway calibrate --json` and the API give."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headway.model.causes import Cause
from headway.model.incidents import Level
from headway.model.limits import Limit

Reason = Literal["drill", "failures", "incident", "standstill", "one_off"]
"""Why a stretch is not usual. Where several hold, the earliest is given."""


class Range(Struct, frozen=True):
    median_s: float
    p95_s: float
    max_s: float


class Ranges(Struct, frozen=True):
    """None is a figure that neither the source nor the SDK gives."""

    oldest_pending: Range | None
    wait: Range | None
    oldest_running: Range | None
    run: Range | None


class LeftOut(Struct, frozen=True):
    since: datetime
    until: datetime
    reason: Reason
    highest_s: float
    """The highest age of a pending or running job in it."""


class Shortfall(Struct, frozen=True):
    """How much more history a suggestion needs."""

    more_s: float | None
    """None if no jobs come, so that waiting will not help."""
    more_jobs: int
    summary: str


class Suggestion(Struct, frozen=True):
    warn_s: float
    critical_s: float
    critical_is: Literal["yours", "guess"]


class Alert(Struct, frozen=True, kw_only=True):
    """An incident in a replay, with the worst that was wrong in it."""

    opened_at: datetime
    resolved_at: datetime | None
    status: Level
    cause: Cause
    subject: str | None
    summary: str
    sent: bool
    """False for mere slowness on default limits. `mode` and silences are not considered."""
    drill: bool
    approximate: bool
    """It was found in roll-ups."""


class Replay(Struct, frozen=True):
    limits: dict[str, Limit]
    alerts: list[Alert]

    @property
    def sent(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.sent]


class QueueCalibration(Struct, frozen=True, kw_only=True):
    id: str
    since: datetime
    until: datetime
    watched_s: float
    jobs: int | None
    """How many the usual ranges rest on. None where jobs cannot be counted."""
    usual: Ranges
    peak_hour_utc: int | None
    peak_hour: Ranges | None
    left_out: list[LeftOut]
    needs: Shortfall | None
    suggested: dict[str, Suggestion]
    """For "wait" and "run", as far as they can be suggested."""
    replays: dict[str, Replay]
    """Under the "present" limits, and under the "suggested" or "tried" ones."""
    approximate_until: datetime | None
    """Up to here only roll-ups are left."""
    notes: list[str]


class CronCalibration(Struct, frozen=True, kw_only=True):
    name: str
    runs: int
    """The successful runs that are kept."""
    duration: Range | None
    start_delay: Range | None
    needs_runs: int
    present: dict[str, float | None]
    suggested: dict[str, float]
    """Both hold "max_runtime_s" and "grace_s"."""
    notes: list[str]


class Calibration(Struct, frozen=True):
    at: datetime
    queues: list[QueueCalibration]
    crons: list[CronCalibration]
    toml: str
