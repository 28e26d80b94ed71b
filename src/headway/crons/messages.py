"""What clients send about a run, and what they get back.

A client gives ages, never instants, so its clock may be wrong.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.cron_runs import MAX_OUTPUT, Run, State

RUN_ID = r"\A[A-Za-z0-9-]{1,64}\Z"
Age = Annotated[float, Meta(ge=0, le=1e9)]
Slot = Annotated[float, Meta(ge=0, le=1e11)]


def storable(text: str | None, limit: int = 200) -> str | None:
    """Cut to length, and without NUL, which PostgreSQL refuses."""
    return text[:limit].replace("\0", "\ufffd") if text else None


class Start(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=RUN_ID)]
    """Made by the client, so that a start can be repeated."""
    host: str | None = None
    slot: Slot | None = None
    started_ago_s: Age | None = None
    """Given if the run began without leave, as Headway could not be reached."""


class Terms(Struct, frozen=True):
    """The reply to a start."""

    state: State
    reason: str | None
    fence: int | None
    beat_s: float
    dead_after_s: float
    max_runtime_s: float | None
    progress_timeout_s: float | None
    overlap: str
    unreachable: str


class Beat(Struct, frozen=True):
    progress: str | None = None
    idle_s: Age = 0.0
    """The time since the run last made progress."""


class Orders(Struct, frozen=True):
    """The reply to a beat."""

    state: State
    fence: int
    """The cron's newest."""
    stop: bool


class Finish(Struct, frozen=True):
    state: Literal["succeeded", "failed", "killed", "timed_out", "skipped"]
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None = None
    reason: str | None = None
    output: str | None = None
    progress: str | None = None
    host: str | None = None
    slot: Slot | None = None
    took_s: Age = 0.0
    finished_ago_s: Age = 0.0

    @property
    def tail(self) -> str | None:
        return storable((self.output or "")[-MAX_OUTPUT:], MAX_OUTPUT)


def moment(instant: float | None) -> datetime | None:
    return None if instant is None else datetime.fromtimestamp(round(instant, 3), UTC)


def shown(run: Run) -> dict[str, object]:
    """A run as its cron's history lists it."""
    late = {"state": run.late_state, "exit_code": run.late_exit_code, "at": moment(run.late_at)}
    return {
        "id": run.id,
        "state": run.state,
        "started_at": moment(run.started_at),
        "finished_at": moment(run.finished_at),
        "last_beat_at": moment(run.last_beat_at),
        "exit_code": run.exit_code,
        "reason": run.reason,
        "fence": run.fence,
        "host": run.host,
        "progress": run.progress,
        "late_result": late if run.late_state else None,
        "on_killed": run.hook,
        "output": run.output,
    }
