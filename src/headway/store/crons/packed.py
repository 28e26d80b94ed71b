"""A column that holds one of the model's types, as MessagePack."""

from typing import Any

import sqlalchemy as sa
from msgspec import msgpack


class Packed(sa.TypeDecorator[Any]):
    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind
        self._decoder: msgpack.Decoder[Any] = msgpack.Decoder(kind)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else msgpack.encode(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self._decoder.decode(value)
