"""Tells the queues that hold work from those that hold its delayed and dead messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from headway.sources.rabbitmq.listing import Binding, Row

CELERY_OWN = re.compile(r"\.pidbox$|^celeryev(\.|$)|celery_delayed_\d+$")
CANARY = "headway.canary."
"""Starts the name of the queue to which workers answer a canary."""
_DELAY_NAME = re.compile(r"retry|retries|delay|wait|backoff", re.IGNORECASE)


class Family(NamedTuple):
    """The RabbitMQ queues that make up one of Headway's."""

    work: str | None
    """None for a dead-letter queue that several share, which is shown by itself."""
    delays: tuple[str, ...] = ()
    dead: tuple[str, ...] = ()

    @property
    def is_dramatiq(self) -> bool:
        return f"{self.work}.DQ" in self.delays


def is_celerys(names: Iterable[str]) -> bool:
    """Whether Celery uses the virtual host that has these queues."""
    return any(name == "celery" or CELERY_OWN.search(name) for name in names)


def families(
    rows: Mapping[str, Row],
    bindings: Iterable[Binding],
    served: Collection[str],
    dead_letters: Mapping[str, str],
) -> dict[str, Family]:
    """`served` names the queues that are known to hold work, whatever else they look like."""
    targets = _dead_letter_targets(rows, bindings)
    targets |= {name: {dead} for name, dead in dead_letters.items() if name in rows}
    delays: dict[str, list[str]] = defaultdict(list)
    for name, row in rows.items():
        if name.endswith(".DQ") and name[:-3] in rows:
            delays[name[:-3]].append(name)
        elif name not in served and _is_delay(row, rows, targets):
            for target in targets[name]:
                delays[target].append(name)
    parked = {name for names in delays.values() for name in names}
    graves = {
        name: sorted(target for target in targets[name] - parked - {name} if target in rows)
        for name in rows
        if name not in parked
    }
    users = Counter(grave for names in graves.values() for grave in names)
    found = {}
    for name, own in graves.items():
        if name in served or not users[name]:
            dead = tuple(grave for grave in own if users[grave] == 1)
            found[name] = Family(name, tuple(delays.get(name, ())), dead)
        elif users[name] > 1:
            found[name] = Family(None, dead=(name,))
    return found


def _is_delay(row: Row, rows: Mapping[str, Row], targets: Mapping[str, set[str]]) -> bool:
    """Messages sit in it until they expire, and then go on to a queue of work."""
    if not targets[row.name]:
        return False
    return bool(_DELAY_NAME.search(row.name)) or any(
        row.option("message-ttl") is not None
        and row.name in targets[target]
        and rows[target].option("message-ttl") is None
        for target in targets[row.name] & rows.keys()
    )


def _dead_letter_targets(
    rows: Mapping[str, Row], bindings: Iterable[Binding]
) -> dict[str, set[str]]:
    by_exchange: dict[str, list[Binding]] = defaultdict(list)
    keys: dict[str, set[str]] = defaultdict(set)
    for binding in bindings:
        if binding.destination_type == "queue":
            by_exchange[binding.source].append(binding)
            keys[binding.destination].add(binding.routing_key)
    targets = {}
    for name, row in rows.items():
        exchange, key = row.option("dead-letter-exchange"), row.option("dead-letter-routing-key")
        bound = by_exchange.get(exchange, []) if exchange else []
        wanted = keys[name] if key is None else {key}
        # Where no key matches letter for letter, it is a fanout or a topic's pattern.
        matching = [binding for binding in bound if binding.routing_key in wanted] or bound
        found = {key} if exchange == "" else {binding.destination for binding in matching}
        targets[name] = {target for target in found if target in rows and target != name}
    return targets
