"""Asks a running `headway serve`."""

from contextlib import closing
from typing import TypeVar

import msgspec

from headway.model.settings import UnusableInput
from headway.model.wording import printable
from headway.sdk.client import Client, Refused, Unreachable

T = TypeVar("T")


def call(
    server: str | None,
    method: str,
    path: str,
    kind: type[T],
    body: object = None,
    token: str | None = None,
) -> T:
    """`path` follows /api/v1/. With no `server`, HEADWAY_URL is asked."""
    try:
        with closing(Client(server, token)) as client:
            return msgspec.convert(client.request(method, f"/api/v1/{path}", body, 10), kind)
    except Refused as error:
        raise UnusableInput(printable(str(error))) from None
    except (Unreachable, ValueError) as error:
        raise UnusableInput(f"cannot ask the server: {error}") from None
