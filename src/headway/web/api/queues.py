"""The routes of the queue monitor: status, health and SDK reports."""

import time
from typing import Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.quarantine import Order
from headway.model.reports import MAX_BODY, Envelope
from headway.monitor.service import Service
from headway.web.api.keep_failed import KeepFailed
from headway.web.api.report_batches import ReportBatches
from headway.web.replies import Refusal, json_reply, read_json


class OwnHealth(Struct):
    status: Literal["ok", "failing"]
    problems: list[str]
    leader: bool


class Stored(Struct, omit_defaults=True):
    stored: int
    quarantine: list[Order] = []
    """The jobs that the sender is to move aside, in place of running them again."""
    keep_failed: dict[str, bool] | None = None
    """For each queue of a Celery worker, whether it is to keep tasks that fail for good."""


def routes(service: Service) -> list[Route]:
    def status(request: Request) -> Response:
        return json_reply(service.status(time.time()))

    def queue_health(request: Request) -> Response:
        queue_id = "{source}/{queue}".format_map(request.path_params)
        queue = service.queue(queue_id, time.time())
        if queue is None:
            raise Refusal(404, f'there is no queue "{queue_id[:300]}"')
        return json_reply(queue, 200 if queue.status in ("ok", "warning") else 503)

    async def own_health(request: Request) -> Response:
        problems = service.problems()
        return json_reply(
            OwnHealth("failing" if problems else "ok", problems, service.is_leader),
            503 if problems else 200,
        )

    batches, keep_failed = ReportBatches(service), KeepFailed(service)

    async def take_reports(request: Request) -> Response:
        envelope = await read_json(request, Envelope, MAX_BODY)
        size = int(request.headers.get("content-length", MAX_BODY))
        orders = await batches.put(envelope, size)
        keeping = await keep_failed.for_senders(envelope.reports)
        return json_reply(Stored(len(envelope.reports), orders, keeping))

    return [
        Route("/api/v1/reports", take_reports, methods=["POST"]),
        Route("/api/v1/status", status),
        Route("/health/queues/{source}/{queue:path}", queue_health),
        Route("/healthz", own_health),
    ]
