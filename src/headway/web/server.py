"""The HTTP server."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from headway.web.protocol import LimitedProtocol

SWITCH_S = 0.0005
"""A start gives up Python's lock at each call to the store, and each time waits this long for a
thread that is drawing a page. Python's own 5 ms add up to half a second."""


class HttpServer(uvicorn.Server):
    """uvicorn looks ten times a second whether to stop, which is a sixth of an idle Headway."""

    def __init__(self, app: ASGIApp) -> None:
        sys.setswitchinterval(SWITCH_S)
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=LimitedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self._wake: Callable[[], object] = lambda: None

    def stop(self) -> None:
        """From any thread."""
        self.should_exit = True
        with suppress(RuntimeError):  # Its loop has ended.
            self._wake()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self.stop()

    async def main_loop(self) -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(stopping.set)
        while not await self.on_tick(0):  # It also renews the Date header.
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), 1)
