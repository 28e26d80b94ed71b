"""The routes of schedulers, and those that forget a scheduler or a cron."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.crons.service import CronService
from headway.model.scheduler_news import MAX_BODY, SchedulerReport
from headway.web.api.cron_work import in_thread
from headway.web.replies import Refusal, json_reply, read_json


class Forgotten(Struct, frozen=True):
    forgotten: str
    """The target."""


def routes(crons: CronService) -> list[Route]:
    async def report(request: Request) -> Response:
        message = await read_json(request, SchedulerReport, MAX_BODY)
        return json_reply(await in_thread(crons.intake.take, message))

    async def health(request: Request) -> Response:
        name = request.path_params["name"]
        for scheduler in await in_thread(crons.schedulers):
            if scheduler.name == name:
                return json_reply(scheduler, 200 if scheduler.status in ("ok", "warning") else 503)
        raise Refusal(404, f'there is no scheduler "{name[:100]}"')

    async def forget_scheduler(request: Request) -> Response:
        name = request.path_params["name"]
        if not await in_thread(crons.forget_scheduler, name):
            raise Refusal(404, f'there is no scheduler "{name[:100]}"')
        return json_reply(Forgotten(f"scheduler/{name}"))

    async def forget_cron(request: Request) -> Response:
        name = request.path_params["name"]
        if not (cron := await in_thread(crons.status, name)):
            raise Refusal(404, f'there is no cron "{name[:100]}"')
        if (host := request.query_params.get("host")) is not None:
            if "\0" in host or not await in_thread(crons.ledger.forget_host, name, host):
                raise Refusal(404, f'{name} is not expected on the host "{host[:200]}"')
            return json_reply(Forgotten(f"cron/{name} on {host}"))
        if name in crons.ledger.crons:
            raise Refusal(409, f"it is in the config: remove [crons.{name}] there")
        if cron.scheduler:
            raise Refusal(409, f"it is an entry of scheduler/{cron.scheduler}: remove it there")
        await in_thread(crons.forget_cron, name)
        return json_reply(Forgotten(f"cron/{name}"))

    return [
        Route("/api/v1/schedulers", report, methods=["POST"]),
        Route("/api/v1/schedulers/{name}", forget_scheduler, methods=["DELETE"]),
        Route("/api/v1/crons/{name}", forget_cron, methods=["DELETE"]),
        Route("/health/schedulers/{name}", health),
    ]
