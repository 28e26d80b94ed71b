"""The page of dead jobs: a preview of what fits some filters, and its release."""

import logging
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from typing import Annotated
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct, structs
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.settings import UnusableInput
from headway.model.wording import counted
from headway.releasing.background import BackgroundReleases
from headway.releasing.bulk import RATE, BulkRelease
from headway.releasing.search import Found, how_to_keep, search, setting_for, some_of
from headway.releasing.selection import Selection, parse_since
from headway.sources import Unreadable
from headway.store.database import StoreError
from headway.web.pages.site import Form, Site
from headway.web.replies import Refusal, read_query

log = logging.getLogger("headway")

MOST = 10_000
"""How many dead jobs of one queue are looked at."""
GROUPS, JOBS = 30, 20

_Text = Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00]*$")]


class Filters(Struct, frozen=True, kw_only=True):
    queue: _Text = ""
    task: _Text = ""
    error: _Text = ""
    since: _Text = ""
    job: _Text = ""

    def link(self, **changes: str | None) -> str:
        given = {name: getattr(self, name) for name in Filters.__struct_fields__} | changes
        return f"dead?{urlencode({name: text for name, text in given.items() if text})}".rstrip("?")

    def selection(self, since: float | None, until: float | None = None) -> Selection:
        queue, task, error = (text.strip() or None for text in (self.queue, self.task, self.error))
        return Selection(queue, task, error, since, until)


class Previewed(Filters, frozen=True, kw_only=True):
    """What the reader has seen, and so the most that may be released."""

    key: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    count: int
    since_at: float | None = None
    until: float


def routes(site: Site) -> list[Route]:
    service, config = site.service, site.service.config

    def look(selection: Selection, job_id: str) -> Found:
        document = service.queues(time.time())

        def queues_of(source: str) -> list[str]:
            ids = (queue.id.partition("/") for queue in document.queues)
            names = [name for its_source, _, name in ids if its_source == source]
            if names == ["*"]:
                raise Unreadable("it has not been read yet")
            return names

        return search(config, selection, MOST, job_id or None, queues_of)

    def allowed(found: Found) -> Found:
        return Found({q: jobs for q, jobs in found.jobs.items() if is_allowed(q)})

    def is_allowed(queue_id: str) -> bool:
        return config.limits_of(queue_id).release_from_page

    def record(verb: str, counts: Mapping[str, int]) -> None:
        for queue_id, count in counts.items():
            text = f"{verb} {counted(count, 'dead job')} from the page."
            log.warning("%r: %s", queue_id, text)
            with suppress(StoreError):
                service.incidents.note(queue_id, "note", text, time.time())

    releases = BackgroundReleases(lambda bulk: record("Released", +bulk.by_queue))

    def preview(request: Request) -> Response:
        filters, since, mistake = read_query(request, Filters), None, None
        try:
            since = parse_since(filters.since, time.time(), UTC) if filters.since.strip() else None
        except UnusableInput as error:
            mistake = str(error)
        found = Found() if mistake else look(filters.selection(since), filters.job)
        releasable = allowed(found)
        barred = [q for q, jobs in found.jobs.items() if jobs and not is_allowed(q)]
        latest = [(queue_id, job) for queue_id, jobs in found.jobs.items() for job in jobs[:JOBS]]
        times = (job.dead_at or 0 for jobs in releasable.jobs.values() for job in jobs)
        previewed = Previewed(
            **structs.asdict(filters),
            key=secrets.token_hex(8),
            count=releasable.count,
            since_at=since,
            until=max(times, default=0),
        )
        return site.render(
            request,
            "dead",
            400 if mistake else 200,
            filters=filters,
            mistake=mistake,
            found=found,
            groups=found.groups(),
            most_groups=GROUPS,
            latest=sorted(latest, key=lambda pair: -(pair[1].dead_at or 0))[:JOBS],
            previewed=structs.asdict(previewed),
            rate=RATE,
            barred=barred and (some_of(barred), setting_for(barred, "release_from_page")),
            not_kept=found.not_kept and how_to_keep(found.not_kept),
            has_bare_urls=bool(config.urls),
            running=releases.running(),
        )

    def start(request: Request, form: Form) -> Response:
        try:
            seen = msgspec.convert(dict(form), Previewed, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(400, f"the form cannot be used: {error}") from None

        def prepare() -> BulkRelease:
            found = look(seen.selection(seen.since_at, seen.until), seen.job)
            releasable = allowed(found)
            if found.count and not releasable.count:
                raise Refusal(403, "these jobs' queues do not have release_from_page = true")
            # Where the system keeps no time of death, only the count shows that there are more.
            if releasable.count > seen.count:
                raise Refusal(409, "more jobs fit than the preview showed; reload it")
            bulk = BulkRelease(config, releasable.jobs)
            bulk.faults += found.faults
            # A restart may end the release before it can say what it has done.
            record("Began to release", {q: len(js) for q, js in releasable.jobs.items() if js})
            return bulk

        releases.start(seen.key, prepare)
        return site.redirect(request, f"dead/releases/{seen.key}")

    def progress(request: Request) -> Response:
        key = request.path_params["key"]
        return site.render(request, "dead_release", key=key, bulk=releases.get(key), rate=RATE)

    def stop(request: Request, form: Form) -> Response:
        key = request.path_params["key"]
        if not (bulk := releases.get(key)):
            raise Refusal(404, "this server is not running that release")
        bulk.is_stopped = True
        return site.redirect(request, f"dead/releases/{key}")

    return [
        site.page("/dead", preview),
        site.action("/dead/releases", start),
        site.page("/dead/releases/{key}", progress),
        site.action("/dead/releases/{key}/stop", stop),
    ]
