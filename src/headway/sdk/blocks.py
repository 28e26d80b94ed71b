"""`headway.job`, `headway.dependency`, `headway.done` and `headway.ref`."""

import functools
import inspect
import os
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

from headway.sdk import canary, runs, wire
from headway.sdk.guard import harmless
from headway.sdk.reporter import reporter

F = TypeVar("F", bound=Callable[..., Any])


class _Block:
    """Works with `with` and with `async with`, and never swallows an exception."""

    def __enter__(self) -> None:
        self._enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)

    async def __aenter__(self) -> None:
        self._enter()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)

    _enter: Callable[..., None]
    _leave: Callable[..., None]


class job(_Block):
    """One attempt of one job in a worker loop of your own. An exception that leaves it fails it.

    `attempt` counts from 1. `task` is the kind of job. `enqueued_at` is when the job could first
    have started: a datetime (UTC if it has no zone), ISO 8601 text or seconds since the epoch.
    `canary` says that the row is Headway's: it is not counted, and the canary checks run first.
    """

    def __init__(
        self,
        queue: str,
        id: object = None,
        attempt: int | None = 1,
        *,
        task: str | None = None,
        enqueued_at: datetime | float | str | None = None,
        canary: bool = False,
    ) -> None:
        self._job = (queue, id, attempt, task, enqueued_at)
        self._is_canary = canary
        self._run: runs.JobRun | None = None

    async def __aenter__(self) -> None:
        if self._is_canary:
            import asyncio

            await asyncio.to_thread(self._enter, asyncio.get_running_loop())
        else:
            self._enter()

    @harmless
    def _enter(self, loop: Any = None) -> None:
        queue, job_id, attempt, task, enqueued_at = self._job
        own = reporter("")
        if not own.worker:
            name = os.environ.get("HEADWAY_WORKER") or f"{socket.gethostname()}:{own.pid}"
            if own.name_worker(name):
                own.ready()

        def tell(progress: wire.Json) -> None:
            own.record("canary", wire.name(queue), wire.name(job_id), progress)
            own.report_soon()

        if self._is_canary:
            canary.perform(tell, time.monotonic(), loop)
        else:
            wait = seconds_since(enqueued_at)
            self._run = runs.JobRun(own, queue, job_id, _number(attempt), task, wait)

    @harmless
    def _leave(self, error: BaseException | None) -> None:
        run, self._run = self._run, None
        if run is None:
            return
        if error is None:
            run.succeed()
        elif runs.is_interruption(error):
            run.interrupt()
        else:
            run.fail(error, final=False)


class dependency(_Block):
    """Marks a call to an outside service, as a block or as a decorator.

    It keeps no state of its own, so one object can serve many threads and tasks.
    """

    def __init__(self, name: str) -> None:
        self._name = wire.name(name)

    def __call__(self, function: F) -> F:
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def calling(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        wrapper = awaiting if inspect.iscoroutinefunction(function) else calling
        return cast(F, functools.wraps(function)(wrapper))

    @harmless
    def _enter(self) -> None:
        if run := runs.current():
            run.enter(self._name)

    @harmless
    def _leave(self, error: BaseException | None) -> None:
        if run := runs.current():
            run.leave(self._name, error)


@harmless
def done() -> None:
    """Say that the current job's business result happened. Outside a job it does nothing."""
    if run := runs.current():
        run.done()


@harmless
def ref(reference: object) -> None:
    """Give the current job a text, such as "order-123", to find it by if it fails or is stuck.

    Outside a job it does nothing.
    """
    if run := runs.current():
        run.refer(reference)


def seconds_since(moment: object) -> float | None:
    """None for whatever is not a time: a wait that is not known must not pass for zero."""
    if moment is None:
        return None
    try:
        if isinstance(moment, str):
            moment = datetime.fromisoformat(moment)
        if isinstance(moment, datetime):
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        epoch = float(cast(float, moment))
    except (TypeError, ValueError, OverflowError):
        return None
    return time.time() - epoch if 0 < epoch < 1e11 else None


def _number(attempt: Any) -> int:
    try:
        return int(attempt)
    except (TypeError, ValueError, OverflowError):
        return 1
