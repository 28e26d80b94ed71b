"""Finds Celery's queues from the bindings that producers and workers leave in Redis."""

import heapq
import re
from collections.abc import Iterable, Iterator

from headway.sources.celery.messages import parse_listed
from headway.sources.celery.settings import PRIORITY_STEPS, SEP, CelerySettings
from headway.sources.redis.link import Link, Reply, literal, text
from headway.sources.redis.search import LIKELY_QUEUES, KeySearch

BINDING = "_kombu.binding."
MAX_AGAIN = 50
MAX_MEMBERS = 5000
_LIKELY = ("celery.pidbox", *LIKELY_QUEUES)
_INTERNAL = re.compile(r"\.pidbox$|^celeryev(\.|$)|^headway\.canary\.")


class Bindings:
    def __init__(self, link: Link, settings: CelerySettings) -> None:
        self._link, self._sep = link, settings.sep
        self._start = settings.prefix + BINDING
        likely = (self._start + name for name in _LIKELY)
        self.search = KeySearch(link, f"{literal(self._start)}*", likely)
        self._exchanges = {"celery": 0}
        """The poll in which each was last read; 0 if it is new."""
        self._poll = 0
        self._replies: dict[str, Reply] = {}
        self._routes: dict[tuple[str, str], str] = {}
        self.queues: set[str] = set()
        self.other_separator = False
        self._bound: set[str] = set()
        """The exchanges that had a binding in the last poll."""
        self.were_flushed = False
        """All have lost their bindings since. One alone may be a queue that has done its work."""

    def look_for_more(self) -> None:
        names = (text(key).removeprefix(self._start) for key in self.search.more())
        self._exchanges = {n: 0 for n in names if not _INTERNAL.search(n)} | self._exchanges

    def ask(self) -> None:
        """Each queue has an exchange that outlasts it, so where there are many they take turns."""
        self._poll += 1
        new = [name for name, poll in self._exchanges.items() if not poll]
        turn = heapq.nsmallest(len(new) + MAX_AGAIN, self._exchanges, self._exchanges.__getitem__)
        self._exchanges |= dict.fromkeys(turn, self._poll)
        self._replies = {
            exchange: self._link.ask("SRANDMEMBER", self._start + exchange, MAX_MEMBERS)
            for exchange in turn
        }

    def take(self) -> None:
        self.other_separator = False
        before = self._bound & self._replies.keys()
        self._bound = {exchange for exchange, reply in self._replies.items() if reply.value}
        self.were_flushed = bool(before) and before.isdisjoint(self._bound)
        for exchange, reply in self._replies.items():
            for member in reply.value:
                routing_key, *rest = text(member).split(self._sep, 2)
                if len(rest) < 2:
                    self.other_separator = True
                elif (queue := rest[1]) and not _INTERNAL.search(queue):
                    self.queues.add(queue)
                    self._routes[exchange, routing_key] = self._routes[exchange, ""] = queue

    def queue_of(self, exchange: str, routing_key: str) -> str | None:
        """The queue that a held message came from."""
        if exchange:
            # A topic's key may match no binding letter for letter: take one of the exchange's.
            return self._routes.get((exchange, routing_key)) or self._routes.get((exchange, ""))
        return None if _INTERNAL.search(routing_key) else routing_key or None


def find_apps(link: Link, url: str) -> Iterator[CelerySettings]:
    """The settings for each key prefix in use."""
    members: dict[str, list[Reply]] = {}
    keys = KeySearch(link, f"*{BINDING}*", (BINDING + name for name in _LIKELY)).more()
    for key in sorted({*keys, f"{BINDING}celery".encode()}):
        prefix = text(key).partition(BINDING)[0]
        members.setdefault(prefix, []).append(link.ask("SRANDMEMBER", key, 100))
    link.send()
    for prefix, replies in members.items():
        if bindings := [text(member) for reply in replies for member in reply.value]:
            sep = _separator(bindings)
            queues = {binding.split(sep, 2)[-1] for binding in bindings}
            steps = _priority_steps(link, [f"{prefix}{queue}{sep}" for queue in queues], sep)
            yield CelerySettings(
                kind="celery", url=url, prefix=prefix, sep=sep, priority_steps=steps
            )
        elif not prefix and not parse_listed(link.get("LINDEX", "celery", -1) or b"").malformed:
            yield CelerySettings(kind="celery", url=url, queues=("celery",))


def _separator(bindings: list[str]) -> str:
    """A binding is routing key, pattern and queue. Mostly the pattern is empty, the rest equal."""
    if any(SEP in binding for binding in bindings):
        return SEP
    for shape in (r"^(?P<queue>.+)(?P<sep>.+)(?P=sep)(?P=queue)$", r"(?P<sep>\W+)(?P=sep)"):
        for binding in bindings:
            if match := re.search(shape, binding[:200]):
                return match["sep"]
    return SEP


def _priority_steps(link: Link, stems: Iterable[str], sep: str) -> tuple[int, ...]:
    # Celery's manual sets the separator and ten steps together, and an empty list leaves no key.
    others = [f"{stem}{step}" for stem in stems for step in range(10) if step not in PRIORITY_STEPS]
    return tuple(range(10)) if sep != SEP or link.get("EXISTS", *others) else PRIORITY_STEPS
