"""The jobs that the server has told this worker to move aside, in its reply to the reports."""

import time
from typing import Any

from headway.sdk import wire
from headway.sdk.wire import Json

STANDS_S = 10.0
"""With the server away, nobody would say that an outage has begun, so orders lapse."""


class Quarantined(Exception):
    """Ends a job in place of running it. The monitor knows a move by this name."""


_orders: dict[str, tuple[float, list[Json]]] = {}


def take(system: str, reply: Any) -> None:
    orders = reply.get("quarantine") if isinstance(reply, dict) else None
    _orders[system] = time.monotonic(), orders or []


def order_for(system: str, job_id: str) -> Json | None:
    at, orders = _orders.get(system, (0.0, []))
    if not orders or time.monotonic() - at > STANDS_S:
        return None
    return next((order for order in orders if order["id"] == wire.name(job_id)), None)
