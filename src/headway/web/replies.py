"""JSON in and out."""

from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

T = TypeVar("T")


class Refusal(Exception):
    """Raise it in a route to answer with {"error": message}."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def error_reply(status: int, message: str) -> Response:
    return json_reply({"error": message}, status)


async def read_json(request: Request, type: type[T], limit: int) -> T:
    """The body as that type. A body over `limit` bytes is refused without being kept."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise Refusal(413, f"the body is over the limit of {limit:,} bytes")
    try:
        return msgspec.json.decode(body, type=type)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not what this route takes: {error}") from None
