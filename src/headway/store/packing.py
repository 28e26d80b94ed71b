"""The bodies of rows that hold many things: MessagePack, compressed with zlib."""

import zlib
from typing import TypeVar

from msgspec import msgpack

T = TypeVar("T")


def pack(value: object) -> bytes:
    return zlib.compress(msgpack.encode(value))


def unpack(body: bytes, kind: type[T]) -> T:
    return msgpack.decode(zlib.decompress(body), type=kind)
