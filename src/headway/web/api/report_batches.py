"""Stores the reports of many requests in one transaction, and answers each once it is committed."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from headway.model.quarantine import Order
from headway.model.reports import MAX_BODY, Envelope
from headway.monitor.service import Service
from headway.store.database import StoreError

GATHER_S = 0.05
"""The least time between two transactions. A report that comes alone does not wait."""
MOST_GATHER_S, GATHER_S_A_REPORT = 0.4, 0.02
"""Each transaction writes some pages, so with more reports a second they wait for longer."""
RATE_MEMORY_S = 2.0
MAX_WAITING_BYTES = 20_000_000

_thread = ThreadPoolExecutor(1, "reports")

_Waiting = tuple[Envelope, float, asyncio.Future[list[Order]]]


class ReportBatches:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: list[_Waiting] = []
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None
        self._rate, self._rate_at = 0.0, time.monotonic()
        self._is_urgent = asyncio.Event()

    async def put(self, envelope: Envelope, size: int) -> list[Order]:
        """Returns the jobs that its sender is to move aside. Raises StoreError."""
        if self._bytes + size > MAX_WAITING_BYTES:
            raise StoreError("reports come faster than the store takes them")
        outcome: asyncio.Future[list[Order]] = asyncio.get_running_loop().create_future()
        self._waiting.append((envelope, time.time(), outcome))
        self._bytes += size
        # A process that has ended waits for this answer before it exits.
        if self._bytes > MAX_BODY or any(report.end for report in envelope.reports):
            self._is_urgent.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._store_all())
        return await outcome

    async def _store_all(self) -> None:
        while self._waiting:
            batch, self._waiting, self._bytes = self._waiting, [], 0
            self._is_urgent.clear()
            rest = asyncio.create_task(self._gather(len(batch)))
            try:
                orders = await asyncio.wrap_future(_thread.submit(self._store, batch))
            except Exception as error:
                for *_, outcome in batch:
                    if not outcome.done():
                        outcome.set_exception(error)
            else:
                for (*_, outcome), its_orders in zip(batch, orders, strict=True):
                    if not outcome.done():
                        outcome.set_result(its_orders)
            await rest

    async def _gather(self, stored: int) -> None:
        now = time.monotonic()
        self._rate *= math.exp((self._rate_at - now) / RATE_MEMORY_S)
        self._rate, self._rate_at = self._rate + stored / RATE_MEMORY_S, now
        await asyncio.sleep(GATHER_S)
        with suppress(TimeoutError):
            seconds = min(MOST_GATHER_S, GATHER_S_A_REPORT * self._rate) - GATHER_S
            await asyncio.wait_for(self._is_urgent.wait(), seconds)

    def _store(self, batch: list[_Waiting]) -> list[list[Order]]:
        service = self._service
        received = [(envelope, at) for envelope, at, _ in batch]
        service.inbox.put(received)
        service.crons.intake.take_from_workers(received, time.time())
        return [service.orders.for_senders(envelope.reports, time.time()) for envelope, *_ in batch]
