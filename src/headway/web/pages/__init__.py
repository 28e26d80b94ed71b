"""The pages. Every link and redirect in them is relative, so they work under any path prefix."""

from starlette.routing import BaseRoute

from headway.monitor.service import Service
from headway.web.pages import cron, dead, failures, incidents, login, overview, queue, tasks
from headway.web.pages.site import Site, static_files
from headway.web.throttle import Throttle


def routes(service: Service, throttle: Throttle) -> list[BaseRoute]:
    site = Site(service)
    return [
        *overview.routes(site),
        *queue.routes(site),
        *tasks.routes(site),
        *failures.routes(site),
        *dead.routes(site),
        *cron.routes(site),
        *incidents.routes(site),
        *login.routes(site, throttle),
        static_files(),
    ]
