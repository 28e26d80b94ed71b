"""Slows down an address that sends wrong tokens, and never turns a right token away.

A token from such an address waits before it is looked at. If only the wrong ones waited, a
guesser would take the lack of a prompt answer for "no", and go on at full speed.
"""

import asyncio
import threading
import time
from typing import TypeVar

from starlette.types import Scope

K = TypeVar("K")

FREE_GUESSES = 10
FORGIVE_S = 6.0
"""One wrong token is forgotten in this time."""
SPACING_S = 0.1
LONGEST_WAIT_S = 1.0
"""So that a flood of guesses cannot keep out a right token from the same address."""
REMEMBERED = 10_000


class Throttle:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forgiven_at: dict[str, float] = {}
        """By address, when all its wrong tokens will be forgotten."""
        self._next_turn: dict[str, float] = {}
        self._proven: dict[tuple[str, int], float] = {}
        """When each connection last showed a right token."""

    def delay(self, client: tuple[str, int], now: float) -> float:
        """How long a token from this connection must wait to be looked at."""
        address = client[0]
        if (
            not self._is_over(address, now)
            or now - self._proven.get(client, -FORGIVE_S) < FORGIVE_S
        ):
            return 0.0
        turn = min(max(now, self._next_turn.get(address, now)) + SPACING_S, now + LONGEST_WAIT_S)
        self._remember(self._next_turn, address, turn)
        return turn - now

    async def wait(self, scope: Scope) -> None:
        if delay := self.delay(client_of(scope), time.monotonic()):
            await asyncio.sleep(delay)

    def count_right(self, client: tuple[str, int], now: float) -> None:
        # Behind a proxy the port is 0, and would vouch for all who share the address.
        if client[1] and self._is_over(client[0], now):
            self._remember(self._proven, client, now)

    def count_wrong(self, client: tuple[str, int], now: float) -> bool:
        """Returns whether the address had used up its free guesses."""
        address = client[0]
        was_over = self._is_over(address, now)
        owed = max(0.0, self._forgiven_at.get(address, now) - now) + FORGIVE_S
        self._remember(self._forgiven_at, address, now + min(owed, 2 * FREE_GUESSES * FORGIVE_S))
        with self._lock:
            self._proven.pop(client, None)
        return was_over

    def _is_over(self, address: str, now: float) -> bool:
        return self._forgiven_at.get(address, now) - now > (FREE_GUESSES - 1) * FORGIVE_S

    def _remember(self, times: dict[K, float], key: K, at: float) -> None:
        with self._lock:
            times.pop(key, None)
            times[key] = at
            if len(times) > REMEMBERED:
                del times[next(iter(times))]


def client_of(scope: Scope) -> tuple[str, int]:
    """uvicorn has put in the address that a trusted proxy gives in X-Forwarded-For."""
    address, port = scope.get("client") or ("", 0)
    return address, port
