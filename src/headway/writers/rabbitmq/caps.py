"""Whether a queue with a length cap has room for a message of Headway's.

At its cap RabbitMQ drops the oldest message, or with another `overflow` turns the newest away.
Either way a message of ours would cost the user a job.
"""

from headway.sources.rabbitmq.listing import Row
from headway.writers.base import NoRoom, Refused

SAFE_SHARE = 0.1
"""Of a cap. It is small, as RabbitMQ's counts are seconds old."""


class SizedRow(Row, frozen=True):
    message_bytes_ready: int = 0


def is_capped(row: Row) -> bool:
    """Raises NoRoom if that cannot be told yet."""
    if row.messages_ready is None:
        raise NoRoom("RabbitMQ has yet to say how long the queue is, and whether it has a cap")
    return any(row.limit(name) is not None for name in ("max-length", "max-length-bytes"))


def check_room(row: SizedRow, body: bytes) -> None:
    """Raises Refused."""
    if not row.consumers and row.option("overflow") not in (None, "drop-head"):
        raise Refused("no worker listens, and it would keep a job out of this capped queue")
    # In an empty queue it is the oldest, and so the first to be dropped.
    for name, used, added in (
        ("max-length", row.messages_ready, 1),
        ("max-length-bytes", row.message_bytes_ready, len(body)),
    ):
        limit = row.limit(name)
        if limit is None or not used:
            continue
        if not row.consumers or used + added > SAFE_SHARE * limit:
            raise NoRoom(f"held back, as it could push a job out of a queue with {name} {limit:,}")
