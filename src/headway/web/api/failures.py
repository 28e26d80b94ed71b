"""GET /api/v1/failures: the log of failed jobs, and the jobs that have not ended."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model import logs_url
from headway.model.failures import FailureList, FailureQuery, UnfinishedJob
from headway.model.searching import bare, fits, names_job, words_of
from headway.model.targets import Target
from headway.monitor.service import Service
from headway.store.database import Store
from headway.store.work import failure_search, present
from headway.web.api.tasks import statuses
from headway.web.replies import json_reply, read_query

NOTE = (
    "Jobs that succeed are only counted, so they cannot be found here. "
    "Nor can a job that has not started yet."
)


def routes(service: Service) -> list[Route]:
    def failures(request: Request) -> Response:
        return json_reply(failure_list(service, read_query(request, FailureQuery), time.time()))

    return [Route("/api/v1/failures", failures)]


def failure_list(service: Service, query: FailureQuery, now: float) -> FailureList:
    with service.store.read() as db:
        fitting = failure_search.condition(db, query)
        found = failure_search.latest(db, fitting, query.limit + 1)
        kinds = failure_search.kinds(db, fitting, query.limit) if found else []
    if template := service.config.server.logs_url:
        found = [replace(each, logs_url=logs_url.filled(template, each)) for each in found]
    running = unfinished(service.store, query, now) if words_of(query.q) else []
    return FailureList(found[: query.limit], len(found) > query.limit, kinds, running, NOTE)


def unfinished(store: Store, query: FailureQuery, now: float) -> list[UnfinishedJob]:
    """Those that are stuck come first, and then the oldest."""
    words, whole = words_of(query.q), bare(query.q).lower()
    jobs = [
        job
        for job in _unfinished(store, query.queue or None, now)
        if query.task in ("", job.task) and all(_has(job, word) for word in words)
    ]
    exact = [job for job in jobs if whole in (job.job_id.lower(), (job.ref or "\0").lower())]
    latest = datetime.fromtimestamp(now, UTC)
    ranked = sorted(exact or jobs, key=lambda job: (not job.is_stuck, job.since or latest))
    return ranked[: query.limit]


def _has(job: UnfinishedJob, word: str) -> bool:
    own = job.job_id, job.ref, job.worker
    return fits([word], job.task, job.queue, job.dependency) or any(names_job(word, t) for t in own)


def _unfinished(store: Store, queue_id: str | None, now: float) -> Iterator[UnfinishedJob]:
    queues = statuses(store, queue_id, now)
    waiting = present.load(store, {Target.parse(each).source for each in queues})
    for queue in queues.values():
        if queue_id not in (None, queue.id) or queue.cause == "unreadable":
            continue
        stuck = {job.id: job for job in queue.suspects if job.state == "running"}
        running = {job.id: job for job in waiting[queue.id].running} if queue.id in waiting else {}
        for job in (running | stuck).values():
            yield UnfinishedJob(
                job_id=job.id,
                ref=job.ref or running.get(job.id, job).ref,
                task=job.task,
                queue=queue.id,
                worker=job.worker,
                dependency=job.dependency,
                attempts=job.attempts,
                since=datetime.fromtimestamp(round(job.since, 3), UTC) if job.since else None,
                is_stuck=job.id in stuck,
                is_orphaned=job.orphaned,
                stack=job.stack,
            )
