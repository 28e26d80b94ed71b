"""A source's way to Redis: raw commands, sent in batches of a round trip each."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from headway.sources.base import SourceSettings
from headway.sources.connecting import unreadable
from headway.sources.redis.address import Sentinels, parse
from headway.sources.redis.direct import Direct
from headway.sources.redis.node import Command, Servers, Word
from headway.sources.redis.sentinel import Sentinel

SEARCH_STEP = 10_000
SEARCH_STEPS = 20
# What not every server or account offers, and a reading can do without.
_OPTIONAL = ("CLIENT", "INFO", "LPOS", "PUBSUB", "XREVRANGE")
_NOT_THERE = re.compile(r"WRONGTYPE|NOGROUP|no such key")


class RedisSettings(SourceSettings, frozen=True, kw_only=True):
    prefix: str = ""
    queues: tuple[str, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        try:
            parse(self.url, 1)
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
            parse(self.write_url or "redis://", 1)
        except ValueError as error:
            yield "write_url", str(error)


class Reply(Struct, eq=False, gc=False):
    """Holds the answer to a command once its batch has been sent."""

    value: Any = None


class Link:
    def __init__(self, url: str, timeout: float) -> None:
        address = parse(url, timeout)
        self._servers: Servers
        if isinstance(address, Sentinels):
            self._servers, address = Sentinel(address), address.master
        else:
            self._servers = Direct(address)
        self.database: int = address.options.get("db", 0)
        self._timeout = timeout
        self._commands: list[Command] = []
        self._replies: list[Reply] = []

    def ask(self, *command: Word, otherwise: Any = ()) -> Reply:
        """Add a command to the batch. `otherwise` stands for nil and for a key of another type."""
        reply = Reply(otherwise)
        self._commands.append(command)
        self._replies.append(reply)
        return reply

    def send(self) -> None:
        """Raises Unreadable. The next call connects again."""
        commands, replies = self._commands, self._replies
        if not commands:
            return
        self._commands, self._replies = [], []
        values = self._servers.exchange(commands)
        for command, reply, value in zip(commands, replies, values, strict=True):
            if not isinstance(value, Exception):
                reply.value = reply.value if value is None else value
            elif command[0] not in _OPTIONAL and not _NOT_THERE.search(str(value)):
                place = self._servers.place
                self.close()
                raise unreadable(place, value, self._timeout)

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
        self._servers.close()


def text(value: bytes) -> str:
    return value.decode(errors="replace")


def literal(prefix: str) -> str:
    """The text as part of a SCAN pattern."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix)


def scored(reply: list[bytes]) -> list[tuple[bytes, float]]:
    """The members and scores of a WITHSCORES reply."""
    return list(zip(reply[::2], map(float, reply[1::2]), strict=True))
