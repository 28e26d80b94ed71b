"""GET /api/v1/baselines: what has been learned of a queue."""

import time
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.engine.baselines.describe import describe
from headway.model.baselines import Baseline
from headway.model.learned import Learned
from headway.monitor.service import Service
from headway.store.queues import baselines
from headway.web.replies import Refusal, json_reply, read_query


class BaselineQuery(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[str, Meta(pattern=r"^[^\x00]+$", description="Such as shop/mail.")]


def routes(service: Service) -> list[Route]:
    def baseline(request: Request) -> Response:
        queue_id, now = read_query(request, BaselineQuery).queue, time.time()
        found = learned(service, queue_id, now)
        if found.as_of is None and service.queue(queue_id, now) is None:
            raise Refusal(404, f'there is no queue "{queue_id[:300]}"')
        return json_reply(found)

    return [Route("/api/v1/baselines", baseline)]


def learned(service: Service, queue_id: str, now: float) -> Learned:
    baseline = baselines.load(service.store, queue_id) or Baseline()
    return describe(queue_id, baseline, service.config.limits_of(queue_id), now)
