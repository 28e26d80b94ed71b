"""Consumer groups of Redis Streams, from Redis 6 on. Each group of each stream is a queue.

XINFO STREAM        the length, the first and last ids, and how many entries were ever added
XINFO GROUPS        for each group: its last delivered id, its `lag`, how many are unacknowledged
XRANGE              the entries after that id, of which only the ids are kept
XPENDING            the first unacknowledged entries: who has them, since when, how often
XINFO CONSUMERS     when each consumer last asked for work
"""

from collections.abc import Collection
from contextlib import closing

from headway.model.readings import Reading
from headway.sources.base import Source
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import StreamInfo
from headway.sources.redis.link import Link, RedisSettings, Steps, in_step, literal, text
from headway.sources.redis.roster import RedisRoster
from headway.sources.redis.search import LIKELY_QUEUES, KeySearch
from headway.sources.sampling import share
from headway.sources.streams.group import Fields, Group, fields

MAX_CANDIDATES = 2000


class StreamsSource(Source):
    settings_type = RedisSettings

    def __init__(self, settings: RedisSettings, timeout: float) -> None:
        self._prefix = settings.prefix
        self._link = BudgetedLink(settings.url, timeout)
        likely = (self._prefix + name for name in LIKELY_QUEUES)
        self._search = KeySearch(self._link, f"{literal(self._prefix)}*", likely, "stream")
        self._listed = settings.queues
        self._streams: set[bytes] = set()
        self._roster = RedisRoster(self._link, lambda name: Group(self._link, name, name))
        self._groups = self._roster.queues
        self._last: float | None = None

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RedisSettings]:
        with closing(Link(url, timeout)) as link:
            streams = KeySearch(link, "*", LIKELY_QUEUES, "stream").more()
            return [RedisSettings(kind="streams", url=url)] if _grouped(link, streams) else []

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        last, self._last = self._last, None
        self._link.renew()
        named = {*named, *self._listed}
        # A stream's name may hold slashes too, so a name is tried both whole and without a group.
        wanted = {each for name in named for each in (name, name.rpartition("/")[0]) if each}
        found = self._search.more() | {(self._prefix + name).encode() for name in wanted}
        self._streams |= _grouped(self._link, found - self._streams)
        for group in self._groups.values():
            group.exists = False
        size = share(1000, sum(group.is_busy for group in self._groups.values()), 5, 100)
        in_step(self._link, (self._fetch(stream, size) for stream in list(self._streams)))
        served = {each for group in self._groups.values() for each in (group.name, group.stream)}
        self._roster.add((named - served) | (named & self._groups.keys()))
        groups = [group for _, group in sorted(self._groups.items())]
        queues = [group.read(now, last) for group in groups]
        self._last = now
        deleted = {group.name for group in groups if not group.exists}
        kept = self._roster.retire_deleted(queues, now, deleted)
        notes = (note for each in groups if each.name in self._groups for note in each.notes())
        return self._roster.reading(kept, (*notes, *self._search.notes))

    def close(self) -> None:
        self._link.close()

    def _fetch(self, key: bytes, size: int) -> Steps:
        info = self._link.ask_end(StreamInfo(key))
        yield
        listing = self._link.ask("XINFO", "GROUPS", key) if info.is_unread else info.groups
        yield
        stream, groups = text(key).removeprefix(self._prefix), []
        for state in map(fields, listing.value if info.entries or info.is_unread else ()):
            group_name = text(state[b"name"])
            name = stream if group_name == stream else f"{stream}/{group_name}"
            groups.append(self._groups.setdefault(name, Group(self._link, name, stream)))
            about = fields(info.entries[0]) if info.entries else _deduced(info.length, state)
            groups[-1].ask(key, about, state, size)
        if groups and stream in self._groups and not self._groups[stream].ever_existed:
            self._roster.remove(stream)  # It only stood in for the groups of a named stream.
        if not groups:  # The search finds it again if it is made anew.
            self._streams.discard(key)
        yield


def _deduced(length: int, group: Fields) -> Fields:
    """In place of XINFO STREAM, where the budget has no room for the two entries in it."""
    read, lag = group.get(b"entries-read"), group.get(b"lag")
    added = None if read is None or lag is None else read + lag
    return {b"length": length, b"entries-added": added}


def _grouped(link: Link, keys: Collection[bytes]) -> set[bytes]:
    """A stream with no group is a log. RQ keeps one for each job, so those come last."""
    likeliest = sorted(keys, key=lambda key: b":results:" in key)[:MAX_CANDIDATES]
    groups = {key: link.ask("XINFO", "GROUPS", key) for key in likeliest}
    link.send()
    return {key for key, reply in groups.items() if reply.value}
