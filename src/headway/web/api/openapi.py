"""GET /api/v1/openapi.json, generated from the types that the routes use."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.web.api.operations import OPERATIONS, Operation
from headway.web.guard import is_open, is_report
from headway.web.replies import Error, json_reply

Json = dict[str, Any]


def routes() -> list[Route]:
    def openapi(request: Request) -> Response:
        return json_reply(document())

    return [Route("/api/v1/openapi.json", openapi)]


@cache
def document() -> Json:
    used = {kind for each in OPERATIONS for kind in (each.reply, each.body, each.query) if kind}
    types = [Error, *used]
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    # JSON Schema's patterns are JavaScript's, which spells these two anchors differently.
    text = msgspec.json.encode(components).replace(rb"\\A", b"^").replace(rb"\\Z", b"$")
    components = msgspec.json.decode(text)
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for each in OPERATIONS:
        method, path = each.route.split()
        query = components.pop(each.query.__name__) if each.query else {"properties": {}}
        paths.setdefault(path, {})[method.lower()] = _operation(each, schemas, query)
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headway", "version": version("headway")},
        # Relative to this document, which keeps a proxy's prefix.
        "servers": [{"url": "../.."}],
        "paths": paths,
        "components": {
            "schemas": dict(sorted(components.items())),
            "securitySchemes": {"token": bearer, "report_token": bearer},
        },
    }


def _operation(each: Operation, schemas: dict[Any, Json], query: Json) -> Json:
    def content(kind: object) -> Json:
        media = "text/plain" if kind is str else "application/json"
        return {"content": {media: {"schema": schemas[kind]}}}

    method, path = each.route.split()
    tokens = ["token", "report_token"] if is_report(method, path) else ["token"]
    refusal = str if path.startswith("/ping/") else Error
    operation: Json = {
        "operationId": each.name,
        "summary": each.summary,
        "security": [] if is_open(path) else [{token: []} for token in tokens],
        "parameters": _parameters(path, query),
        "responses": {
            "200": {"description": "Done", **content(each.reply)},
            "default": {"description": "Refused, or the store is down", **content(refusal)},
        },
    }
    if each.is_check:
        operation["responses"]["503"] = {"description": "Unhealthy", **content(each.reply)}
    if each.body:
        operation["requestBody"] = content(each.body)
    return operation


def _parameters(path: str, query: Json) -> list[Json]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    return in_path + [
        {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
        for name, schema in query["properties"].items()
    ]
