"""What the server's replies tell this worker to put aside: poison jobs, and failed ones."""

import time
from typing import Any

from headway.sdk import wire
from headway.sdk.wire import Json

STANDS_S = 10.0
"""With the server away, nobody would say that an outage has begun, so orders lapse."""


class Quarantined(Exception):
    """Ends a job in place of running it. The monitor knows a move by this name."""


_orders: dict[str, tuple[float, list[Json]]] = {}
_keeping: dict[str, dict[str, bool] | None] = {}
"""By system, `keep_failed` of each queue; None where no queue has it. It never lapses."""


def take(system: str, reply: Any) -> None:
    reply = reply if isinstance(reply, dict) else {}
    _orders[system] = time.monotonic(), reply.get("quarantine") or []
    # A worker that is reconnecting names no queues, and so is told of none.
    told = reply.get("keep_failed")
    _keeping[system] = None if told is None else (_keeping.get(system) or {}) | told


def has_heard(system: str) -> bool:
    return system in _keeping


def keeps_failed(system: str, queue: str) -> bool | None:
    """None until the server has said."""
    by_queue = _keeping.get(system, {})
    return False if by_queue is None else by_queue.get(queue)


def order_for(system: str, job_id: str) -> Json | None:
    at, orders = _orders.get(system, (0.0, []))
    if not orders or time.monotonic() - at > STANDS_S:
        return None
    return next((order for order in orders if order["id"] == wire.name(job_id)), None)
