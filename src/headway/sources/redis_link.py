"""One connection to Redis that sends raw commands in batches, a round trip each."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.connection import parse_url

from headway.sources.base import SourceSettings
from headway.sources.connecting import unreadable, within

Word = str | bytes | int | float

SEARCH_STEP = 10_000
SEARCH_STEPS = 20
# What not every server or account offers, and a reading can do without.
_OPTIONAL = ("INFO", "LPOS", "PUBSUB", "XREVRANGE")


class RedisSettings(SourceSettings, frozen=True, kw_only=True):
    prefix: str = ""
    queues: tuple[str, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        try:
            _connection(self.url, 1)
        except ValueError as error:
            yield "url", str(error)
        if "" in self.queues:
            yield "queues", "a queue's name cannot be empty"

    def name_among_several(self) -> str:
        return f"{self.kind}-{self.prefix}"


class WritableRedisSettings(RedisSettings, frozen=True, kw_only=True):
    write_url: str = ""

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        try:
            _connection(self.write_url or "redis://", 1)
        except ValueError as error:
            yield "write_url", str(error)


class Reply:
    """Holds the answer to a command once its batch has been sent."""

    __slots__ = ("value",)

    def __init__(self, value: Any = None) -> None:
        self.value = value


class Link:
    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self._connection: Any = None
        self._batch: list[tuple[Any, Reply]] = []

    def ask(self, *command: Word, otherwise: Any = ()) -> Reply:
        """Add a command to the batch. `otherwise` stands for nil and for a key of another type."""
        reply = Reply(otherwise)
        self._batch.append((command, reply))
        return reply

    def send(self) -> None:
        """Raises Unreadable. The next call connects again."""
        batch, self._batch = self._batch, []
        if not batch:
            return
        try:
            self._exchange(batch)
        except (redis.RedisError, OSError) as error:
            self.close()
            raise unreadable(self._place(), error, self._timeout) from None

    def get(self, *command: Word) -> Any:
        reply = self.ask(*command)
        self.send()
        return reply.value

    def search(self, pattern: str) -> tuple[set[bytes], int]:
        """The keys that match among the first 200,000, and the cursor to go on from."""
        keys, cursor = set(), 0
        for _ in range(SEARCH_STEPS):
            position, found = self.get("SCAN", cursor, "MATCH", pattern, "COUNT", SEARCH_STEP)
            keys.update(found)
            if not (cursor := int(position)):
                break
        return keys, cursor

    def close(self) -> None:
        if self._connection:
            self._connection.disconnect()
        self._connection = None

    def _exchange(self, batch: list[tuple[Any, Reply]]) -> None:
        if not self._connection:
            self._connection = within(self._timeout, partial(_connect, self._url, self._timeout))
        packed = b"".join([hiredis.pack_command(command) for command, _ in batch])
        self._connection.send_packed_command([packed])
        for command, reply in batch:
            try:
                if (value := self._connection.read_response()) is not None:
                    reply.value = value
            except redis.ResponseError as error:
                if command[0] not in _OPTIONAL and "WRONGTYPE" not in str(error):
                    raise

    def _place(self) -> str:
        parts = urlsplit(self._url)
        return f"Redis at {parts.netloc.rpartition('@')[2] or parts.path}"


def text(value: bytes) -> str:
    return value.decode(errors="replace")


def literal(prefix: str) -> str:
    """The text as part of a SCAN pattern."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix)


def scored(reply: list[bytes]) -> list[tuple[bytes, float]]:
    """The members and scores of a WITHSCORES reply."""
    return list(zip(reply[::2], map(float, reply[1::2]), strict=True))


def _connect(url: str, timeout: float) -> Any:
    connection = _connection(url, timeout)
    connection.connect()
    return connection


def _connection(url: str, timeout: float) -> Any:
    """Does not connect. Raises ValueError with words that quote no part of a password."""
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must start with redis://, rediss:// or unix://")
    bad = ValueError("has a bad port or option; in a password, write / ? # as %2F %3F %23")
    if re.search(r"#.*@|\?[^=]*@", url):
        raise bad
    try:
        options = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise bad from None
    if "path" not in options and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):
        raise ValueError("the database must be a number, as in redis://host:6379/0")
    if "ssl_cert_reqs" in options:  # Celery's URLs spell it CERT_REQUIRED.
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    options |= {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "retry_on_timeout": False,
        "health_check_interval": 0,
        "decode_responses": False,
        "protocol": 2,
    }
    try:
        return options.pop("connection_class", redis.Connection)(**options)
    except (TypeError, redis.RedisError):
        raise ValueError('has an option after "?" that the Redis client does not accept') from None
