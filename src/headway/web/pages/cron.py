"""A cron's page: its runs on a timeline and in a table, and its next slots."""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple, get_args
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.crons.settings import CronSettings
from headway.crons.slots import slot_after
from headway.model.cron_runs import Run, State
from headway.store.crons.records import reading
from headway.web.api.crons import RunQuery, run_page
from headway.web.pages import troubles
from headway.web.pages.site import Site
from headway.web.replies import Refusal, read_query

RUNS = 50
SLOTS = 3


class Mark(NamedTuple):
    """A run on the timeline. `x` and `width` are percentages, and `height` is up to 1."""

    run: Run
    x: float
    width: float
    height: float


def routes(site: Site) -> list[Route]:
    service, ledger = site.service, site.service.crons.ledger

    def cron_page(request: Request) -> Response:
        now, name = time.time(), request.query_params.get("name", "")
        cron = service.crons.status(name, now)
        if cron is None:
            raise Refusal(404, f'there is no cron "{name[:300]}"')
        query = replace(read_query(request, RunQuery), limit=RUNS)
        record, runs, next_before = run_page(ledger, name, query, now)
        with reading(ledger.store) as records:
            counts, hosts = records.count_states(name, query.host), records.hosts(name)
        settings = ledger.settings(name, record)
        incidents = troubles.open_incidents(service, now, f"cron/{name}")
        until = max((run.latest_at for run in runs), default=now) if query.before else now
        zone = ZoneInfo(settings.timezone)

        def link(**changes: str | None) -> str:
            values = {"name": name, "state": query.state, "host": query.host} | changes
            return f"cron?{urlencode({key: value for key, value in values.items() if value})}#runs"

        next_at = cron.next_at.timestamp() if cron.next_at else math.inf
        return site.render(
            request,
            "cron",
            cron=cron,
            record=record,
            settings=settings,
            trouble=troubles.of_cron(cron, incidents) if cron.status != "ok" else None,
            runs=runs,
            query=query,
            link=link,
            next_before=next_before,
            counts={state: counts[state] for state in get_args(State) if state in counts},
            hosts=hosts,
            until=until,
            marks=_timeline(runs, until),
            slots=[
                datetime.fromtimestamp(slot, zone)
                for slot in islice(_slots_from(settings, next_at), SLOTS)
            ],
        )

    return [site.page("/cron", cron_page)]


def _slots_from(settings: CronSettings, slot: float) -> Iterator[float]:
    while math.isfinite(slot):
        yield slot
        slot = slot_after(settings, slot)


def _timeline(runs: Sequence[Run], now: float) -> list[Mark]:
    start = min((run.started_at for run in runs), default=now)
    took = [now - run.started_at if run.state == "running" else run.took or 0 for run in runs]
    percent, longest = 98 / max(now - start, 1), max(took, default=0) or 1
    return [
        Mark(
            run,
            round(1 + (run.started_at - start) * percent, 2),
            round(max(0.5, seconds * percent), 2),
            max(0.1, seconds / longest),
        )
        for run, seconds in zip(runs, took, strict=True)
    ]
