"""Calls the ledger without holding up the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from headway.crons.ledger import TooManyCrons
from headway.crons.supervisor import Supervisor
from headway.store.database import StoreError
from headway.web.replies import Refusal

T = TypeVar("T")

# Its own threads, so that slow pages cannot hold up a heartbeat.
_threads = ThreadPoolExecutor(8, "cron request")


async def in_thread(call: Callable[..., T], *args: object) -> T:
    """Call with the time as the last argument."""
    return await asyncio.wrap_future(_threads.submit(_timed, call, *args))


async def promptly(supervisor: Supervisor, call: Callable[..., T], *args: object) -> T:
    """The same, with a ledger as the first argument, for a short write that needs no Redis.

    While SQLite is free the write is made right here: a thread would double its cost.
    """
    if supervisor.prompt_ledger:
        with suppress(StoreError):
            return _timed(call, supervisor.prompt_ledger, *args)
    return await in_thread(call, supervisor.ledger, *args)


def _timed(call: Callable[..., T], *args: object) -> T:
    try:
        return call(*args, time.time())
    except TooManyCrons as error:
        raise Refusal(409, str(error)) from None
