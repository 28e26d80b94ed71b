"""The Healthchecks ping protocol. Clients match on these exact statuses and plain-text bodies.

/ping/UUID[/ENDING] and /ping/KEY/NAME[/ENDING], where ENDING is start, fail, log or 0 to 255.
"""

import hmac
import re
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from headway.crons import pings
from headway.crons.messages import Finish
from headway.crons.outside_text import LONGEST_SECRET
from headway.crons.service import CronService
from headway.crons.settings import canonical_uuid
from headway.model.cron_runs import MAX_OUTPUT
from headway.sdk.cron.protocol import is_name
from headway.store.database import StoreError
from headway.web.api.cron_work import in_thread
from headway.web.replies import Refusal

MAX_READ = 10_000_000
"""A body is read this far, as a client that is cut off while sending takes the ping for lost."""

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_ENDING = "(?:/(start|fail|log|[0-9]{1,20}))"
_BY_ID = re.compile(f"([0-9a-f-]{{36}})(?:{_ENDING}|/?)")
_BY_NAME = re.compile(f"([^/]+)/([^/]+){_ENDING}?")
_HEADERS = {
    "Ping-Body-Limit": str(MAX_OUTPUT),
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-store",
}


def route(supervisor: CronService) -> Route:
    ledger, key = supervisor.ledger, supervisor.ping_key
    names = {cron.ping_id.lower(): name for name, cron in ledger.crons.items() if cron.ping_id}

    async def take(request: Request) -> Response:
        body = await _body(request)
        name, ending = _address(request.path_params["path"], names, key)
        query = request.query_params if request.scope["query_string"] else {}
        rid = query.get("rid")
        if rid is not None and not (rid := canonical_uuid(rid)):
            raise Refusal(400, "invalid uuid format")
        report = None if ending in ("start", "log") else _report(ending, body)
        is_listed = name in ledger.crons
        cron = None if is_listed else await in_thread(pings.record_of, ledger, name)
        new = not (is_listed or cron)
        if new and name != name.lower():
            raise Refusal(400, "invalid url format")
        if new and query.get("create") != "1":
            raise Refusal(404, "not found")
        if query.get("create") == "1" and not is_listed and not (cron and cron.declared):
            await in_thread(pings.expect_daily, ledger, name)
        if ending == "log":
            await in_thread(pings.keep_log, ledger, name, body)
        else:
            await in_thread(pings.take, ledger, name, report, rid)
        return PlainTextResponse("Created" if new else "OK", 201 if new else 200, _HEADERS)

    async def ping(request: Request) -> Response:
        try:
            return await take(request)
        except Refusal as refusal:
            return PlainTextResponse(str(refusal), refusal.status)
        except StoreError:
            # Its text names the store, and a ping needs no token.
            return PlainTextResponse("try again later", 503)

    return Route("/ping/{path:path}", ping, methods=_METHODS)


def _address(path: str, names: Mapping[str, str], key: str | None) -> tuple[str, str]:
    """The cron's name, and the ending."""
    if (found := _BY_ID.fullmatch(path)) and found[1] in names:
        return names[found[1]], found[2] or ""
    found = _BY_NAME.fullmatch(path)
    if not (found and key and hmac.compare_digest(found[1].encode(), key.encode())):
        raise Refusal(404, "not found")
    if not is_name(found[2]):
        raise Refusal(400, "invalid url format")
    return found[2], found[3] or ""


def _report(ending: str, body: str | None) -> Finish:
    code = int(ending) if ending.isdigit() else None
    if code and code > 255:
        raise Refusal(400, "invalid url format")
    return Finish("failed" if code or ending == "fail" else "succeeded", code, output=body)


async def _body(request: Request) -> str:
    kept, size = b"", 0
    async for chunk in request.stream():
        kept += chunk[: MAX_OUTPUT + LONGEST_SECRET - len(kept)]
        if (size := size + len(chunk)) > MAX_READ:
            break
    return kept.decode(errors="replace")
