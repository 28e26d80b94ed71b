"""GET /api/v1/tasks/history: what the charts of a task are drawn from."""

import math
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.baselines import Baseline
from headway.model.deploys import DeployMark
from headway.model.failures import Text
from headway.model.figures import Quality
from headway.model.incidents import Incident, Moment
from headway.model.task_figures import ByQueue, Figures, add_queues
from headway.monitor.service import Service
from headway.store.database import Store
from headway.store.incidents.views import MAX_LISTED, IncidentQuery
from headway.store.queues import baselines, roll_ups
from headway.store.work import deploys, task_history
from headway.web.api.history import range_seconds
from headway.web.api.task_summaries import Known, percentiles, usual_of
from headway.web.api.tasks import statuses
from headway.web.replies import json_reply, read_query

ROWS = 200
"""The most that a range is divided into."""


class TaskHistoryQuery(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[Text, Meta(description="Such as shop/mail.")]
    task: Annotated[Text, Meta(description="Empty for the jobs whose task cannot be told.")] = ""
    range: Annotated[str, Meta(description="A duration of up to 31d.")] = "1h"
    until: Annotated[Moment, Meta(description="The default is now.")] | None = None


class TaskSeries(Struct):
    """Columns of one length, with a row for the period that ends `at`. Null is unknown."""

    at: list[float] = []
    succeeded_per_min: list[float | None] = []
    failed_per_min: list[float | None] = []
    counts_is: list[Quality] = []
    pending: list[int | None] = []
    run_p50_s: list[float | None] = []
    run_p95_s: list[float | None] = []
    usual_run_p50_s: list[float | None] = []
    wait_p50_s: list[float | None] = []
    wait_p95_s: list[float | None] = []


class TaskHistory(Struct, frozen=True, kw_only=True):
    """Instants, apart from those of incidents and deploys, are seconds since 1970."""

    queue: str
    task: str
    since: float
    until: float
    step_s: float
    rate_window_s: float
    series: TaskSeries
    incidents: list[Incident]
    deploys: list[DeployMark]


class Grid(NamedTuple):
    """Periods of one width, each of which is made of whole stored periods."""

    start: float
    width: int
    stored_step: int
    size: int

    @classmethod
    def over(cls, store: Store, since: float, until: float, now: float, most: int) -> "Grid":
        """A young history is not squeezed into a few periods."""
        since = min(until, max(since, task_history.began_at(store) or until))
        least, finest = (until - since) / most, task_history.finest_step(since, now)
        step = max(step for step in task_history.KEPT if step <= max(least, finest))
        width = step * max(1, math.ceil(least / step))
        start = since // width * width
        # A period that has only begun is joined to the one before, as its rate would jump about.
        return cls(start, width, step, max(1, round((until - start) / width)))

    def place(self, at: float) -> int:
        return min(int((at - self.start) // self.width), self.size - 1)

    def bounds(self, place: int, until: float) -> tuple[float, float]:
        start = self.start + place * self.width
        return start, until if place == self.size - 1 else start + self.width


def routes(service: Service) -> list[Route]:
    def history(request: Request) -> Response:
        return json_reply(history_of(service, read_query(request, TaskHistoryQuery), time.time()))

    return [Route("/api/v1/tasks/history", history)]


def history_of(service: Service, query: TaskHistoryQuery, now: float) -> TaskHistory:
    until = max(0.0, min(query.until.timestamp(), now)) if query.until else now
    since = until - range_seconds(query.range)
    grid = Grid.over(service.store, since, until, now, ROWS)
    overlapping = IncidentQuery(
        target=query.queue,
        since=datetime.fromtimestamp(since, UTC),
        until=datetime.fromtimestamp(until, UTC),
        limit=MAX_LISTED,
    )
    with service.store.read() as db:
        marks = deploys.marks(db, since, until, query.queue)
    return TaskHistory(
        queue=query.queue,
        task=query.task,
        since=round(since, 3),
        until=round(until, 3),
        step_s=grid.width,
        rate_window_s=grid.width,
        series=_series(service, query, grid, until, now),
        incidents=service.incidents.page(overlapping, now).incidents,
        deploys=marks,
    )


def _series(
    service: Service, query: TaskHistoryQuery, grid: Grid, until: float, now: float
) -> TaskSeries:
    store, queue_id, name = service.store, query.queue, query.task
    # A range in the past ends with a whole period.
    end = grid.start + grid.size * grid.width if until < now - grid.width else None
    places: dict[int, ByQueue] = defaultdict(dict)
    for at, queues in task_history.periods(
        store, Figures, queue_id, grid.start, end, grid.stored_step
    ):
        add_queues(places[grid.place(at)], queues)
    # Nothing is stored for an idle queue, so only its samples tell idle from unwatched.
    step = max(step for step in roll_ups.KEPT if step <= grid.width)
    points = service.history.points(queue_id, grid.start, until, step)
    watched = {grid.place(point.at): point for point in points}
    queue = statuses(store, queue_id, now).get(queue_id)
    usual = usual_of(baselines.load(store, queue_id) or Baseline(), name)
    series = TaskSeries()
    for place in range(grid.size):
        tasks, point = places[place].get(queue_id, {}), watched.get(place)
        known, own = Known.of(tasks, queue if point else None), tasks.get(name, Figures())
        start, stop = grid.bounds(place, end or now)
        minutes = max(stop - start, 1) / 60
        runs, waits = percentiles(own.runs), percentiles(own.waits)
        has_backlog = any(t.pending for t in tasks.values()) or (point and point.pending.count == 0)
        series.at.append(round(min(stop, until), 3))
        series.succeeded_per_min.append(
            round(own.succeeded / minutes, 3) if known.has_successes(name) else None
        )
        series.failed_per_min.append(round(own.failed / minutes, 3) if known.failures else None)
        series.counts_is.append("estimate" if own.is_estimate else "exact")
        series.pending.append(own.pending if has_backlog else None)
        series.run_p50_s.append(runs.p50)
        series.run_p95_s.append(runs.p95)
        series.usual_run_p50_s.append(usual.run_s.p50 if usual else None)
        series.wait_p50_s.append(waits.p50)
        series.wait_p95_s.append(waits.p95)
    return series
