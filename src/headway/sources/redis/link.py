"""A source's way to Redis: raw commands, sent in batches of a round trip each."""

import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import redis
from msgspec import Struct

from headway.sources.base import SourceSettings
from headway.sources.load import Meter, current_meter
from headway.sources.redis.address import Sentinels, parse
from headway.sources.redis.direct import Direct
from headway.sources.redis.node import HELLO, Command, Servers, Word, failure
from headway.sources.redis.sentinel import Sentinel

# What not every server or account offers, and a reading can do without.
_OPTIONAL = ("CLIENT", "HRANDFIELD", "INFO", "LPOS", "MEMORY", "PUBSUB", "XLEN", "XREVRANGE")
# What a quick command costs Redis, in seconds. Most of it passes while we pack and parse.
_TRIP_S, _COMMAND_S = 5e-5, 4e-6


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
        self._meter: Meter | None = None
        self._commands: list[Command] = []
        self._replies: list[Reply] = []

    def ask(self, *command: Word, otherwise: Any = ()) -> Reply:
        """Add a command to the batch. `otherwise` stands for nil and for a key of another type."""
        reply = Reply(otherwise)
        self._commands.append(command)
        self._replies.append(reply)
        return reply

    def send(self, transfer: bool = False) -> None:
        """Raises Unreadable. The next call connects again.

        The wait for a `transfer` of messages is the network's, and is not taken for Redis's work.
        """
        commands, replies = self._commands, self._replies
        if not commands:
            return
        self._commands, self._replies = [], []
        values = self._exchange(commands, transfer)
        for command, reply, value in zip(commands, replies, values, strict=True):
            if not isinstance(value, Exception):
                reply.value = reply.value if value is None else value
            elif not _can_do_without(command, value):
                place = self._servers.place
                self.close()
                raise failure(place, value, self._timeout)

    def get(self, *command: Word) -> Any:
        reply = self.ask(*command)
        self.send()
        return reply.value

    def close(self) -> None:
        self._servers.close()

    def _exchange(self, commands: list[Command], transfer: bool) -> list[Any]:
        if not (meter := current_meter()):
            return self._servers.exchange(commands)
        if meter is not self._meter:
            self._meter = meter
            self._servers.exchange([HELLO])  # It may have to connect, or ask the Sentinels.
            with meter.trip(idle=True):
                self._servers.exchange([HELLO])
        meter.known_s += _TRIP_S + len(commands) * _COMMAND_S
        with nullcontext() if transfer else meter.trip():
            return self._servers.exchange(commands)


Steps = Iterator[None]
"""A read that asks for some things, yields, and finds their replies filled in."""


def in_step(link: Link, reads: Iterable[Steps]) -> None:
    """Run the reads side by side, so that they share their round trips."""
    going = list(reads)
    while going := [read for read in going if next(read, True) is None]:
        link.send()


def _can_do_without(command: Command, refusal: Exception) -> bool:
    if command[0] in _OPTIONAL or str(refusal).partition(" ")[0] in ("WRONGTYPE", "NOGROUP"):
        return True
    # These have no code of their own: XINFO of a missing key, and SCAN by type before Redis 6.
    is_plain = type(refusal) is redis.ResponseError
    return is_plain and (command[0] == "XINFO" or (command[0] == "SCAN" and "TYPE" in command))


def text(value: bytes) -> str:
    return value.decode(errors="replace")


def literal(prefix: str) -> str:
    """The text as part of a SCAN pattern."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix)


def scored(reply: list[bytes]) -> list[tuple[bytes, float]]:
    """The members and scores of a WITHSCORES reply."""
    return list(zip(reply[::2], map(float, reply[1::2]), strict=True))
