"""GET /api/v1/history: what the charts of a queue are drawn from."""

import time
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.deploys import DeployMark
from headway.model.durations import parse_duration
from headway.model.incidents import Incident, Moment
from headway.model.limits import Limit
from headway.model.points import Point
from headway.monitor.service import Service
from headway.store.incidents.views import MAX_LISTED, IncidentQuery
from headway.store.queues.roll_ups import KEPT
from headway.store.work import deploys
from headway.web.api.series import Series, build_series
from headway.web.replies import Refusal, json_reply, read_query

LONGEST_S = max(KEPT.values())
ROWS = 360
"""About how many rows a range is divided into."""
RATE_POLLS = 12
"""The fewest polls that a rate is averaged over, or two lines would be too jagged to compare."""


class HistoryQuery(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[str, Meta(pattern=r"^[^\x00]+$", description="Such as shop/mail.")]
    range: Annotated[str, Meta(description="A duration of up to 31d.")] = "1h"
    until: Annotated[Moment, Meta(description="The default is now.")] | None = None


class QueueHistory(Struct, frozen=True, kw_only=True):
    """Instants, apart from those of incidents and deploys, are seconds since 1970."""

    queue: str
    since: float
    until: float
    step_s: float
    resolution_s: float
    """The longest time that one row stands for. Old history is coarser than `step_s`."""
    rate_window_s: float
    limits: dict[str, Limit]
    series: Series
    incidents: list[Incident]
    deploys: list[DeployMark]


def routes(service: Service) -> list[Route]:
    def history(request: Request) -> Response:
        query, now = read_query(request, HistoryQuery), time.time()
        found = queue_history(service, query, now)
        if not found.series.at and service.queue(query.queue, now) is None:
            raise Refusal(404, f'there is no queue "{query.queue[:300]}"')
        return json_reply(found)

    return [Route("/api/v1/history", history)]


def queue_history(service: Service, query: HistoryQuery, now: float) -> QueueHistory:
    poll, seconds = service.config.server.poll, range_seconds(query.range)
    until = max(0.0, min(query.until.timestamp(), now)) if query.until else now
    since = until - seconds
    points = _points(service, query.queue, since, until)
    # A young history is not squeezed into a few rows. Whole polls keep the rows in their places.
    watched = until - points[0].at if points else seconds
    width = max(1, round(watched / ROWS / poll)) * poll
    rate_window = max(2 * width, RATE_POLLS * poll)
    resolution = max([width, *(point.span for point in points)])
    limits = service.config.limits_of(query.queue)
    overlapping = IncidentQuery(
        target=query.queue,
        since=datetime.fromtimestamp(since, UTC),
        until=datetime.fromtimestamp(until, UTC),
        limit=MAX_LISTED,
    )
    with service.store.read() as db:
        marks = deploys.marks(db, since, until, query.queue)
    return QueueHistory(
        queue=query.queue,
        since=round(since, 3),
        until=round(until, 3),
        step_s=round(width, 3),
        resolution_s=round(resolution, 3),
        rate_window_s=round(max(rate_window, resolution), 3),
        limits={"wait": limits.wait, "run": limits.run},
        series=build_series(points, width, rate_window),
        incidents=service.incidents.page(overlapping, now).incidents,
        deploys=marks,
    )


def _points(service: Service, queue_id: str, since: float, until: float) -> list[Point]:
    """At the step for the span that has any history, which may be far shorter than the range."""
    step = _step_for(until - since)
    points = service.history.points(queue_id, since, until, step)
    # A roll-up has the time of its last poll, so its period begins up to a step earlier.
    while points and (finer := _step_for(until - points[0].at + step)) < step:
        step, points = finer, service.history.points(queue_id, since, until, finer)
    return points


def _step_for(seconds: float) -> int:
    return max(step for step in KEPT if step <= seconds / ROWS)


def range_seconds(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise Refusal(400, f"range: {error}") from None
    if seconds > LONGEST_S:
        raise Refusal(400, "range: history is kept for 31d")
    return seconds
