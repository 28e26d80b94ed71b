"""The bodies of rows that hold many queues."""

import zlib
from typing import Any

from msgspec import msgpack

LEVEL = 3
"""Higher levels take twice the time, and save a twentieth."""


def pack(value: object) -> bytes:
    return zlib.compress(msgpack.encode(value), LEVEL)


def unpack(body: bytes, kind: Any) -> Any:
    return msgpack.decode(zlib.decompress(body), type=kind)
