"""The bodies of rows that hold many queues."""

import zlib
from typing import Any

from msgspec import msgpack


def pack(value: object) -> bytes:
    return zlib.compress(msgpack.encode(value))


def unpack(body: bytes, kind: Any) -> Any:
    return msgpack.decode(zlib.decompress(body), type=kind)
