"""The server that a plain URL names, which may turn out to be one node of a cluster."""

from collections.abc import Sequence
from typing import Any

from headway.sources.base import Unreadable
from headway.sources.redis.address import Address
from headway.sources.redis.cluster import Cluster
from headway.sources.redis.node import HELLO, Command, Node, fields


class Direct:
    def __init__(self, address: Address) -> None:
        self._node = Node(address)
        self._cluster: Cluster | None = None
        self._hello: dict[str, Any] | None = None
        self.place = self._node.place

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        if self._hello is None:
            self._greet()
        if self._cluster:
            return self._cluster.exchange(commands)
        try:
            return self._exchange(commands)
        except Unreadable:
            self.close()
            raise

    def close(self) -> None:
        self._node.close()
        if self._cluster:
            self._cluster.close()
        else:
            self._hello = None

    def _greet(self) -> None:
        hello = fields(*self._node.exchange([HELLO]))
        if hello.get("mode") == b"sentinel":
            raise Unreadable(f"{self.place} is a Sentinel: start the URL with sentinel://")
        if hello.get("mode") == b"cluster":
            self._cluster = Cluster(self._node)
        self._hello = hello

    def _exchange(self, commands: Sequence[Command]) -> list[Any]:
        if not self._hello or self._hello.get("role") != b"replica":
            return self._node.exchange(commands)
        *replies, info = self._node.exchange([*commands, ("INFO", "replication")])
        if isinstance(info, bytes) and b"master_link_status:down" in info:
            raise Unreadable(f"{self.place} is a replica that has lost its master, so it is stale")
        return replies
