"""GET /api/v1/calibration, and the suggestion on a queue's page.

Calibration is heavy, so all of it runs on one thread, which keeps handing over to the others.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Annotated, TypeVar

from msgspec import Meta, Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from headway.calibration.calibrator import LAST, Calibrator, history_span
from headway.calibration.report import Calibration
from headway.model.samples import Sample
from headway.model.settings import UnusableInput
from headway.monitor.service import Service
from headway.web.replies import Refusal, json_reply, read_query

T = TypeVar("T")

FRESH_S = 600.0
"""The longest that a page shows one suggestion."""
PAGE_WAIT_S = 0.2
TURN_S = 0.002

_thread = ThreadPoolExecutor(1, "calibration")


class CalibrationQuery(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[str, Meta(max_length=2000, description="An id, cron/NAME or a glob.")] = "*"
    last: Annotated[str, Meta(description="How much history to use, up to 31d.")] = LAST
    short: Annotated[bool, Meta(description="Suggest even on too little history.")] = False


def routes(service: Service) -> list[Route]:
    async def calibration(request: Request) -> Response:
        query = read_query(request, CalibrationQuery)
        try:
            last_s = history_span(query.last)
        except ValueError as error:
            raise Refusal(400, f"last: {error}") from None
        work = Calibrator(
            service.store,
            service.config,
            time.time(),
            last_s=last_s,
            short=query.short,
            pace=_paced,
        )
        try:
            targets = await _in_turn(work.targets, query.queue)
        except UnusableInput as error:
            raise Refusal(404, str(error)) from None
        parts = []
        # One at a time, so that a page or a shutdown waits for one queue and not for all.
        for target in targets:
            if await request.is_disconnected():
                raise ClientDisconnect
            parts.append(await _in_turn(work.calibrate, target))
        return json_reply(work.document(parts))

    return [Route("/api/v1/calibration", calibration)]


class Suggestions:
    """Each queue's latest calibration, renewed in the background while its page is open."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._latest: dict[str, tuple[Calibration, float]] = {}
        self._renewing: dict[str, Future[None]] = {}

    def of(self, queue_id: str, now: float) -> Calibration | None:
        """None while the first one is being worked out."""
        with self._lock:
            _, good_until = self._latest.get(queue_id, (None, 0.0))
            renewal = self._renewing.get(queue_id)
            if now >= good_until and (renewal is None or renewal.done()):
                renewal = self._renewing[queue_id] = _thread.submit(self._renew, queue_id, now)
                # Only the page that asks first waits, and not for long.
                first = [] if good_until else [renewal]
            else:
                first = []
        wait(first, PAGE_WAIT_S)
        return self._latest.get(queue_id, (None, 0.0))[0]

    def _renew(self, queue_id: str, now: float) -> None:
        work = Calibrator(self._service.store, self._service.config, now, pace=_paced)
        queue = work.queue(queue_id)
        # A young history is quick to read, and soon out of date.
        fresh_s = min(FRESH_S, queue.watched_s / 20) if queue else 0.0
        self._latest[queue_id] = work.document([queue]), now + fresh_s


async def _in_turn(function: Callable[[str], T], argument: str) -> T:
    return await asyncio.wrap_future(_thread.submit(function, argument))


def _paced(samples: Sequence[Sample]) -> Iterator[Sample]:
    """Rest for as long as it works: Python runs one thread at a time, and polls come first."""
    rest_at = time.monotonic() + TURN_S
    for sample in samples:
        yield sample
        if time.monotonic() >= rest_at:
            time.sleep(TURN_S)
            rest_at = time.monotonic() + TURN_S
