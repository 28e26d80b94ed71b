"""The first page: what is wrong, worst first, and then the rest in rows."""

import time
from collections import Counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.status import QueueStatus
from headway.web.pages import troubles
from headway.web.pages.filtering import Filter
from headway.web.pages.site import Site
from headway.web.pages.sparklines import QueueSparklines, RunBars

CARDS = 25
ROWS = 100
"""How many problems, and how many rows of a table, are shown until all are asked for."""


def routes(site: Site) -> list[Route]:
    service = site.service
    sparklines = QueueSparklines(service.history, service.config.server.poll)
    bars = RunBars(service.crons.ledger)

    def overview(request: Request) -> Response:
        now, wanted = time.time(), request.query_params.get("q", "")[:300]
        everything = "all" in request.query_params
        cards, rows = (None, None) if everything else (CARDS, ROWS)
        document, chosen = service.status(now), Filter(wanted)
        queues = list(filter(chosen.has_queue, document.queues))
        crons = list(filter(chosen.has_cron, document.crons))
        schedulers = [
            s
            for s in document.schedulers
            if chosen.fits(f"scheduler/{s.name}", s.status, s.cause, "", (s.summary, s.kind))
        ]
        incidents = troubles.open_incidents(service, now)
        frozen = troubles.frozen(document, incidents)
        shown = [t for t in frozen if chosen.fits(t.target, t.status, t.cause, "", (t.summary,))]
        wrong = troubles.worst_first(queues, crons, incidents, schedulers, shown)
        calm_queues = [q for q in queues if q.status in ("ok", "unknown") and not _stands_in(q)]
        calm_crons = [cron for cron in crons if cron.status == "ok"]
        drawn = [*(each.queue for each in wrong[:cards] if each.queue), *calm_queues[:rows]]
        return site.render(
            request,
            "overview",
            document=document,
            counts=_queue_counts(document.queues, frozen)
            + Counter(c.status for c in document.crons if c.cause != "scheduler_silent")
            + Counter(s.status for s in document.schedulers),
            own_problems=service.problems(),
            stuck=service.incidents.stuck_channels(),
            wanted=wanted,
            everything=everything,
            cards=cards,
            rows=rows,
            troubles=wrong,
            queues=calm_queues,
            crons=calm_crons,
            schedulers=[each for each in schedulers if each.status == "ok"],
            sparklines=sparklines.draw(drawn, now),
            sparkline_s=sparklines.span,
            bars={cron.name: bars.draw(cron, now) for cron in calm_crons[:rows]},
        )

    return [site.page("/", overview)]


def _queue_counts(queues: list[QueueStatus], frozen: list[troubles.Trouble]) -> Counter[str]:
    """One that cannot be read counts as what its open incident says."""
    statuses = {each.id: each.status for each in queues} | {t.target: t.status for t in frozen}
    counts = Counter[str](statuses.values())
    if frozen:
        counts["unknown"] = max(counts["unknown"], 1)  # Its source, at least.
    return counts


def _stands_in(queue: QueueStatus) -> bool:
    """For the queues of a source that has never been read."""
    return queue.id.partition("/")[2] == "*"
