"""What the workers of all queues hold: prefetched, future and (with late acks) running tasks."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from headway.sources.celery.messages import Message, State, parse_held
from headway.sources.celery.settings import CelerySettings
from headway.sources.celery.visibility import Visibility
from headway.sources.redis.budget import LARGE, BudgetedLink
from headway.sources.redis.link import scored
from headway.sources.sampling import estimate

END = 1000
"""How many entries are read at each end of the index."""


class Held(NamedTuple):
    message: Message
    at: float


class Unacked:
    def __init__(self, link: BudgetedLink, settings: CelerySettings) -> None:
        self._link = link
        self._hash = settings.prefix + settings.unacked_key
        self._index = settings.prefix + settings.unacked_index_key
        self._parsed: dict[bytes, tuple[Message, str, str] | None] = {}
        self._large: set[bytes] = set()
        self._hidden = (math.inf, -math.inf)
        self.by_queue: dict[str, list[Held]] = {}
        self.unread = 0
        self.unread_states: Counter[tuple[str, State]] = Counter()
        self.malformed = 0
        self.unindexed = False
        self.canaries: set[str] = set()
        """The queues whose canary a worker holds."""
        self.visibility = Visibility(settings.visibility_timeout)

    def ask(self) -> None:
        ask = self._link.ask
        self._replies = (
            ask("HLEN", self._hash, otherwise=0),
            ask("ZRANGE", self._index, 0, END - 1, "WITHSCORES"),
            ask("ZREVRANGE", self._index, 0, END - 1, "WITHSCORES"),
        )

    def take(self, now: float, queue_of: Callable[[str, str], str | None]) -> None:
        """Costs two round trips if there are messages that were not held at the last read."""
        total, first, last = (reply.value for reply in self._replies)
        oldest, newest = scored(first), scored(last)
        scores = dict(oldest + newest)
        put_off = self._parse(list(scores))
        self.unindexed = total > 0 and not scores
        between = max(0, total - len(scores)) if len(scores) == 2 * END else 0
        self.unread = between + put_off
        self._hidden = (oldest[-1][1], newest[-1][1]) if between else (math.inf, -math.inf)
        self.malformed = sum(entry is None for entry in self._parsed.values())
        self.by_queue, self.canaries = defaultdict(list), set()
        kinds: dict[bytes, tuple[str, State]] = {}
        for tag, entry in self._parsed.items():
            if entry and entry[0].is_canary:
                self.canaries.add(entry[2])
            elif entry and (queue := queue_of(entry[1], entry[2])):
                self.by_queue[queue].append(Held(entry[0], scores[tag]))
                kinds[tag] = queue, entry[0].state(now)
        self.visibility.take([each for held in self.by_queue.values() for each in held], now)
        ends = ([kinds[tag] for tag, _ in end if tag in kinds] for end in (oldest, newest))
        self.unread_states = estimate(between, *ends)
        # Large messages mostly belong to one queue, so the small ones say little about them.
        alike = [kind for tag, kind in kinds.items() if tag in self._large] or [*kinds.values()]
        self.unread_states += estimate(put_off, alike * 2)

    def would_show(self, held: Held) -> bool:
        """Whether the message would have been read, had it still been held."""
        return not self._hidden[0] <= held.at <= self._hidden[1]

    def _parse(self, tags: list[bytes]) -> int:
        """Each message is fetched once. Returns how many the budget leaves for a later read."""
        new = {
            tag: self._link.ask_field(self._hash, tag) for tag in tags if tag not in self._parsed
        }
        self._link.send()
        fetched = {tag: field.value for tag, field in new.items() if field.value}
        self._parsed = {tag: self._parsed[tag] for tag in tags if tag in self._parsed}
        self._parsed.update((tag, parse_held(raw)) for tag, raw in fetched.items())
        self._large &= self._parsed.keys()
        self._large.update(tag for tag, raw in fetched.items() if len(raw) >= LARGE)
        return sum(field.is_unread for field in new.values())
