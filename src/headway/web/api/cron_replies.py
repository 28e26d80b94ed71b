"""The shapes in which the API lists a cron's runs."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from headway.crons.messages import shown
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
    return msgspec.convert(shown(run), ShownRun)
