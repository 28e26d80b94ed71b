"""How long a broker lets a worker hold a job before it delivers the job again."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from headway.sdk import wire
from headway.sdk.wire import Json

NEAR = 0.8
"""The share of a timeout from which a job that is still held is reported."""
RABBITMQ_DEFAULT_S = 1800.0
RABBITMQ_CHECKS_S = 120.0
"""RabbitMQ looks for late acknowledgements about once a minute."""


class Timeout(NamedTuple):
    kind: str
    seconds: float
    is_assumed: bool = False


class Hold(NamedTuple):
    queue: str
    timeout: Timeout
    task: object
    id: object
    held_s: float
    due_in_s: float = 0.0


def of_rabbitmq(queue_arguments: dict[str, Any] | None = None) -> Timeout | None:
    """RabbitMQ does not tell a client the timeout that its config or a policy sets."""
    if milliseconds := (queue_arguments or {}).get("x-consumer-timeout"):
        return Timeout("acknowledgement", float(milliseconds) / 1000)
    try:
        seconds = float(os.environ.get("HEADWAY_CONSUMER_TIMEOUT", ""))
    except ValueError:
        return Timeout("acknowledgement", RABBITMQ_DEFAULT_S, is_assumed=True)
    return Timeout("acknowledgement", seconds) if seconds > 0 else None


class Overholding:
    """Picks the holds that a worker reports."""

    def __init__(self) -> None:
        self._patient: set[str] = set()
        """The queues on which a job has outlasted the assumed timeout, and so disproved it."""

    def worst(self, holds: Iterable[Hold]) -> list[Json]:
        """One for each task of each queue."""
        found: dict[tuple[str, object], Json] = {}
        for hold in holds:
            key, entry = (hold.queue, hold.task), self._entry(hold)
            if entry and entry["held_s"] >= found.get(key, entry)["held_s"]:
                found[key] = entry
        entries = [each for each in found.values() if each["queue"] not in self._patient]
        return entries[: wire.MAX_NAMES]

    def _entry(self, hold: Hold) -> Json | None:
        timeout, planned_s = hold.timeout, hold.held_s + hold.due_in_s
        if timeout.is_assumed and hold.held_s >= timeout.seconds:
            if hold.held_s > timeout.seconds + RABBITMQ_CHECKS_S:
                self._patient.add(hold.queue)
            return None
        if hold.due_in_s > 0 and planned_s <= timeout.seconds:
            return None
        # Many raise RabbitMQ's timeout, so a long countdown alone proves nothing there.
        is_foreseen = hold.due_in_s > 0 and not timeout.is_assumed
        if not is_foreseen and hold.held_s < NEAR * timeout.seconds:
            return None
        return {
            "queue": hold.queue,
            "timeout": timeout.kind,
            "timeout_s": min(timeout.seconds, wire.MAX_SECONDS),
            "held_s": min(planned_s if is_foreseen else hold.held_s, wire.MAX_SECONDS),
            "is_running": not is_foreseen,
            "task": wire.name(hold.task),
            "id": wire.name(hold.id),
        }
