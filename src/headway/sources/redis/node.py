"""One connection to one server, which sends raw commands in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import hiredis
import redis
from redis.exceptions import AskError, MovedError, NoPermissionError, TryAgainError

from headway.plumbing.deadline import within
from headway.sources.base import Hop, Unreadable
from headway.sources.connecting import hop_by_type, unreadable
from headway.sources.redis.address import Address

Word = str | bytes | int | float
Command = tuple[Word, ...]

# In redis-py 5 only the cluster client's parser knows these.
_REDIRECTS: dict[str, type[Exception]] = {
    "ASK": AskError,
    "MOVED": MovedError,
    "TRYAGAIN": TryAgainError,
}
_HOPS: dict[type[BaseException], Hop] = {
    redis.AuthenticationError: "login refused",
    redis.AuthenticationWrongNumberOfArgsError: "login refused",
    NoPermissionError: "permission denied",
    redis.TimeoutError: "timed out",
    redis.BusyLoadingError: "failed",
    redis.ConnectionError: "connection lost",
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
        with self._talking():
            return [self._reply() for _ in range(count)]

    def close(self) -> None:
        if self._connection:
            self._connection.disconnect()
        self._connection = None

    def _reply(self) -> Any:
        """Raises what no command would get past, such as LOADING or NOAUTH."""
        try:
            return self._connection.read_response()
        except redis.ResponseError as refusal:
            code, _, rest = str(refusal).partition(" ")
            return _REDIRECTS[code](rest) if code in _REDIRECTS else refusal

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
            raise failure(self.place, error, self.address.timeout) from None


def failure(place: str, error: BaseException, timeout: float) -> Unreadable:
    return unreadable(place, hop_by_type(error, _HOPS), error, timeout)


HELLO: Command = ("HELLO", 2)
"""Tells a server's mode and role, and needs no permission."""


def fields(reply: Any) -> dict[str, Any]:
    """A reply of names and values. Empty for a refusal, as of HELLO before Redis 6."""
    if isinstance(reply, Exception):
        return {}
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}
