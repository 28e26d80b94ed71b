"""Tells Celery workers, in the reply to their reports, of which queues to keep failed tasks."""

import math
import time
from collections.abc import Iterable
from functools import lru_cache

from starlette.concurrency import run_in_threadpool

from headway.model.reports import Report
from headway.monitor.service import Service
from headway.sources import kind_of
from headway.store.queues.verdicts import published

FRESH_S = 5.0


class KeepFailed:
    def __init__(self, service: Service) -> None:
        config, self._store = service.config, service.store
        self._is_used = any(entry.written().get("keep_failed") for entry in config.queues.values())
        self._keeps = lru_cache(10_000)(lambda queue_id: config.limits_of(queue_id).keep_failed)
        self._only: str | None = None
        """The one source that Celery can run on, if the config leaves no doubt."""
        carriers = [
            n for n, each in config.sources.items() if "celery" in kind_of(each.kind).systems
        ]
        if len(carriers) == 1 and not config.urls:
            self._only = carriers[0]
        self._homes: dict[str, list[str]] = {}
        """By a queue's name, the sources that Celery can run on and that have such a queue."""
        self._read_at = -math.inf

    async def for_senders(self, reports: Iterable[Report]) -> dict[str, bool] | None:
        """A queue whose source cannot be told yet is left out, and the worker waits to hear."""
        if not self._is_used:
            return None
        told = {}
        for report in reports:
            if report.system != "celery" or not report.worker or report.parent:
                continue
            source = report.source or self._only
            if not source and time.monotonic() > self._read_at + FRESH_S:
                self._read_at = time.monotonic()
                self._homes = await run_in_threadpool(self._read_homes)
            for queue in (*(report.serves or ()), *report.queues):
                if homes := [source] if source else self._homes.get(queue):
                    # It is a write, so every source that the worker may be of must allow it.
                    told[queue] = all(self._keeps(f"{home}/{queue}") for home in homes)
        return told

    def _read_homes(self) -> dict[str, list[str]]:
        homes: dict[str, list[str]] = {}
        for verdicts in published(self._store):
            if "celery" in kind_of(verdicts.source.kind).systems:
                for queue in verdicts.queues:
                    homes.setdefault(queue.id.partition("/")[2], []).append(verdicts.source.name)
        return homes
