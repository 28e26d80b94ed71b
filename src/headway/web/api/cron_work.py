"""Calls the ledger without holding up the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from headway.crons.ledger import TooManyCrons
from headway.web.replies import Refusal

T = TypeVar("T")

# Its own threads, so that slow pages cannot hold up a heartbeat.
_threads = ThreadPoolExecutor(8, "cron request")


async def in_thread(call: Callable[..., T], *args: object) -> T:
    """Call with the time as the last argument."""
    try:
        return await asyncio.wrap_future(_threads.submit(lambda: call(*args, time.time())))
    except TooManyCrons as error:
        raise Refusal(409, str(error)) from None
