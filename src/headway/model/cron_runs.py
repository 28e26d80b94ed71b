"""The records of the run ledger. Instants are epoch seconds on the server's clock."""

import re
from typing import Literal

from msgspec import Struct

from headway.model.schedulers import Entry

State = Literal["running", "succeeded", "failed", "killed", "timed_out", "missed", "skipped"]
Stage = Literal["due", "waiting", "started", "retrying", "ended"]
OnKilledState = Literal["due", "started", "done", "failed"]

MAX_OUTPUT = 10_000
"""How much of a run's output, or of a ping's body, is kept."""
_CRONJOB_POD = re.compile(r"(-\d{8}-|^.{49,52}-\d{5,8})[b-df-hj-np-tv-xz24-9]{5}$")
"""The minute of its slot, which a long name cuts short, and Kubernetes' random ending."""


class Steps(Struct, frozen=True, omit_defaults=True):
    """How far a run has come that passes through a scheduler or a queue."""

    stage: Stage = "waiting"
    scheduler: str | None = None
    """None for a `headway.cron` block in a task."""
    is_read: bool = False
    """A source tells of it, and no worker does."""
    due_at: float | None = None
    ready_at: float = 0.0
    """From when its latest attempt could have started."""
    changed_at: float = 0.0
    attempt: int = 0
    job_id: str | None = None
    system: str = ""
    source: str | None = None
    queue: str | None = None
    queue_id: str | None = None
    wait_limit_s: float = 0.0
    late: bool = False
    """Its latest attempt has waited for longer than that."""
    died: bool = False
    """The process that ran it is known to have ended."""
    error: str | None = None
    """Why it is tried again."""


class Declared(Struct, frozen=True, omit_defaults=True):
    """A schedule that does not come from the config."""

    schedule: str | None = None
    every: float | None = None
    timezone: str | None = None
    grace: float | None = None
    by_ping: bool = False
    fault: str | None = None
    """What is wrong with the one that the job gave, which is therefore not used."""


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
    """It was given up, but its finish may have been sent while Headway was down."""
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
    per_host: bool = False
    """It has its lock, and its place in the cron's status, on its own host alone."""
    may_overlap: bool = False
    """Its start asked to run beside other runs, whatever the settings say."""
    ended_itself: bool = False
    """Its final state is its own report, and not Headway's conclusion from a clock."""
    steps: Steps | None = None
    output: str | None = None

    @property
    def is_scheduled(self) -> bool:
        """A scheduler sent it. Headway only watches it, so it never holds its cron."""
        return self.steps is not None and self.steps.scheduler is not None

    @property
    def is_waiting(self) -> bool:
        """It is in a queue, for its first attempt or a later one."""
        return self.state == "running" and self.steps is not None and self.steps.stage != "started"

    @property
    def has_started(self) -> bool:
        return self.began and (self.steps is None or self.steps.stage != "waiting")

    @property
    def beats(self) -> bool:
        return self.dead_after is not None

    @property
    def is_in_a_pod(self) -> bool:
        """Of a Kubernetes CronJob, which leaves nothing behind to deliver a report later."""
        return bool(_CRONJOB_POD.search(self.host or ""))

    @property
    def began(self) -> bool:
        return self.state not in ("missed", "skipped")

    @property
    def own_host(self) -> str | None:
        """The host to which its lock and its slots are confined, if any."""
        return self.host if self.per_host else None

    @property
    def asked_at(self) -> float:
        """When its start came, which is what meets a slot."""
        return self.waiting_since or self.started_at

    @property
    def revived(self) -> bool:
        """It was killed for its silence, has beaten since, and has not reported its end."""
        beaten = (self.last_beat_at or 0) > self.latest_at
        return self.fell_silent and beaten

    @property
    def fell_silent(self) -> bool:
        """It was killed for want of beats, and nobody knows when it really ended."""
        return self.state == "killed" and self.beats and not self.has_reported

    @property
    def has_reported(self) -> bool:
        return self.ended_itself or self.late_state is not None or self.exit_code is not None

    @property
    def took(self) -> float | None:
        """For one that fell silent, up to its last beat. None unless it began and has ended."""
        if not self.began or self.finished_at is None:
            return None
        ended_at = self.late_at or self.finished_at
        if self.fell_silent:
            ended_at = self.last_beat_at or self.started_at
        return max(0.0, ended_at - self.started_at)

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
    """The last slot for which a ping or a pod's report may have been lost in an outage."""
    waiting_at: float | None = None
    """When a start was last told to wait."""
    declared: Declared | None = None
    scheduler: str | None = None
    entry_key: str | None = None
    entry: Entry | None = None
    log_at: float | None = None
    log: str | None = None
    """The body of the last ping to /log."""


class Host(Struct, frozen=True):
    """One on which a `per_host` cron is expected to run."""

    cron: str
    name: str
    joined_at: float
    started_at: float
    """When it last started the cron."""
    judged_until: float


class BeatReception(Struct, frozen=True):
    """Since when the monitor has been able to hear, without a break. While deaf, that is now."""

    reports_since: float
    """Starts, finishes and pings, which need a server and the store."""
    beats_since: float
    """Heartbeats, which may also need Redis."""
