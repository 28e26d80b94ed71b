"""What only the page of a single queue tells a plain account: how its consumers are connected."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Struct

from headway.sources.rabbitmq.api import Api, Refusal
from headway.sources.rabbitmq.listing import Row

MAX_ASKED = 4
"""Queues in one poll."""
GOOD_S = 600.0
DOUBTFUL_S = 60.0
"""For a consumer with no channel, since for a moment a new channel is missing too."""


class _Consumer(Struct):
    channel_details: Any = None
    consumer_timeout: Any = None


class _Queue(Struct):
    consumer_details: list[_Consumer] = []


class Consumers(NamedTuple):
    asked_at: float
    listening: int | None
    delivered: int
    """The queue's counter at that time."""
    some_uncounted: bool
    """RabbitMQ counts by channel, and a consumer over AMQP 1.0 has none."""
    timeout_s: float | None
    """The shortest time to acknowledge in. RabbitMQ tells it from 3.12 on."""

    def fits(self, row: Row, now: float) -> bool:
        good_s = DOUBTFUL_S if self.some_uncounted else GOOD_S
        return row.consumers == self.listening and abs(now - self.asked_at) < good_s


def ask_about(api: Api, vhost: str, rows: Iterable[Row], now: float) -> dict[str, Consumers]:
    found = {}
    for row in list(rows)[:MAX_ASKED]:
        with suppress(Refusal):  # It may just have been deleted.
            queue = api.get("queues", _Queue, vhost, row.name, columns="consumer_details")
            timeouts = [each.consumer_timeout for each in queue.consumer_details]
            found[row.name] = Consumers(
                now,
                row.consumers,
                row.message_stats.deliver_get,
                any(not each.channel_details for each in queue.consumer_details),
                min((each / 1000 for each in timeouts if isinstance(each, int)), default=None),
            )
    return found
