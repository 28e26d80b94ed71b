"""Redis Cluster, made to look like one server.

A batch is split by key, written to every master that it concerns and then read, so it takes one
round trip however many there are. A command with several keys must keep to one slot, unless it is
in `_spread`.

redis-py's own client does not serve: it needs the right to run COMMAND, which a read-only account
lacks, and its pipelines take no command that goes to several masters.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, MovedError, TryAgainError

from headway.sources.base import Unreadable
from headway.sources.redis.node import Command, Node, Word, failure

MAP_S = 30
"""A new master is learnt of in this time, even if no key that we read has moved to it."""
TRIES = 5
BETWEEN_INFOS = b"\0"
"""Separates the answers of the masters to INFO."""
_CURSOR_BITS = 64
_KEY_AT = {"XINFO": 2, "MEMORY": 2, "EVAL": 3}


@dataclass
class _Parcel:
    """A command on its way to one node."""

    command: Command
    node: Node
    asking: bool = False
    reply: Any = None


_Plan = tuple[list[_Parcel], Callable[[list[Any]], Any] | None]
"""Where a command goes and, if to several places, how to make one reply of theirs."""


class Cluster:
    def __init__(self, seed: Node) -> None:
        self.place, self._address = seed.place, seed.address
        self._nodes = {seed.address.place: seed}
        self._seed = seed
        self._owners: list[Node] = []
        self._masters: list[Node] = []
        self._mapped_at = -math.inf

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        try:
            if time.monotonic() > self._mapped_at + MAP_S:
                self._map()
            plans = [self._plan(command) for command in commands]
            self._deliver([parcel for parcels, _ in plans for parcel in parcels])
        except Unreadable:
            self.close()
            raise
        replies: list[Any] = []
        for parcels, merge in plans:
            parts = [parcel.reply for parcel in parcels]
            refusals = [part for part in parts if isinstance(part, Exception)]
            replies += (refusals[:1] or [merge(parts)]) if merge else parts
        return replies

    def close(self) -> None:
        for node in self._nodes.values():
            node.close()
        self._mapped_at = -math.inf

    def _map(self) -> None:
        """Ask one node who holds what. One that fails is asked last the next time."""
        began = time.monotonic()
        for place, node in list(self._nodes.items()):
            try:
                return self._map_from(node)
            except Unreadable as error:
                self._nodes[place], problem = self._nodes.pop(place), error
                if time.monotonic() > began + self._address.timeout / 2:
                    break
        raise problem

    def _map_from(self, asked: Node) -> None:
        [ranges] = asked.exchange([("CLUSTER", "SLOTS")])
        if isinstance(ranges, Exception):
            raise failure(asked.place, ranges, self._address.timeout)
        owners, members = list[Node](), {self._seed}
        for first, last, *holders in sorted(ranges):
            nodes = [self._node((host or b"").decode(), port, asked) for host, port, *_ in holders]
            owners += nodes[:1] * (last - first + 1)
            members.update(nodes)
        if len(owners) < REDIS_CLUSTER_HASH_SLOTS:
            raise Unreadable(f"{asked.place}: the cluster has slots that no master serves")
        # An address that has left the cluster may come to belong to another.
        for place in [place for place, node in self._nodes.items() if node not in members]:
            self._nodes.pop(place).close()
        self._owners, self._masters = owners, list(dict.fromkeys(owners))
        self._mapped_at = time.monotonic()

    def _node(self, host: str, port: int, told_by: Node) -> Node:
        address = self._address.but(host=host or told_by.address.host, port=port)
        return self._nodes.setdefault(address.place, Node(address))

    def _plan(self, command: Command) -> _Plan:
        return self._spread(command) or ([_Parcel(command, self._owner(_key(command)))], None)

    def _spread(self, command: Command) -> _Plan | None:
        name, *words = command
        if name == "SCAN":
            return self._scan(int(words[0]), words[1:])
        if name in ("EXISTS", "DEL", "UNLINK", "MGET"):
            parcels = [_Parcel((name, key), self._owner(key)) for key in words]
            return parcels, _joined if name == "MGET" else sum
        if name == "INFO":
            return [_Parcel(command, master) for master in self._masters], BETWEEN_INFOS.join
        if name in ("CLIENT", "PUBSUB"):
            parcels = [_Parcel(command, master) for master in self._masters]
            return parcels, b"".join if name == "CLIENT" else _subscribers
        return None

    def _scan(self, cursor: int, options: list[Word]) -> _Plan:
        """Our cursor holds those of all masters side by side, and they share the COUNT."""
        if "COUNT" in options:
            at = options.index("COUNT") + 1
            options[at] = math.ceil(int(options[at]) / len(self._masters))
        going = {
            shift: _Parcel(("SCAN", own, *options), master)
            for number, master in enumerate(self._masters)
            if (own := (cursor >> (shift := number * _CURSOR_BITS)) % 2**_CURSOR_BITS) or not cursor
        }

        def merge(pages: list[Any]) -> list[Any]:
            onward = sum(int(page[0]) << shift for shift, page in zip(going, pages, strict=True))
            return [b"%d" % onward, _joined([page[1] for page in pages])]

        return list(going.values()), merge

    def _owner(self, key: Word) -> Node:
        return self._owners[key_slot(key if isinstance(key, bytes) else str(key).encode())]

    def _deliver(self, parcels: list[_Parcel]) -> None:
        for _ in range(TRIES):
            _round_trip(parcels)
            if not (parcels := [parcel for parcel in parcels if self._redirected(parcel)]):
                return
        raise Unreadable(f"{self.place}: the cluster is moving keys that are to be read")

    def _redirected(self, parcel: _Parcel) -> bool:
        reply = parcel.reply
        if isinstance(reply, AskError):  # A MovedError is one too.
            parcel.node = self._node(reply.host, reply.port, parcel.node)
            parcel.asking = not isinstance(reply, MovedError)
            if not parcel.asking:
                self._mapped_at = -math.inf
        return isinstance(reply, AskError | TryAgainError)


def _round_trip(parcels: list[_Parcel]) -> None:
    sent: dict[Node, list[Command]] = defaultdict(list)
    for parcel in parcels:
        sent[parcel.node] += [("ASKING",)] * parcel.asking + [parcel.command]
    for node, commands in sent.items():
        node.write(commands)
    received = {node: iter(node.read(len(commands))) for node, commands in sent.items()}
    for parcel in parcels:
        replies = received[parcel.node]
        if parcel.asking and isinstance(refusal := next(replies), Exception):
            raise failure(parcel.node.place, refusal, parcel.node.address.timeout)
        parcel.reply = next(replies)


def _key(command: Command) -> Word:
    """For a command with no key, any word will do: every master can answer it."""
    at = command.index("STREAMS") + 1 if command[0] == "XREAD" else _KEY_AT.get(str(command[0]), 1)
    return command[at] if at < len(command) else ""


def _joined(lists: list[Any]) -> list[Any]:
    return [item for each in lists for item in each]


def _subscribers(replies: list[Any]) -> list[Any]:
    """PUBSUB NUMSUB gives channels and numbers in turn, and each node counts only its own."""
    columns = zip(*replies, strict=True)
    return [column[0] if at % 2 == 0 else sum(column) for at, column in enumerate(columns)]
