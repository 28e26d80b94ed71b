"""The table of tasks, for one queue or for all, and the page of one task."""

import time
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.baselines import Baseline
from headway.model.durations import write_duration
from headway.model.failures import FailureQuery, Text
from headway.model.task_figures import Figures
from headway.model.task_wording import slowdown
from headway.model.tasks import TaskSummary
from headway.store.queues import baselines
from headway.store.work import task_history
from headway.web.api.failures import failure_list, unfinished
from headway.web.api.history import range_seconds
from headway.web.api.reuse import Reuse
from headway.web.api.tasks import TaskQuery, task_list
from headway.web.pages.queue import RANGES
from headway.web.pages.site import Site
from headway.web.pages.task_charts import TimeChart, spread, time_chart
from headway.web.replies import read_query

ROWS = 100
FAILURES = 10

ORDERS: dict[str, Callable[[TaskSummary], float | None]] = {
    "time": lambda task: task.busy_s,
    "succeeded": lambda task: task.succeeded,
    "failed": lambda task: task.failed,
    "died": lambda task: task.died_share,
    "pending": lambda task: task.pending,
    "run": lambda task: task.run_s.p50,
    "longest": lambda task: task.run_s.p95,
    "wait": lambda task: task.wait_s.p95,
    "slower": slowdown,
}


class _TableQuery(TaskQuery, frozen=True, forbid_unknown_fields=False):
    sort: str = "time"
    all: bool = False


class _TaskQuery(TaskQuery, frozen=True, forbid_unknown_fields=False):
    name: Text = ""


def routes(site: Site) -> list[Route]:
    service, store = site.service, site.service.store
    charts: Reuse[TimeChart | None] = Reuse()

    def table(request: Request) -> Response:
        now, query = time.time(), read_query(request, _TableQuery)
        found, seconds = task_list(store, query, now), range_seconds(query.range)
        sort = query.sort if query.sort in ORDERS else "time"
        chart = charts.of(
            (query.queue, seconds),
            lambda: time_chart(store, query.queue or None, found.tasks, now - seconds, now),
        )
        return site.render(
            request,
            "tasks",
            queue_id=query.queue,
            tasks=sorted(found.tasks, key=lambda task: -(ORDERS[sort](task) or 0)),
            rows=None if query.all else ROWS,
            sort=sort,
            chart=chart,
            ranges=RANGES,
            chosen=write_duration(seconds),
            range_s=seconds,
        )

    def one(request: Request) -> Response:
        now, query = time.time(), read_query(request, _TaskQuery)
        if not query.queue:
            return site.redirect(request, "tasks")
        found, seconds = task_list(store, query, now), range_seconds(query.range)
        summed = task_history.summed(store, query.queue, found.since.timestamp(), None)
        runs = summed.get(query.queue, {}).get(query.name, Figures()).runs
        task = next((each for each in found.tasks if (each.name or "") == query.name), None)
        usual = (baselines.load(store, query.queue) or Baseline()).tasks.get(query.name)
        own = FailureQuery(queue=query.queue, task=query.name, limit=FAILURES)
        return site.render(
            request,
            "task",
            queue_id=query.queue,
            queue=service.queue(query.queue, now),
            named=query.name,
            task=task,
            bars=spread(runs, usual.runs if usual and task and task.usual else {}),
            found=failure_list(service, own, now),
            running=unfinished(store, own, now),
            ranges=RANGES,
            chosen=write_duration(seconds),
            range_s=seconds,
        )

    return [site.page("/tasks", table), site.page("/task", one)]
