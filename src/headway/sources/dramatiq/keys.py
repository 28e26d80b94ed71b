"""Fetches a bounded sample of one queue's keys, a round trip at a time."""

from collections.abc import Iterable
from typing import NamedTuple

from headway.model.canary import ID_PREFIX
from headway.model.readings import MAX_LISTED
from headway.sources.base import Unreadable
from headway.sources.dramatiq.messages import Message, parse
from headway.sources.redis.budget import BudgetedLink, Field
from headway.sources.redis.link import Reply, scored

CANARY = "headway.canary."
"""Starts the name of a list that holds a canary's id, when it was sent, and its answers."""
MAX_TAKEN = 200
MAX_ARRIVALS = 20_000
"""How far from the end of a list its former last message is looked for."""
_CANARY_ID = ID_PREFIX.encode()


class Counts(NamedTuple):
    listed: int = 0
    taken: int = 0
    delayed: int = 0
    dead: int = 0


class Keys:
    def __init__(self, link: BudgetedLink, namespace: str, queue: str) -> None:
        self._link, self._namespace, self._queue = link, namespace, queue
        self._key = f"{namespace}:{queue}"
        self._last_id: bytes | None = None
        self._listed_canary: bytes | None = None
        self._size = 0
        self._bodies: dict[bytes, Field] = {}
        self.counts = Counts()
        self.messages: dict[bytes, Message] = {}
        """By id in Redis. Each is fetched once."""
        self.unread: set[bytes] = set()
        """The ids whose messages the budget leaves for a later read."""
        self.missing: list[bytes] = []
        """The ids in the list that have no message."""
        self.listed: list[bytes] = []
        self.taken: dict[bytes, str] = {}
        """The worker that has each."""
        self.delayed: list[bytes] = []
        self.dead: list[tuple[bytes, float]] = []
        self.first_died_at: float | None = None
        self.stayed: int | None = None
        """How many messages of the previous read are still in the list; None if none is found."""

    @property
    def is_sampled(self) -> bool:
        """There are too many delayed messages to read them all."""
        return self.counts.delayed > self._size

    def ask_counts(self, size: int) -> None:
        ask, key = self._link.ask, self._key
        self._size = size
        self._lengths = [
            ask("LLEN", key, otherwise=None),
            ask("HLEN", f"{key}.msgs", otherwise=None),
            ask("HLEN", f"{key}.DQ.msgs", otherwise=None),
            ask("ZCARD", f"{key}.XQ", otherwise=None),
        ]
        self._front, self._back = ask("LRANGE", key, 0, size - 1), ask("LRANGE", key, -1, -1)
        self._canary = ask("LINDEX", f"{self._namespace}:{CANARY}{self._queue}", 0, otherwise=b"")
        search = ("LPOS", key, self._last_id or b"", "RANK", -1, "MAXLEN", MAX_ARRIVALS)
        self._place = ask(*search, otherwise=-1) if self._last_id else Reply(-1)

    def take_counts(self) -> None:
        listed, stored, delayed, dead = lengths = [reply.value for reply in self._lengths]
        if None in lengths:
            raise Unreadable(
                f"unrecognised layout or version: a key of {self._key} is not of the type that "
                "Dramatiq gives it"
            )
        self._is_short = stored < listed
        self.counts = Counts(listed, max(0, stored - listed), delayed, dead)
        self.listed, self._last_id = self._front.value, next(iter(self._back.value), None)
        self.stayed = self._place.value + 1 or None

    def ask_ids(self, workers: Iterable[str]) -> None:
        ask, key, counts = self._link.ask, self._key, self.counts
        acks = f"{self._namespace}:__acks__."
        self._acks = {
            worker: ask("SRANDMEMBER", f"{acks}{worker}.{self._queue}", MAX_TAKEN)
            for worker in (workers if counts.taken else ())
        }
        canary = self._canary.value
        self._has_canary = ask("HEXISTS", f"{key}.msgs", canary) if canary else Reply(0)
        self._delayed = self._newest = self._oldest = Reply(())
        if self.is_sampled:
            # Not HSCAN, which would bring the messages too, whatever their size.
            self._delayed = ask("HRANDFIELD", f"{key}.DQ.msgs", self._size)
        elif counts.delayed:
            self._delayed = ask("HKEYS", f"{key}.DQ.msgs")
        if counts.dead:
            self._newest = ask("ZREVRANGE", f"{key}.XQ", 0, MAX_LISTED - 1, "WITHSCORES")
            self._oldest = ask("ZRANGE", f"{key}.XQ", 0, 0, "WITHSCORES")

    def ask_messages(self) -> None:
        # One that was taken between two round trips has been counted as listed.
        listed = set(self.listed)
        pairs = ((key, worker) for worker, reply in self._acks.items() for key in reply.value)
        self.taken = dict([pair for pair in pairs if pair[0] not in listed][:MAX_TAKEN])
        self.delayed, self.dead = list(self._delayed.value), scored(self._newest.value)
        self.first_died_at = next((at / 1000 for _, at in scored(self._oldest.value)), None)
        self._leave_out_canary()
        wanted = {
            "msgs": [*self.listed, *self.taken],
            "DQ.msgs": self.delayed,
            "XQ.msgs": [key for key, _ in self.dead],
        }
        # With fewer messages than ids, one that was read before may be among those that are gone.
        known = {} if self._is_short else self.messages
        self.messages = {key: known[key] for ids in wanted.values() for key in ids if key in known}
        self._bodies = {
            key: self._link.ask_field(f"{self._key}.{suffix}", key)
            for suffix, ids in wanted.items()
            for key in ids
            if key not in self.messages
        }

    def take_messages(self) -> None:
        bodies = self._bodies.items()
        self.messages.update((key, parse(key, body.value)) for key, body in bodies if body.value)
        self.unread = {key for key, body in bodies if body.is_unread}
        self._bodies = {}
        self.missing = [k for k in self.listed if k not in self.messages and k not in self.unread]

    def _leave_out_canary(self) -> None:
        canary, counts = self._canary.value, self.counts
        deep = self._has_canary.value and counts.listed > self._size and canary not in self.taken
        listed = bool(deep or canary in self.listed)
        taken = not listed and (canary in self.taken or bool(self._has_canary.value))
        self.listed = [key for key in self.listed if not key.startswith(_CANARY_ID)]
        self.taken = {key: by for key, by in self.taken.items() if not key.startswith(_CANARY_ID)}
        dead = [pair for pair in self.dead if not pair[0].startswith(_CANARY_ID)]
        self.counts = Counts(
            counts.listed - listed,
            max(0, counts.taken - taken),
            counts.delayed,
            max(0, counts.dead - len(self.dead) + len(dead)),
        )
        if self.stayed and listed and canary == self._listed_canary:
            self.stayed = self.stayed - 1 or None
        self.dead, self._listed_canary = dead, canary if listed else None
