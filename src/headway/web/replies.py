"""Reading requests, and making replies."""

from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

T = TypeVar("T")

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Refusal(Exception):
    """Raise it in a route to answer with {"error": message}."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Error(msgspec.Struct):
    error: str


def json_reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, PRIVATE, "application/json")


def error_reply(status: int, message: str) -> Response:
    return json_reply(Error(message), status)


async def read_body(request: Request, limit: int) -> bytearray:
    """A body over `limit` bytes is refused without being kept."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise Refusal(413, f"the body is over the limit of {limit:,} bytes")
    return body


async def read_json(request: Request, type: type[T], limit: int) -> T:
    body = await read_body(request, limit)
    try:
        return msgspec.json.decode(body, type=type)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not what this route takes: {error}") from None


def read_query(request: Request, type: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), type, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the query is not what this route takes: {error}") from None


def way_to_root(scope: Scope) -> str:
    """A relative URL for "/". A proxy may have taken a prefix off the path."""
    path: bytes = scope["raw_path"]
    return "../" * (path.count(b"/") - 1) or "./"
