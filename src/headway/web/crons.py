"""The routes of cron runs."""

from starlette.routing import Route

from headway.crons.supervisor import Supervisor


def routes(supervisor: Supervisor) -> list[Route]:
    return []
