"""Stores the reports of many requests in one transaction, and answers each once it is committed."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from headway.model.quarantine import Order
from headway.model.reports import Envelope
from headway.monitor.service import Service
from headway.store.database import StoreError

GATHER_S = 0.05
"""The least time between two transactions. A report that comes alone does not wait."""
MAX_WAITING_BYTES = 20_000_000

_thread = ThreadPoolExecutor(1, "reports")

_Waiting = tuple[Envelope, float, asyncio.Future[list[Order]]]


class ReportBatches:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: list[_Waiting] = []
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None

    async def put(self, envelope: Envelope, size: int) -> list[Order]:
        """Returns the jobs that its sender is to move aside. Raises StoreError."""
        if self._bytes + size > MAX_WAITING_BYTES:
            raise StoreError("reports come faster than the store takes them")
        outcome: asyncio.Future[list[Order]] = asyncio.get_running_loop().create_future()
        self._waiting.append((envelope, time.time(), outcome))
        self._bytes += size
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._store_all())
        return await outcome

    async def _store_all(self) -> None:
        while self._waiting:
            batch, self._waiting, self._bytes = self._waiting, [], 0
            rest = asyncio.create_task(asyncio.sleep(GATHER_S))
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

    def _store(self, batch: list[_Waiting]) -> list[list[Order]]:
        service = self._service
        received = [(envelope, at) for envelope, at, _ in batch]
        service.inbox.put(received)
        service.crons.intake.take_from_workers(received, time.time())
        return [service.orders.for_senders(envelope.reports, time.time()) for envelope, *_ in batch]
