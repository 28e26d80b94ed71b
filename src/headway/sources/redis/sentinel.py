"""Follows the master that Sentinel names.

A master that has been replaced may not know it yet, and neither may a Sentinel that is cut off
with it. So all Sentinels are asked, again and again, and the latest election counts.
"""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from headway.sources.base import Unreadable
from headway.sources.redis.address import Address, Sentinels
from headway.sources.redis.node import HELLO, Command, Node, failure, fields

TRUST_S = 0.5
"""How long the Sentinels' answer is good for: about one poll's round trips."""


class Elected(NamedTuple):
    epoch: int
    host: str
    port: int


class Sentinel:
    def __init__(self, sentinels: Sentinels) -> None:
        self._sentinels = sentinels
        self._master: Node | None = None
        self._asked_at = -math.inf

    @property
    def place(self) -> str:
        return self._master.place if self._master else "Redis"

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        try:
            master = self._current_master()
            *replies, hello = master.exchange([*commands, HELLO])
            if fields(hello).get("role") == b"replica":
                raise Unreadable(f"{master.place} is a replica, and Sentinel names no other master")
        except Unreadable:
            self.close()
            raise
        return replies

    def close(self) -> None:
        if self._master:
            self._master.close()
        self._master = None

    def _current_master(self) -> Node:
        if self._master and time.monotonic() < self._asked_at + TRUST_S:
            return self._master
        elected = self._ask_all()
        address = self._sentinels.master.but(host=elected.host, port=elected.port)
        if not self._master or self._master.address != address:
            self.close()
        self._master, self._asked_at = self._master or Node(address), time.monotonic()
        return self._master

    def _ask_all(self) -> Elected:
        """Waits for a majority, or else for as many as answer in good time."""
        addresses, timeout = self._sentinels.addresses, self._sentinels.master.timeout
        outcomes: SimpleQueue[Elected | Unreadable] = SimpleQueue()

        def ask(address: Address) -> None:
            try:
                outcomes.put(_ask(address, self._sentinels.master_name))
            except Unreadable as error:
                outcomes.put(error)

        for address in addresses:
            threading.Thread(target=ask, args=[address], name="headway-ask", daemon=True).start()
        began, answers, errors = time.monotonic(), list[Elected](), list[Unreadable]()
        with suppress(Empty):
            while len(answers) <= len(addresses) // 2 and len(answers + errors) < len(addresses):
                patience = timeout / 4 if answers else timeout
                outcome = outcomes.get(timeout=max(0, began + patience - time.monotonic()))
                if isinstance(outcome, Elected):
                    answers.append(outcome)
                else:
                    errors.append(outcome)
        if answers:
            return max(answers)
        places = ", ".join(address.place for address in addresses)
        silence = failure(f"Sentinel at {places}", TimeoutError(), timeout)
        raise Unreadable("; ".join(sorted(map(str, errors or [silence]))))


def _ask(address: Address, name: str | None) -> Elected:
    with closing(Node(address, "Sentinel")) as node:
        masters = [fields(master) for master in _get(node, "MASTERS")]
        epochs = {each["name"].decode(): int(each["config-epoch"]) for each in masters}
        if name is None and len(epochs) == 1:
            [name] = epochs
        if name is None or name not in epochs:
            known = ", ".join(sorted(epochs)) or "none"
            raise Unreadable(f"{node.place}: end the URL with ?master_name= and one of: {known}")
        # During a failover, MASTERS has the new epoch beside the old address.
        host, port = _get(node, "GET-MASTER-ADDR-BY-NAME", name)
        return Elected(epochs[name], host.decode(), int(port))


def _get(node: Node, *words: str) -> Any:
    [reply] = node.exchange([("SENTINEL", *words)])
    if isinstance(reply, Exception):
        raise failure(node.place, reply, node.address.timeout)
    return reply
