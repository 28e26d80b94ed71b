"""One connection to one server, which sends raw commands in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import hiredis
import redis
from redis.connection import DefaultParser
from redis.exceptions import AskError, MovedError, TryAgainError

from headway.sources.connecting import unreadable, within
from headway.sources.redis.address import Address

Word = str | bytes | int | float
Command = tuple[Word, ...]

# In redis-py 5 only the cluster client's parser knows these.
_REDIRECTS: dict[str, type[Exception]] = {
    "ASK": AskError,
    "MOVED": MovedError,
    "TRYAGAIN": TryAgainError,
}


class Servers(Protocol):
    """Once it has raised Unreadable, it connects again at the next exchange."""

    @property
    def place(self) -> str: ...

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """The reply to each command. That to a refused one is a ResponseError."""

    def close(self) -> None: ...


class Node:
    def __init__(self, address: Address, what: str = "Redis") -> None:
        self.address = address
        self.place = f"{what} at {address.place}"
        self._connection: Any = None

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        self.write(commands)
        return self.read(len(commands))

    def write(self, commands: Sequence[Command]) -> None:
        with self._talking():
            self._connection = self._connection or within(self.address.timeout, self._connect)
            packed = map(hiredis.pack_command, commands)  # type: ignore[arg-type]
            self._connection.send_packed_command([b"".join(packed)])

    def read(self, count: int) -> list[Any]:
        # Past redis-py, which spends several times as much on a reply as the parser itself.
        reader = hiredis.Reader(redis.InvalidResponse, _refusal, notEnoughData=...)
        replies: list[Any] = []
        with self._talking():
            while len(replies) < count:
                if not (data := self._connection._sock.recv(65536)):
                    raise redis.ConnectionError("Connection closed by server.")
                reader.feed(data)
                replies += iter(reader.gets, ...)
        return replies

    def close(self) -> None:
        if self._connection:
            self._connection.disconnect()
        self._connection = None

    def _connect(self) -> Any:
        connection = self.address.connection()
        connection.connect()
        return connection

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            self.close()
            raise unreadable(self.place, error, self.address.timeout) from None


def _refusal(words: str) -> Exception:
    """Raises what no command would get past, such as LOADING or NOAUTH."""
    code, _, rest = words.partition(" ")
    if code in _REDIRECTS:
        return _REDIRECTS[code](rest)
    error: Exception = DefaultParser.parse_error(words)  # type: ignore[no-untyped-call]
    if not isinstance(error, redis.ResponseError):
        raise error
    return error


HELLO: Command = ("HELLO", 2)
"""Tells a server's mode and role, and needs no permission."""


def fields(reply: Any) -> dict[str, Any]:
    """A reply of names and values. Empty for a refusal, as of HELLO before Redis 6."""
    if isinstance(reply, Exception):
        return {}
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}
