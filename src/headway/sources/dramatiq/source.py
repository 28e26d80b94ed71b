"""Dramatiq on Redis. Every key starts with the namespace and a colon. Times are milliseconds.

<queue>                     list   ids that no worker has taken
<queue>.msgs                hash   id -> message, until it is acknowledged
__acks__.<worker>.<queue>   set    ids that a worker runs or has prefetched
<queue>.DQ.msgs             hash   id -> a message that is delayed or in back-off
<queue>.XQ, .XQ.msgs        zset   id -> when it died; and the hash of those messages
__heartbeats__              zset   worker or producer -> when it last called Redis

Dramatiq's own script is never called: even its size query writes. A read goes through: the
search for keys; counts; ids; the messages not seen before.
"""

import re
from collections.abc import Collection
from contextlib import closing

from headway.model.readings import Reading
from headway.sources.base import Source
from headway.sources.dramatiq.keys import Keys
from headway.sources.dramatiq.queue import DramatiqQueue
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Link, WritableRedisSettings, literal, scored, text
from headway.sources.redis.roster import RedisRoster
from headway.sources.redis.search import LIKELY_QUEUES, KeySearch
from headway.sources.sampling import share

HEARTBEATS = ":__heartbeats__"
MAX_WORKERS = 500
_MESSAGES = re.compile(r"(.+?)(?:\.[DX]Q)?\.msgs", re.DOTALL)


class DramatiqSettings(WritableRedisSettings, frozen=True, kw_only=True):
    prefix: str = "dramatiq"

    @property
    def namespace(self) -> str:
        return self.prefix.removesuffix(":") or "dramatiq"


class DramatiqSource(Source):
    settings_type = DramatiqSettings

    def __init__(self, settings: DramatiqSettings, timeout: float) -> None:
        self._namespace = settings.namespace
        self._link = BudgetedLink(settings.url, timeout)
        self._roster = RedisRoster(
            self._link, self._new_queue, settings.queues, workers_keep_delayed=True
        )
        self._queues = self._roster.queues
        likely = (f"{self._namespace}:{name}.msgs" for name in LIKELY_QUEUES)
        self._keys = KeySearch(self._link, f"{literal(self._namespace)}:*.msgs", likely)
        self._last_read_worked = False

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[DramatiqSettings]:
        with closing(Link(url, timeout)) as link:
            keys = sorted(
                {*map(text, KeySearch(link, f"*{HEARTBEATS}").more()), f"dramatiq{HEARTBEATS}"}
            )
            sizes = {key: link.ask("ZCARD", key) for key in keys}
            link.send()
        found = (key.removesuffix(HEARTBEATS) for key, size in sizes.items() if size.value)
        return [DramatiqSettings(kind="dramatiq", url=url, prefix=prefix) for prefix in found]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        continues, self._last_read_worked = self._last_read_worked, False
        self._link.renew()
        self._roster.add([*named, *self._search()])
        keys = [queue.keys for queue in self._queues.values()]

        busy = sum(any(each.counts) for each in keys)
        for each in keys:
            each.ask_counts(share(2000, busy, least=10, most=200))
        heartbeats = self._namespace + HEARTBEATS
        latest = self._link.ask("ZREVRANGE", heartbeats, 0, MAX_WORKERS - 1, "WITHSCORES")
        self._link.send()

        beats = {text(worker): at / 1000 for worker, at in scored(latest.value)}
        for each in keys:
            each.take_counts()
        workers = share(5000, sum(each.counts.taken > 0 for each in keys), 20, MAX_WORKERS)
        for each in keys:
            each.ask_ids({*each.taken.values(), *list(beats)[:workers]})
        self._link.send()

        for each in keys:
            each.ask_messages()
        self._link.send()

        for each in keys:
            each.take_messages()
        evicts = self._link.condition.evicts()
        queues = [
            queue.read(beats, now, continues, evicts) for _, queue in sorted(self._queues.items())
        ]
        self._last_read_worked = True
        unused = f'Dramatiq has not used the namespace "{self._namespace}" here: check `prefix`.'
        notes = self._keys.notes if beats else (unused, *self._keys.notes)
        return self._roster.reading(self._roster.retire(queues, now), notes)

    def close(self) -> None:
        self._link.close()

    def _search(self) -> list[str]:
        names = (text(key).removeprefix(f"{self._namespace}:") for key in self._keys.more())
        matches = map(_MESSAGES.fullmatch, names)
        return [match[1] for match in matches if match]

    def _new_queue(self, name: str) -> DramatiqQueue:
        return DramatiqQueue(name, Keys(self._link, self._namespace, name))
