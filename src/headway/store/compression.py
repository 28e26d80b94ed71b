"""Bodies that hold many things, as MessagePack compressed with zlib."""

import zlib

from msgspec import msgpack

LEVEL = 3
"""Higher levels take twice the time, and save a twentieth."""


def compress(value: object) -> bytes:
    return zlib.compress(msgpack.encode(value), LEVEL)
