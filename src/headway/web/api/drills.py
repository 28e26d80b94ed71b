"""The routes by which `headway drill` marks its incidents, and its jobs learn when to stop."""

import re
import time

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.engine.policy import spans_of
from headway.model.drills import LEASE_S, Drill, DrillRequest, DrillRound, DrillTerms, DrillWorker
from headway.monitor.queue_workers import queue_workers
from headway.monitor.service import Service
from headway.store.incidents import drills
from headway.store.queues.verdicts import published
from headway.web.replies import Refusal, json_reply, read_json

MAX_BODY = 10_000


def routes(service: Service) -> list[Route]:
    store, config = service.store, service.config

    def renew(drill_id: str, wanted: DrillRequest) -> DrillTerms:
        now, source = time.time(), wanted.queue.partition("/")[0]
        if not (verdicts := published(store, source)):
            raise Refusal(404, f'the monitor has no source "{source[:100]}"')
        limits = config.limits_of(wanted.queue)
        live = queue_workers(
            service.inbox.processes(), verdicts[0].source, wanted.queue, limits, now
        ).live
        shared = {f"{source}/{name}" for process in live for name in process.queues}
        with store.write() as db:
            for other in drills.standing(db, now):
                if other.id == drill_id:
                    shared.update(other.queues)  # Its workers may have been stopped since.
                elif wanted.queue in other.queues and _round(other, now):
                    raise Refusal(409, "another drill is running on this queue's workers")
            until = now + LEASE_S + 2 * spans_of(limits).sustained
            queues = tuple({wanted.queue, *shared})
            drills.put(db, Drill(drill_id, queues, wanted.notify, wanted.round, now, until), now)
        reports = (process.report for process in live)
        return DrillTerms(limits, [DrillWorker(r.worker, r.slots, r.drills) for r in reports])

    async def put(request: Request) -> Response:
        wanted = await read_json(request, DrillRequest, MAX_BODY)
        return json_reply(await run_in_threadpool(renew, _id(request), wanted))

    def get(request: Request) -> Response:
        now, drill_id = time.time(), _id(request)
        with store.read() as db:
            rounds = (_round(each, now) for each in drills.standing(db, now) if each.id == drill_id)
            return json_reply(DrillRound(next(rounds, 0)))

    def delete(request: Request) -> Response:
        with store.write() as db:
            drills.remove(db, _id(request))
        return json_reply(DrillRound(0))

    path = "/api/v1/drills/{id}"
    return [
        Route(path, get),
        Route(path, put, methods=["PUT"]),
        Route(path, delete, methods=["DELETE"]),
    ]


def _round(drill: Drill, now: float) -> int:
    return drill.round if now < drill.renewed_at + LEASE_S else 0


def _id(request: Request) -> str:
    drill_id: str = request.path_params["id"]
    if not re.fullmatch(r"[0-9a-f]{1,32}", drill_id):
        raise Refusal(404, "a drill's id is up to 32 hexadecimal digits")
    return drill_id
