"""The records of the run ledger. Instants are epoch seconds on the server's clock."""

from typing import Literal

from msgspec import Struct

State = Literal["running", "succeeded", "failed", "killed", "timed_out", "missed", "skipped"]
OnKilledState = Literal["due", "started", "done", "failed"]

MAX_OUTPUT = 10_000
"""How much of a run's output, or of a ping's body, is kept."""


class Run(Struct, frozen=True):
    cron: str
    id: str
    state: State
    started_at: float
    """For a missed run, when it was due."""
    finished_at: float | None = None
    last_beat_at: float | None = None
    dead_after: float | None = None
    """What it was promised at its start. None if it does not beat."""
    fence: int | None = None
    slot: float | None = None
    """The slot that a scheduler claimed with it."""
    host: str | None = None
    exit_code: int | None = None
    reason: str | None = None
    doubtful: bool = False
    """It timed out, but its finish may have been sent while Headway was down."""
    progress: str | None = None
    late_state: State | None = None
    late_at: float | None = None
    late_exit_code: int | None = None
    hook: OnKilledState | None = None
    """How `on_killed` stands."""
    hook_fault: str | None = None
    """What became of an `on_killed` that failed, such as "was ended after 1 min"."""
    waiting_since: float | None = None
    """When its start came, if it then had to wait for another run's fate."""
    overlapped: str | None = None
    """The id of a run that was going at the same time, although the cron allows no overlap."""
    output: str | None = None

    @property
    def beats(self) -> bool:
        return self.dead_after is not None

    @property
    def began(self) -> bool:
        return self.state not in ("missed", "skipped")

    @property
    def asked_at(self) -> float:
        """When its start came, which is what meets a slot."""
        return self.waiting_since or self.started_at

    @property
    def revived(self) -> bool:
        """It was killed for its silence, has beaten since, and has not reported its end."""
        reported = self.late_state is not None or self.exit_code is not None
        return self.state == "killed" and not reported and (self.last_beat_at or 0) > self.latest_at

    @property
    def latest_at(self) -> float:
        return self.started_at if self.finished_at is None else self.finished_at


class Cron(Struct, frozen=True):
    name: str
    fence: int = 0
    """The newest fencing token."""
    registered: bool = False
    """It is known from its runs, not from the config."""
    plan: str = ""
    """The schedule that `judged_until` refers to."""
    judged_until: float = 0.0
    """Every slot up to here has been met, missed or excused."""
    excused_slot: float | None = None
    """The last slot for which a ping may have been lost in an outage."""
    waiting_at: float | None = None
    """When a start was last told to wait."""
    log_at: float | None = None
    log: str | None = None
    """The body of the last ping to /log."""


class BeatReception(Struct, frozen=True):
    """Since when the monitor has been able to hear, without a break. While deaf, that is now."""

    reports_since: float
    """Starts, finishes and pings, which need a server and the store."""
    beats_since: float
    """Heartbeats, which may also need Redis."""
