"""Fetches one queue's sizes, then the ids that may be oldest in each state, then those jobs."""

import re
from typing import Any, NamedTuple

from headway.sources.base import Unreadable
from headway.sources.bull.events import Events
from headway.sources.bull.jobs import FIELDS, LONG_FIELDS, Record, number, parse
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Reply, Steps, scored, text
from headway.sources.redis.node import Word

NEWEST_BULLMQ = 6
MAX_BANDS = 16
"""How many priorities are searched for their oldest job."""
_BAND = 2**32
_SEQUENCE = 4096
_LISTS = ("front", "back", "active")


class Sizes(NamedTuple):
    listed: int = 0
    prioritized: int = 0
    delayed: int = 0
    overdue: int = 0
    blocked: int = 0
    active: int = 0
    failed: int = 0
    completed: int = 0
    ranked: int = 0
    """Those of `listed` that Bull has sorted by priority."""
    put_off: int = 0
    """Jobs that Bull's rate limiter has moved to `delayed`."""

    @property
    def ready(self) -> int:
        return self.listed + self.prioritized

    @property
    def unfinished(self) -> int:
        return self.listed + self.prioritized + self.delayed + self.blocked + self.active


class Entry(NamedTuple):
    job: Record
    due_at: float
    """Only for a delayed job."""


class Keys:
    def __init__(self, link: BudgetedLink, base: str) -> None:
        self._link, self._base = link, base.encode() + b":"
        self.events = Events(link, self._base + b"events")
        self.sizes = Sizes()
        self.ids: dict[str, list[tuple[bytes, float]]] = {}
        self.parts: dict[str, list[Entry]] = {}
        self._newest_end: float = 0
        self._heads: dict[float, bytes] = {}
        self.is_busy = True

    def fetch(self, now: float, size: int) -> Steps:
        """`size` jobs from each end of the list, and more where they are few."""
        due = (int(now * 1000) + 1) * _SEQUENCE
        yield from self._fetch_sizes(due)
        yield from self._fetch_ids(due, size)
        yield from self._fetch_bands(size)
        yield from self._fetch_jobs()
        self.is_busy = any(self.ids.values())

    def jobs(self, *parts: str) -> list[Record]:
        return [entry.job for part in parts for entry in self.parts.get(part, ())]

    def _ask(self, command: str, key: str | bytes, *words: Word, otherwise: Any = ()) -> Reply:
        suffix = key.encode() if isinstance(key, str) else key
        return self._link.ask(command, self._base + suffix, *words, otherwise=otherwise)

    def _fetch_sizes(self, due: int) -> Steps:
        ask = self._ask
        waiting, paused = (ask("LLEN", key, otherwise=None) for key in ("wait", "paused"))
        counts = [
            ask("ZCARD", "prioritized", otherwise=0),
            ask("ZCARD", "delayed", otherwise=0),
            ask("ZCOUNT", "delayed", "-inf", f"({due}", otherwise=0),
            ask("ZCARD", "waiting-children", otherwise=0),
            ask("LLEN", "active", otherwise=0),
            *(ask("ZCARD", key, otherwise=0) for key in ("failed", "completed", "priority")),
            ask("HLEN", "limiter:index", otherwise=0),
        ]
        added, used = (ask("GET", key, otherwise=None) for key in ("id", "limiter"))
        counted = ask("HGET", "metrics:completed", "count", otherwise=None)
        kept = ask("ZCOUNT", "completed", f"({self._newest_end}", "+inf", otherwise=0)
        newest = ask("ZREVRANGE", "completed", 0, 0, "WITHSCORES")
        meta = ask("HMGET", "meta", "version", "paused", "max", otherwise=(None,) * 3)
        flag, checked = (ask("EXISTS", key) for key in ("meta-paused", "stalled-check"))
        period = ask("PTTL", "limiter")
        self.events.ask()
        yield
        version, is_paused, most = meta.value
        self._recognise(version, waiting.value)
        self._list = "paused" if paused.value else "wait"
        self.sizes = Sizes(waiting.value + (paused.value or 0), *(reply.value for reply in counts))
        self.added = number(added.value)
        self.counted = None if counted.value is None else number(counted.value)
        self.newly_kept: int = kept.value
        """Completed jobs that were not there at the last read."""
        self._newest_end = max([self._newest_end, *(score for _, score in scored(newest.value))])
        self.paused, self.lately_served = bool(is_paused or flag.value), bool(checked.value)
        # A worker's own limit is not in Redis: a spent one shows only in that nothing runs.
        spent = number(used.value) >= number(most) if most else not self.sizes.active
        self.throttled_s: float = max(0, period.value) / 1000 if spent else 0

    def _recognise(self, version: bytes | None, waiting: int | None) -> None:
        base = text(self._base[:-1])
        if waiting is None:
            raise Unreadable(f'unrecognised layout: "{base}:wait" is not a list')
        major = re.match(rb"bullmq:(\d{1,9})", version or b"")
        if major and int(major[1]) > NEWEST_BULLMQ:
            raise Unreadable(
                f'unrecognised version: "{base}" was written by BullMQ {int(major[1])}, '
                f"and Headway knows it up to {NEWEST_BULLMQ}"
            )

    def _fetch_ids(self, due: int, size: int) -> Steps:
        ask, sizes, many = self._ask, self.sizes, 4 * size
        first = ("WITHSCORES", "LIMIT", 0, many)
        wanted: dict[str, tuple[int, tuple[Any, ...]]] = {
            "front": (sizes.listed, ("LRANGE", self._list, -size, -1)),
            "back": (sizes.listed - size, ("LRANGE", self._list, 0, size - 1)),
            "prioritized": (sizes.prioritized, ("ZRANGE", "prioritized", 0, size - 1, first[0])),
            "overdue": (sizes.overdue, ("ZRANGEBYSCORE", "delayed", "-inf", f"({due}", *first)),
            "future": (
                sizes.delayed - sizes.overdue,
                ("ZRANGEBYSCORE", "delayed", due, "+inf", *first),
            ),
            "active": (sizes.active, ("LRANGE", "active", -many, -1)),
            "failed": (sizes.failed, ("ZREVRANGE", "failed", 0, size - 1, "WITHSCORES")),
            "first_failed": (sizes.failed - size, ("ZRANGE", "failed", 0, 0, "WITHSCORES")),
            "completed": (
                self.newly_kept,
                ("ZREVRANGE", "completed", 0, min(many, self.newly_kept) - 1, "WITHSCORES"),
            ),
        }
        replies = {part: ask(*command) for part, (count, command) in wanted.items() if count > 0}
        yield
        self.ids = {
            part: [(i, 0.0) for i in reply.value[::-1]] if part in _LISTS else scored(reply.value)
            for part, reply in replies.items()
        }

    def _fetch_bands(self, size: int) -> Steps:
        """The next job to run is not the oldest: that is the first of one of the priorities."""
        self.has_all_bands = True
        heads = self.ids["heads"] = []
        if self.sizes.prioritized > size and self.ids["prioritized"]:
            score = self.ids["prioritized"][-1][1]
            for _ in range(MAX_BANDS):
                above = (int(score) // _BAND + 1) * _BAND
                head = self._ask_first("prioritized", above)
                yield
                if not head.value:
                    return
                heads += scored(head.value)
                score = heads[-1][1]
            self.has_all_bands = False
        elif self.sizes.ranked and self.sizes.listed > 2 * size:
            yield from self._fetch_sorted_bands(heads)

    def _fetch_sorted_bands(self, heads: list[tuple[bytes, float]]) -> Steps:
        """In Bull's list, a priority's first job comes after all those of the higher ones.

        Redis walks the list to get there, so that is done again only once the job has left.
        """
        known, self._heads, lowest = self._heads, {}, "-inf"
        for _ in range(MAX_BANDS + 1):
            band = self._ask_first("priority", lowest)
            yield
            if not band.value:
                break
            priority = float(band.value[1])
            head = Reply(known.get(priority, b""))
            stays = self._ask("ZSCORE", "priority", head.value)
            ahead = self._ask("ZCOUNT", "priority", "-inf", f"({priority}", otherwise=0)
            yield
            if stays.value != band.value[1]:
                head = self._ask("LINDEX", self._list, -1 - ahead.value, otherwise=b"")
                yield
            self._heads[priority], lowest = head.value, f"({priority}"
        else:
            self.has_all_bands = False
        heads += [(head, 0.0) for head in self._heads.values() if head]
        if self.sizes.listed > self.sizes.ranked:  # Jobs with no priority come last.
            head = self._ask("LINDEX", self._list, -1 - self.sizes.ranked)
            yield
            heads += [(head.value, 0.0)] if head.value else []

    def _ask_first(self, key: str, lowest: Word) -> Reply:
        return self._ask("ZRANGEBYSCORE", key, lowest, "+inf", "WITHSCORES", "LIMIT", 0, 1)

    def _fetch_jobs(self) -> Steps:
        members = {i for ids in self.ids.values() for i, _ in ids}
        hashes = {i: self._ask("HMGET", i, *FIELDS) for i in members}
        long = {
            i: [self._link.ask_field(self._base + i, name) for name in LONG_FIELDS] for i in members
        }
        locks = {i: self._ask("EXISTS", i + b":lock") for i, _ in self.ids.get("active", ())}
        ready = ("front", "back", "prioritized", "heads") if self.events.exist else ()
        children = {
            i: self._ask("EXISTS", i + b":processed")
            for part in ready
            for i, _ in self.ids.get(part, ())
        }
        yield
        # Without its options, a job's delay would be taken for a wait.
        unread = {i for i, (options, _) in long.items() if options.is_unread}
        self.has_unread = bool(unread)
        jobs = {
            i: parse(i, [*reply.value, *(field.value for field in long[i])])
            for i, reply in hashes.items()
            if reply.value and i not in unread
        }
        self.parts = {
            part: [
                Entry(job, score // _SEQUENCE / 1000) for i, score in ids if (job := jobs.get(i))
            ]
            for part, ids in self.ids.items()
        }
        self.missing = {
            i
            for part in ("front", "back", "prioritized", "overdue", "future")
            for i, _ in self.ids.get(part, ())
            if i in jobs and jobs[i] is None and not i.startswith(b"0:")
        }
        """The waiting ids that have no hash. One like 0:0 is only a marker."""
        self.unlocked = {text(i) for i, reply in locks.items() if not reply.value}
        self.parents = {text(i) for i, reply in children.items() if reply.value}


def unfinished_keys(base: str) -> list[str]:
    """A queue with a job that has yet to end has one of these."""
    return [f"{base}:{key}" for key in ("wait", "paused", "prioritized", "delayed", "active")]
