"""Runs the ledger's blocking calls off the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from headway.crons.ledger import TooManyCrons
from headway.web.replies import Refusal

T = TypeVar("T")

# Its own threads, so that slow pages cannot hold up a heartbeat.
_threads = ThreadPoolExecutor(8, "cron request")


async def in_thread(call: Callable[..., T], *args: Any) -> T:
    """Call with the time as the last argument."""
    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, call, *args, time.time())
    except TooManyCrons as error:
        raise Refusal(409, str(error)) from None
