"""Celery on Redis. Every key starts with the prefix.

_kombu.binding.<exchange>   set     routing key, pattern and queue, joined by the separator
<queue>, <queue><sep><n>    lists   messages that no worker has taken, one list a priority step
unacked                     hash    delivery tag -> a message that a worker holds
unacked_index               zset    delivery tag -> when the worker took it
headway.canary.<queue>      list    present while a canary is out
headway.dead.<queue>        list    quarantined messages

A read goes through: the search for keys; bindings; lengths; samples; newly held messages.
"""

from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial

from headway.model.readings import Reading
from headway.sources.base import Source
from headway.sources.celery.bindings import Bindings, find_apps
from headway.sources.celery.queue import CeleryQueue
from headway.sources.celery.settings import CelerySettings
from headway.sources.celery.unacked import Unacked
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Link
from headway.sources.redis.roster import RedisRoster
from headway.sources.sampling import share


class CelerySource(Source):
    settings_type = CelerySettings

    def __init__(self, settings: CelerySettings, timeout: float) -> None:
        self._settings = settings
        self._link = BudgetedLink(settings.url, timeout)
        self._bindings = Bindings(self._link, settings)
        self._unacked = Unacked(self._link, settings)
        make = partial(CeleryQueue, self._link, settings)
        self._roster = RedisRoster(self._link, make, settings.queues, workers_keep_delayed=True)
        self._queues = self._roster.queues
        self._last_read_worked = False

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[CelerySettings]:
        with closing(Link(url, timeout)) as link:
            return list(find_apps(link, url))

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        continues, self._last_read_worked = self._last_read_worked, False
        self._link.renew()
        self._bindings.look_for_more()
        self._bindings.ask()
        self._link.send()
        self._bindings.take()
        self._roster.add(named)
        self._roster.admit(
            self._roster.worth_reading(self._bindings.queues, self._settings.possible_keys)
        )

        for queue in self._queues.values():
            queue.ask_sizes()
        self._link.send()

        self._unacked.ask()
        busy = sum(any(e.holds_messages for e in q.lists) for q in self._queues.values())
        for queue in self._queues.values():
            queue.ask_samples(share(1000, busy, least=2, most=250))
        self._link.send()

        self._unacked.take(now, self._bindings.queue_of)
        # Eviction can take a binding and leave its list to the workers.
        is_flushed = self._bindings.were_flushed and not self._link.condition.evicts()
        queues = [
            queue.read(self._unacked, now, continues, is_flushed)
            for _, queue in sorted(self._queues.items())
        ]
        # A held message may name a queue whose lists were not read: that one starts next time.
        self._roster.add(self._unacked.by_queue)
        self._last_read_worked = True
        return self._roster.reading(self._roster.retire(queues, now), self._notes())

    def close(self) -> None:
        self._link.close()

    def _notes(self) -> Iterator[str]:
        yield from self._bindings.search.notes
        if self._bindings.other_separator:
            yield "Some queues are bound with another separator: set `sep` as in the application."
        if self._unacked.unindexed:
            yield "Workers hold messages that are not in the index: set `unacked_index_key`."
        if count := self._unacked.malformed:
            yield f"Messages that workers hold and that could not be understood: {count}."
