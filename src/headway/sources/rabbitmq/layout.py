"""Tells the queues that hold work from those that hold its delayed and dead messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from headway.sources.rabbitmq.listing import Binding, Row

CELERY_OWN = re.compile(r"\.pidbox$|^celeryev(\.|$)|celery_delayed_\d+$")
CANARY = "headway.canary."
"""Starts the name of the queue to which workers answer a canary."""
_DELAY_WORDS = {"retry", "retries", "delay", "delayed", "wait", "waiting", "backoff"}
_DEAD_WORDS = {
    *("dead", "deadletter", "dlq", "dlx", "dl", "error", "errors", "failed", "failures"),
    *("expired", "rejected", "parked", "parking", "poison"),
}


class Family(NamedTuple):
    """The RabbitMQ queues that make up one of Headway's."""

    work: str | None
    """None for a dead-letter queue that several share, which is shown by itself."""
    delays: tuple[str, ...] = ()
    dead: tuple[str, ...] = ()
    keeps_lost: bool = False
    """What is rejected or expires goes to a queue in which it can be seen."""
    taken_from: str | None = None
    """Or it goes to this queue, whose consumers take it away."""

    @property
    def is_dramatiq(self) -> bool:
        return f"{self.work}.DQ" in self.delays


def is_celerys(names: Iterable[str]) -> bool:
    """Whether Celery uses the virtual host that has these queues."""
    return any(name == "celery" or CELERY_OWN.search(name) for name in names)


def families(
    rows: Mapping[str, Row],
    bindings: Sequence[Binding],
    served: Collection[str],
    dead_letters: Mapping[str, str],
) -> dict[str, Family]:
    """`served` names the queues that are known to hold work, whatever else they look like."""
    by_broker = _dead_letter_targets(rows, bindings)
    chained = {each.source for each in bindings if each.destination_type == "exchange"}
    targets = by_broker | {name: {dead} for name, dead in dead_letters.items() if name in rows}
    delays: dict[str, list[str]] = defaultdict(list)
    for name, row in rows.items():
        if name.endswith(".DQ") and name[:-3] in rows:
            delays[name[:-3]].append(name)
        elif name not in served and not row.is_consumed and _is_delay(row, rows, targets, served):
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
            onward = by_broker[name]
            is_taken = bool(onward) and name in served and all(rows[t].consumers for t in onward)
            found[name] = Family(
                name,
                tuple(delays.get(name, ())),
                dead,
                keeps_lost=not is_taken
                and (bool(onward) or rows[name].option("dead-letter-exchange") in chained),
                taken_from=min(onward) if is_taken else None,
            )
        elif users[name] > 1:
            found[name] = Family(None, dead=(name,))
    return found


def _is_delay(
    row: Row, rows: Mapping[str, Row], targets: Mapping[str, set[str]], served: Collection[str]
) -> bool:
    """Messages sit in it until they expire, and then go on to a queue of work.

    A queue of work whose consumers are away has a dead-letter exchange too, and may have any name.
    """
    has_ttl = row.option("message-ttl") is not None
    is_named = not _DELAY_WORDS.isdisjoint(_words(row.name))
    for target in targets[row.name] & rows.keys():
        comes_back = row.name in targets[target]
        if comes_back and has_ttl and rows[target].option("message-ttl") is None:
            return True
        own_words = _words(target) - _words(row.name)
        if row.name in target or not _DEAD_WORDS.isdisjoint(own_words):
            continue  # As with mail.retry and mail.retry.dead.
        # Any two of these signs will do.
        leads_to_work = target in served or bool(targets[target]) or not own_words
        if has_ttl + is_named + leads_to_work >= 2:
            return True
    return False


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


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
