"""The routes of cron runs, and the shapes of their replies."""

import re
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.crons.ledger import Ledger
from headway.crons.messages import RUN_ID, Beat, Finish, Start, moment
from headway.crons.service import CronService
from headway.model.cron_runs import Cron, Run, Stage, State
from headway.sdk.cron.protocol import NAME_RULE, is_name
from headway.web.api import ping
from headway.web.api.cron_work import in_thread
from headway.web.replies import Refusal, json_reply, read_json, read_query

MAX_BODY = 200_000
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
    took_s: float | None
    """Of a run that was killed for its silence, up to its last beat."""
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
    stage: Stage | None = None
    """This and the rest are for a run that passed through a scheduler or a queue."""
    due_at: datetime | None = None
    sent_at: datetime | None = None
    attempts: int | None = None
    queue: str | None = None
    job_id: str | None = None


class Log(Struct, frozen=True):
    """The body of the last ping to /log."""

    at: datetime | None
    text: str


class RunList(Struct, frozen=True):
    runs: list[ShownRun]
    log: Log | None
    next_before: str | None
    """The `before` of the next page, if there are older runs."""


class RunQuery(Struct, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_LISTED)] = MAX_LISTED
    state: State | None = None
    host: Annotated[str, Meta(pattern=r"^[^\x00]{1,200}$")] | None = None
    before: Annotated[str, Meta(pattern=r"^[0-9]{1,11}(\.[0-9]+)?(:[^\x00]*)?$")] | None = None
    """A Unix time, or the last reply's `next_before`."""


class RunPage(NamedTuple):
    cron: Cron
    runs: list[Run]
    next_before: str | None


def run_page(ledger: Ledger, name: str, query: RunQuery, now: float) -> RunPage:
    at, _, run_id = (query.before or "").partition(":")
    before = (float(at), run_id) if at else None
    found = ledger.history(
        name, query.limit + 1, now, state=query.state, host=query.host, before=before
    )
    if found is None:
        raise Refusal(404, f'there is no cron "{name}"')
    cron, runs = found
    last = runs[query.limit - 1] if len(runs) > query.limit else None
    return RunPage(cron, runs[: query.limit], f"{last.started_at!r}:{last.id}" if last else None)


def shown_run(run: Run) -> ShownRun:
    late = run.late_state and LateResult(run.late_state, run.late_exit_code, moment(run.late_at))
    shown = ShownRun(
        id=run.id,
        state=run.state,
        started_at=datetime.fromtimestamp(round(run.started_at, 3), UTC),
        finished_at=moment(run.finished_at),
        took_s=None if run.took is None else round(run.took, 3),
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
    if not (steps := run.steps):
        return shown
    return replace(
        shown,
        stage=steps.stage if run.state == "running" or steps.stage == "due" else "ended",
        due_at=moment(steps.due_at),
        sent_at=moment(run.waiting_since),
        attempts=steps.attempt,
        queue=steps.queue_id,
        job_id=steps.job_id,
    )


def routes(supervisor: CronService) -> list[Route]:
    ledger = supervisor.ledger

    async def start(request: Request) -> Response:
        message = await read_json(request, Start, MAX_BODY)
        return json_reply(await in_thread(ledger.start, _name(request), message))

    async def beat(request: Request) -> Response:
        message = await read_json(request, Beat, MAX_BODY)
        orders = await in_thread(ledger.beat, _name(request), _run_id(request), message)
        if orders is None:
            raise Refusal(404, "there is no such run")
        return json_reply(orders)

    async def finish(request: Request) -> Response:
        message = await read_json(request, Finish, MAX_BODY)
        run = await in_thread(ledger.finish, _name(request), _run_id(request), message)
        return json_reply(shown_run(run))

    async def history(request: Request) -> Response:
        query = read_query(request, RunQuery)
        cron, runs, next_before = await in_thread(run_page, ledger, _name(request), query)
        log = Log(moment(cron.log_at), cron.log) if cron.log else None
        return json_reply(RunList([shown_run(run) for run in runs], log, next_before))

    async def health(request: Request) -> Response:
        name = request.path_params["name"]
        if cron := await in_thread(supervisor.status, name):
            return json_reply(cron, 200 if cron.status in ("ok", "warning") else 503)
        raise Refusal(404, f'there is no cron "{name[:100]}"')

    runs = "/api/v1/crons/{name}/runs"
    return [
        ping.route(supervisor),
        Route(runs + "/{id}/beat", beat, methods=["POST"]),
        Route(runs + "/{id}/finish", finish, methods=["POST"]),
        Route(runs, start, methods=["POST"]),
        Route(runs, history),
        Route("/health/crons/{name}", health),
    ]


def _name(request: Request) -> str:
    name: str = request.path_params["name"]
    if not is_name(name):
        raise Refusal(400, NAME_RULE)
    return name


def _run_id(request: Request) -> str:
    run_id: str = request.path_params["id"]
    if not re.match(RUN_ID, run_id):
        raise Refusal(400, 'a run\'s id is up to 64 letters, digits and "-"')
    return run_id
