"""The log of failures, and the search that every page leads to."""

import time

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.durations import DAY_S
from headway.model.failures import FailureQuery
from headway.model.searching import bare, fits, words_of
from headway.model.targets import Target
from headway.model.task_wording import NO_NAME
from headway.store.database import Store
from headway.store.work import task_history
from headway.web.api.failures import failure_list
from headway.web.api.reuse import Reuse
from headway.web.api.tasks import range_start
from headway.web.pages.site import Site
from headway.web.replies import read_query

FOUND = 25
"""How many of each sort a search shows."""
TASKS_OF_S = 31 * DAY_S


class _Unread(Struct, array_like=True, gc=False):
    """Stored figures, where only the names matter."""


def routes(site: Site) -> list[Route]:
    service = site.service
    task_names: Reuse[list[tuple[str, str]]] = Reuse()
    queue_ids: Reuse[list[str]] = Reuse()

    def failures(request: Request) -> Response:
        query = read_query(request, FailureQuery)
        found = failure_list(service, query, time.time())
        return site.render(request, "failures", query=query, found=found)

    def search(request: Request) -> Response:
        now, text = time.time(), bare(request.query_params.get("q", "").replace("\0", "")[:300])
        if not (words := words_of(text)):
            return site.render(request, "search", searched="")
        document = service.status(now)
        tasks = task_names.of(None, lambda: _task_names(service.store, now))
        watched = queue_ids.of(None, lambda: service.history.watched_after(0.0))
        gone = set(watched).difference(queue.id for queue in document.queues)
        return site.render(
            request,
            "search",
            gone=sorted(queue_id for queue_id in gone if fits(words, queue_id)),
            searched=text,
            most=FOUND,
            queues=[queue for queue in document.queues if fits(words, queue.id)],
            crons=[c for c in document.crons if fits(words, str(Target.cron(c.name)))],
            tasks=[(name, queue) for name, queue in tasks if fits(words, name or NO_NAME)],
            found=failure_list(service, FailureQuery(text, limit=FOUND), now),
        )

    return [site.page("/failures", failures), site.page("/search", search)]


def _task_names(store: Store, now: float) -> list[tuple[str, str]]:
    periods = task_history.periods(store, _Unread, None, range_start(TASKS_OF_S, now))
    return sorted(
        {
            (name, queue)
            for _, queues in periods
            for queue, tasks in queues.items()
            for name in tasks
        }
    )
