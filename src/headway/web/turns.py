"""Makes those who only look take turns, so that starts, beats and reports never wait behind them.

Every request that is being worked on takes a thread, a connection to the store and a share of
Python's one lock. Those that wait here take none of them.
"""

import asyncio
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Message, Receive, Scope, Send

AT_ONCE = 3
"""Of the pages and queries that are not shared."""
SHARED = {"/": 2, "/metrics": 1, "/api/v1/status": 1}
"""The same for all who ask, and how many of each are made at once. An overview has a filter."""
_NO_TURN = ("/health", "/ping/", "/static/", "/login", "/api/v1/drills/", "/dead")
"""What machines wait for, what costs nothing, and what may wait long for a broker."""


@dataclass
class _Rounds:
    """The replies to one address, which are made one after another."""

    going: asyncio.Lock = field(default_factory=asyncio.Lock)
    coming: asyncio.Task[list[Message]] | None = None
    """The one that has not begun. Only that is sure to show what has just happened."""


class Turns:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._others = asyncio.Semaphore(AT_ONCE)
        self._shared = {path: asyncio.Semaphore(count) for path, count in SHARED.items()}
        self._rounds: dict[tuple[str, bytes, bytes], _Rounds] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in ("GET", "HEAD") or scope["path"].startswith(_NO_TURN):
            await self._app(scope, receive, send)
            return
        if scope["path"] in SHARED:
            messages = await self._share(scope, receive)
        else:
            async with self._others:
                messages = await self._reply(scope, receive)
        # After the turn, which a slow reader must not keep.
        for message in messages:
            await send(message)

    async def _share(self, scope: Scope, receive: Receive) -> list[Message]:
        key = scope["method"], scope["raw_path"], scope["query_string"]
        rounds = self._rounds.setdefault(key, _Rounds())

        async def make() -> list[Message]:
            async with rounds.going, self._shared[scope["path"]]:
                rounds.coming = None
                try:
                    return await self._reply(scope, receive)
                finally:
                    if rounds.coming is None:
                        del self._rounds[key]

        rounds.coming = rounds.coming or asyncio.create_task(make())
        return await asyncio.shield(rounds.coming)

    async def _reply(self, scope: Scope, receive: Receive) -> list[Message]:
        messages: list[Message] = []

        async def keep(message: Message) -> None:
            messages.append(message)

        await self._app(scope, receive, keep)
        return messages
