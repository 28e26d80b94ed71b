"""A cron's page: its runs on a timeline and in a table, and its next slots."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.crons.settings import CronSettings
from headway.crons.slots import slot_after
from headway.model.cron_runs import Run
from headway.web.pages import troubles
from headway.web.pages.site import Site
from headway.web.replies import Refusal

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
        if cron is None or (found := ledger.history(name, RUNS, now)) is None:
            raise Refusal(404, f'there is no cron "{name[:300]}"')
        record, runs = found
        settings, incidents = (
            ledger.settings(name),
            troubles.open_incidents(service, now, f"cron/{name}"),
        )
        next_at = cron.next_at.timestamp() if cron.next_at else math.inf
        return site.render(
            request,
            "cron",
            cron=cron,
            record=record,
            settings=settings,
            trouble=troubles.of_cron(cron, incidents) if cron.status != "ok" else None,
            runs=runs,
            marks=_timeline(runs, now),
            slots=list(islice(_slots_from(settings, next_at), SLOTS)),
        )

    return [site.page("/cron", cron_page)]


def _slots_from(settings: CronSettings, slot: float) -> Iterator[float]:
    while math.isfinite(slot):
        yield slot
        slot = slot_after(settings, slot)


def _timeline(runs: Sequence[Run], now: float) -> list[Mark]:
    start = min((run.started_at for run in runs), default=now)
    took = [((run.finished_at or now) - run.started_at) * run.began for run in runs]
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
