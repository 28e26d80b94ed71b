"""The shapes in which the API lists a cron's runs."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from headway.crons.messages import moment
from headway.model.cron_runs import Run, State

MAX_LISTED = 1000


class LateResult(Struct, frozen=True):
    """What a run reported after it had been given up."""

    state: State
    exit_code: int | None
    at: datetime | None


class ShownRun(Struct, frozen=True):
    id: str
    state: State
    started_at: datetime
    finished_at: datetime | None
    last_beat_at: datetime | None
    exit_code: int | None
    reason: str | None
    fence: int | None
    host: str | None
    progress: str | None
    late_result: LateResult | None
    on_killed: str | None
    overlapped: str | None
    """The id of a run that was going at the same time, although the cron allows no overlap."""
    output: str | None


class Log(Struct, frozen=True):
    """The body of the last ping to /log."""

    at: datetime | None
    text: str


class RunList(Struct, frozen=True):
    runs: list[ShownRun]
    log: Log | None


class RunQuery(Struct, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_LISTED)] = MAX_LISTED


def shown_run(run: Run) -> ShownRun:
    late = run.late_state and LateResult(run.late_state, run.late_exit_code, moment(run.late_at))
    return ShownRun(
        id=run.id,
        state=run.state,
        started_at=datetime.fromtimestamp(round(run.started_at, 3), UTC),
        finished_at=moment(run.finished_at),
        last_beat_at=moment(run.last_beat_at),
        exit_code=run.exit_code,
        reason=run.reason,
        fence=run.fence,
        host=run.host,
        progress=run.progress,
        late_result=late,
        on_killed=run.hook_fault or run.hook,
        overlapped=run.overlapped,
        output=run.output,
    )
