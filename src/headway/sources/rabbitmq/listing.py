"""What the management API says of a virtual host's queues and bindings."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, structs

from headway.sources.base import Unreadable
from headway.sources.rabbitmq.api import Api

PAGE_SIZE = 500
MAX_PAGES = 20


class Counters(Struct, frozen=True):
    """Totals since the queue's process started. Each is missing until it is first used."""

    publish: int = 0
    deliver_get: int = 0
    deliver_no_ack: int = 0
    get_no_ack: int = 0
    ack: int = 0
    redeliver: int = 0

    @property
    def taken(self) -> int:
        """Delivered for the first time. A message that goes round is no progress."""
        return self.deliver_get - self.redeliver

    @property
    def settled(self) -> int:
        """Acknowledged, or delivered to a consumer that needs no acknowledgement."""
        return self.ack + self.deliver_no_ack + self.get_no_ack


class Row(Struct, frozen=True):
    """One queue. A new one has no counts at first, nor has one whose node is down."""

    name: str
    type: str = "classic"
    state: str = "running"
    exclusive: bool | None = False
    auto_delete: bool = False
    arguments: dict[str, Any] = {}
    policy: str | None = None
    effective_policy_definition: dict[str, Any] | list[Any] | None = None
    messages_ready: int | None = None
    messages_unacknowledged: int = 0
    consumers: int | None = None
    head_message_timestamp: float | str | None = None
    idle_since: str | None = None
    message_stats: Counters = Counters()

    def option(self, name: str) -> Any:
        """An argument of the queue, or else the key of its policy."""
        policy = self.effective_policy_definition
        fallback = policy.get(name) if isinstance(policy, dict) else None
        return self.arguments.get(f"x-{name}", fallback)

    def limit(self, name: str) -> int | None:
        """Of the queue's argument and its policy, RabbitMQ keeps to the lower."""
        policy = self.effective_policy_definition
        given = (
            self.arguments.get(f"x-{name}"),
            policy.get(name) if isinstance(policy, dict) else None,
        )
        return min((each for each in given if isinstance(each, int)), default=None)

    @property
    def is_consumed(self) -> bool:
        """As a rule, and not just once by an operator. That shows while its consumers are away."""
        stats = self.message_stats
        return self.messages_unacknowledged > 0 or 2 * stats.settled > stats.publish > 0

    @property
    def is_up(self) -> bool:
        return self.state not in ("down", "crashed", "stopped", "minority")

    @property
    def head_at(self) -> float | None:
        stamp = self.head_message_timestamp
        if not isinstance(stamp, float) or stamp < 1e9:
            return None
        return stamp / 1000 if stamp > 1e11 else stamp  # Many clients write milliseconds.

    @property
    def idle_at(self) -> float | None:
        try:
            moment = datetime.fromisoformat(self.idle_since or "")
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Binding(Struct, frozen=True):
    source: str
    destination: str
    destination_type: str
    routing_key: str


class _Policy(Struct):
    name: str
    definition: dict[str, Any]


class _Named(Struct):
    name: str


class _Page(Struct):
    items: list[msgspec.Raw]
    page_count: int


_COLUMNS = ",".join(
    [
        *(name for name in Row.__struct_fields__ if name != "message_stats"),
        *(f"message_stats.{name}" for name in Counters.__struct_fields__),
    ]
)


def list_queues(api: Api, vhost: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    number, pages = 0, 1
    query: dict[str, Any] = {
        "page_size": PAGE_SIZE,
        "columns": _COLUMNS,
        "enable_queue_totals": "true",
    }
    while (number := number + 1) <= pages:
        page = api.get("queues", _Page, vhost, page=number, **query)
        rows |= {row.name: row for row in map(_row, page.items)}
        if (pages := page.page_count) > MAX_PAGES:
            limit = f"{MAX_PAGES * PAGE_SIZE:,}"
            raise Unreadable(f'{api.place}: "{vhost}" has more than the limit of {limit} queues')
    return rows


def _row(item: msgspec.Raw) -> Row:
    """One queue that is described oddly has no counts, and hides no other."""
    try:
        return msgspec.json.decode(item, type=Row)
    except msgspec.ValidationError:
        return Row(msgspec.json.decode(item, type=_Named).name)


def list_policies(api: Api, vhost: str) -> dict[str, dict[str, Any]]:
    return {each.name: each.definition for each in api.get("policies", list[_Policy], vhost)}


def with_policy(row: Row, policies: dict[str, dict[str, Any]]) -> Row:
    """With the metrics collector off, a classic queue only names its policy."""
    if row.effective_policy_definition or row.policy not in policies:
        return row
    return structs.replace(row, effective_policy_definition=policies[row.policy])


def list_bindings(api: Api, vhost: str) -> list[Binding]:
    return api.get("bindings", list[Binding], vhost, columns=",".join(Binding.__struct_fields__))
