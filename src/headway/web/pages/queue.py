"""A queue's page: delay, then causes, then workers."""

import time
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.durations import write_duration
from headway.model.failures import FailureQuery
from headway.store.incidents.records import storable
from headway.store.incidents.views import IncidentQuery
from headway.store.work import failure_search
from headway.web.api.baselines import learned
from headway.web.api.calibration import Suggestions
from headway.web.api.history import range_seconds
from headway.web.api.tasks import TaskQuery, task_list
from headway.web.pages import troubles
from headway.web.pages.site import Site
from headway.web.pages.workers import workers_of
from headway.web.replies import Refusal
from headway.writers.registry import WRITERS

RANGES = {"15m": "15 min", "1h": "1 h", "6h": "6 h", "1d": "24 h", "7d": "7 days", "30d": "30 days"}
INCIDENTS = KINDS = 5


def routes(site: Site) -> list[Route]:
    service, config = site.service, site.service.config
    suggestions = Suggestions(service)

    def queue_page(request: Request) -> Response:
        now, queue_id = time.time(), request.query_params.get("id", "")
        chosen = write_duration(range_seconds(request.query_params.get("range", "1h")))
        document, source_name = service.queues(now), queue_id.partition("/")[0]
        # While a source has never been read, any of its queues is unknown, not missing.
        queue = next((q for q in document.queues if q.id in (queue_id, f"{source_name}/*")), None)
        last_at = None if queue else service.history.last_at(storable(queue_id), now)
        if queue is None and last_at is None:
            raise Refusal(404, f'there is no queue "{queue_id[:300]}"')
        if last_at and "range" not in request.query_params:
            enough = (each for each in RANGES if range_seconds(each) >= 2 * (now - last_at))
            chosen = next(enough, "30d")
        limits = config.limits_of(queue_id)
        latest = service.incidents.page(IncidentQuery(target=queue_id, limit=INCIDENTS), now)
        with service.store.read() as db:
            own = failure_search.condition(db, FailureQuery(queue=storable(queue_id)))
            kinds = failure_search.kinds(db, own, KINDS)
        past: dict[str, Any] = {
            "queue_id": queue_id,
            "incidents": latest.incidents,
            "tasks": task_list(service.store, TaskQuery(storable(queue_id), chosen), now).tasks,
            "kinds": kinds,
            "range_s": range_seconds(chosen),
            "ranges": RANGES,
            "chosen": chosen,
        }
        if queue is None:
            return site.render(request, "retired_queue", last_at=last_at, **past)
        source = next(source for source in document.sources if source.name == source_name)
        still_open = troubles.open_incidents(service, now, troubles.target_of(queue))
        return site.render(
            request,
            "queue",
            queue=queue,
            source=source,
            limits=limits,
            learned=learned(service, storable(queue_id), now),
            calibration=suggestions.of(queue_id, now),
            takes_canaries=source.kind in WRITERS,
            trouble=troubles.of_queue(queue, still_open) if queue.status != "ok" else None,
            workers=workers_of(service.inbox.processes(), source, queue_id, limits, now),
            **past,
        )

    return [site.page("/queue", queue_page)]
