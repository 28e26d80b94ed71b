"""Bull 4 and BullMQ. A queue's keys begin with <prefix>:<queue>:, and times are milliseconds.

id                  string  rises with every job that is added, duplicates included
wait, paused        lists   pending ids, pushed on the left and taken on the right
priority            zset    Bull: the priorities of those ids, which the list is sorted by
prioritized         zset    BullMQ: more pending ids, by priority * 2^32 + sequence
delayed             zset    future jobs and retries, by due time * 4096 + sequence
waiting-children    zset    BullMQ: parents in a flow
active              list    running ids; <id>:lock is there while a worker has the job
completed, failed   zsets   by the time they ended, unless the application removes them
<id>                hash    times, attempts and options; its data and result are never read
meta, meta-paused           the pause flag; BullMQ's version and global rate limit
limiter             string  jobs started in this period; limiter:index, those Bull has put off
metrics:completed   hash    a counter, if the workers keep one
stalled-check       string  a worker has lately been alive
events              stream  BullMQ: the latest changes of state

Workers name their connections, which CLIENT LIST shows.
"""

from collections.abc import Collection, Iterable
from contextlib import closing
from typing import ClassVar

from msgspec import structs

from headway.model.readings import MAX_LISTED, Reading
from headway.model.scheduler_news import SchedulerReading
from headway.sources.base import Source, Unreadable
from headway.sources.bull.keys import Keys, unfinished_keys
from headway.sources.bull.layout import DEFAULT_PREFIX, NAMES, layouts, likely_queues, prefixes
from headway.sources.bull.queue import BullQueue
from headway.sources.bull.schedulers import JobSchedulers
from headway.sources.bull.workers import workers_by_queue
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Link, RedisSettings, in_step, literal, text
from headway.sources.redis.roster import RedisRoster
from headway.sources.redis.search import LIKELY_QUEUES, KeySearch
from headway.sources.sampling import share

_UNLISTED = "This account may not run CLIENT LIST, so workers are not counted."


class BullSource(Source):
    settings_type = RedisSettings
    kind: ClassVar[str] = "bull"

    def __init__(self, settings: RedisSettings, timeout: float) -> None:
        self._prefix = (settings.prefix.removesuffix(":") or DEFAULT_PREFIX) + ":"
        self._link = BudgetedLink(settings.url, timeout)
        self._search = KeySearch(
            self._link, f"{literal(self._prefix)}*:id", _counters(self._prefix)
        )
        self._roster = RedisRoster(self._link, self._new_queue, settings.queues)
        self._queues = self._roster.queues
        self._others: dict[str, str] = {}
        """The kind of each queue under this prefix that is not ours."""
        self._last: float | None = None

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RedisSettings]:
        with closing(Link(url, timeout)) as link:
            counters = {
                text(key).removesuffix(":id")
                for key in KeySearch(link, "*:id", _counters(f"{DEFAULT_PREFIX}:")).more()
            }
            found = layouts(link, counters | likely_queues(link))
        return [
            RedisSettings(kind=cls.kind, url=url, prefix="" if prefix == DEFAULT_PREFIX else prefix)
            for prefix in prefixes(base for base, kind in found.items() if kind == cls.kind)
        ]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        last, self._last = self._last, None
        self._link.renew()
        self._roster.add(named)
        known = {self._prefix + name for name in self._queues}
        workers = workers_by_queue(self._link.get("CLIENT", "LIST"), known)
        self._find(workers or (), first=last is None)
        queues = [queue for _, queue in sorted(self._queues.items())]
        size = share(400, sum(queue.keys.is_busy for queue in queues), 2, MAX_LISTED)
        in_step(self._link, (queue.keys.fetch(now, size) for queue in queues))
        evicts = self._link.condition.evicts()
        readings = [
            q.read(now, last, None if workers is None else workers[self._prefix + q.name], evicts)
            for q in queues
        ]
        schedules = self._schedules(queues, now)
        self._last = now
        deleted = {queue.name for queue in queues if not queue.keys.added}
        notes = (_UNLISTED, *self._search.notes) if workers is None else self._search.notes
        reading = self._roster.reading(self._roster.retire(readings, now, deleted), notes)
        return structs.replace(reading, schedules=schedules)

    def _schedules(self, queues: list[BullQueue], now: float) -> SchedulerReading | None:
        return None

    def close(self) -> None:
        self._link.close()

    def _find(self, served: Iterable[str], first: bool) -> None:
        bases = {text(key).removesuffix(":id") for key in self._search.more()}
        bases |= likely_queues(self._link) if first else set()
        names = self._roster.worth_reading(
            self._names(bases), lambda name: unfinished_keys(self._prefix + name)
        )
        unknown = {
            self._prefix + name for name in {*names, *self._names(served)} - self._queues.keys()
        }
        for base, kind in layouts(self._link, unknown).items():
            if kind == self.kind:
                self._roster.admit([base.removeprefix(self._prefix)])
            else:
                self._others[base] = kind
        if self._others and not self._queues:
            base, kind = min(self._others.items())
            raise Unreadable(
                f'unrecognised layout: the keys of "{base}" are those of {NAMES[kind]}, '
                f'not {NAMES[self.kind]}; set kind = "{kind}"'
            )

    def _names(self, bases: Iterable[str]) -> list[str]:
        return [base.removeprefix(self._prefix) for base in bases if base.startswith(self._prefix)]

    def _new_queue(self, name: str) -> BullQueue:
        return BullQueue(name, Keys(self._link, self._prefix + name))


def _counters(prefix: str) -> list[str]:
    return [f"{prefix}{name}:id" for name in LIKELY_QUEUES]


class BullMqSource(BullSource):
    """BullMQ keeps Bull's keys and adds to them."""

    kind = "bullmq"

    def __init__(self, settings: RedisSettings, timeout: float) -> None:
        super().__init__(settings, timeout)
        self._schedulers: dict[str, JobSchedulers] = {}

    def _schedules(self, queues: list[BullQueue], now: float) -> SchedulerReading:
        self._schedulers = {
            q.name: self._schedulers.get(q.name)
            or JobSchedulers(self._link, self._prefix + q.name, q.name)
            for q in queues
        }
        steps = (self._schedulers[q.name].fetch(now, q.keys.events.scheduled) for q in queues)
        in_step(self._link, steps)
        found = self._schedulers.values()
        entries = tuple(entry for each in found for entry in each.entries)
        return SchedulerReading(
            "BullMQ", entries, tuple(run for each in found for run in each.runs)
        )
