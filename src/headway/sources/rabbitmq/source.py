"""One virtual host of RabbitMQ, through the management API. It never takes a message to look.

GET /api/overview        whether the broker keeps message counters
GET /api/vhosts          only where the settings name none
GET /api/queues/VHOST    counts, counters and consumers, 500 queues a page
GET /api/bindings/VHOST  only if a queue has a dead-letter exchange: where that leads
GET /api/whoami          to time a request that is no work

A read is that and one request for each page. The others are repeated once a minute.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from fnmatch import fnmatchcase

from headway.model.readings import Reading
from headway.sources.base import Source, Unreadable
from headway.sources.celery.dead import FAILED
from headway.sources.rabbitmq.api import Api
from headway.sources.rabbitmq.layout import CANARY, CELERY_OWN, families, is_celerys
from headway.sources.rabbitmq.listing import Binding, Row, list_bindings, list_queues
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.sources.rabbitmq.settings import RabbitSettings

REFRESH_S = 60.0


class RabbitSource(Source):
    settings_type = RabbitSettings

    def __init__(self, settings: RabbitSettings, timeout: float) -> None:
        self._settings = settings
        self._api = Api(settings, timeout)
        self._vhost: str | None = None
        self._counted = True
        self._refreshed_at = 0.0
        self._bindings: list[Binding] = []
        self._bindings_for: set[str] = set()
        self._celery = settings.kind == "celery"
        self._served: set[str] = set()
        self._has_read = False
        self._blank_since: dict[str, float] = {}
        self._queues: dict[str, RabbitQueue] = {}

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RabbitSettings]:
        """A source for each virtual host, so that a queue's name is the one its workers use."""
        settings = RabbitSettings(kind="rabbitmq", url=url)
        with closing(Api(settings, timeout)) as api:
            api.overview()
            if api.given_vhost:
                return [settings] if api.has_queues(api.given_vhost) else []
            used = [vhost for vhost in api.vhosts() if api.has_queues(vhost)]
        return [RabbitSettings(kind="rabbitmq", url=url, vhost=vhost) for vhost in used]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        try:
            everything = self._fetch(now)
        except Unreadable:
            self._refreshed_at = 0.0
            for queue in self._queues.values():
                queue.interrupt()
            raise
        wanted = {*named, *self._settings.queues}
        self._celery |= is_celerys(everything)
        rows = {name: row for name, row in everything.items() if name in wanted or _is_lasting(row)}
        self._served.update(name for name, row in rows.items() if row.consumers)
        self._served &= rows.keys()
        served = self._served.union(self._settings.queues)
        found = families(rows, self._bindings, served, self._settings.dead_letters)
        # A queue that is deleted stays, as empty. One that turns out to be part of another goes.
        names = {*found, *(name for name in (*wanted, *self._queues) if name not in everything)}
        names -= self._newborn(rows, now)
        self._queues = {
            name: self._queues.get(name) or RabbitQueue(name, self._settings.lag)
            for name in sorted(names)
            if not any(fnmatchcase(name, pattern) for pattern in self._settings.ignore)
        }
        queues = tuple(
            queue.read(found[name], rows, self._celery, self._counted, now)
            if name in found
            else queue.absent(now)
            for name, queue in self._queues.items()
        )
        return Reading(queues, tuple(self._notes(everything)))

    def close(self) -> None:
        self._api.close()

    def _fetch(self, now: float) -> dict[str, Row]:
        if refresh := abs(now - self._refreshed_at) >= REFRESH_S:
            overview = self._api.overview()
            self._counted = overview.rates_mode != "none" and not overview.disable_stats
            self._refreshed_at = now
        self._vhost = self._vhost or self._api.choose_vhost()
        rows = list_queues(self._api, self._vhost)
        lasting = {name for name, row in rows.items() if _is_lasting(row)}
        if refresh or lasting != self._bindings_for:
            needed = any(row.option("dead-letter-exchange") for row in rows.values())
            self._bindings = list_bindings(self._api, self._vhost) if needed else []
            self._bindings_for = lasting
        return rows

    def _newborn(self, rows: Mapping[str, Row], now: float) -> set[str]:
        """A new queue has no counts for a moment. That is no reason to call it unknown."""
        blank = (name for name, row in rows.items() if row.messages_ready is None and row.is_up)
        since = now if self._has_read else 0.0
        self._blank_since = {name: self._blank_since.get(name, since) for name in blank}
        self._has_read = True
        young = {name for name, at in self._blank_since.items() if now - at < self._settings.lag}
        return young - self._queues.keys()

    def _notes(self, rows: Mapping[str, Row]) -> Iterator[str]:
        if not self._api.given_vhost:
            yield f'Only the virtual host "{self._vhost}" is read. Set `vhost` for another.'
        if not self._counted:
            yield "The broker keeps no message counters, so rates and most ages are unknown."
        if streams := [name for name, row in rows.items() if row.type == "stream"]:
            yield f"Streams keep what has been read, and are left out: {', '.join(streams[:10])}."
        if delayed := sum(
            r.messages_ready or 0 for r in rows.values() if "celery_delayed_" in r.name
        ):
            yield f"Tasks in Celery's delay queues, which all queues share: {delayed:,}."
        for name, dead in self._settings.dead_letters.items():
            for missing in {name, dead} - rows.keys():
                yield f'`dead_letters` names "{missing}", and there is no such queue.'


def _is_lasting(row: Row) -> bool:
    """Reply and event queues come and go with their clients, and are no backlog of work."""
    transient = row.exclusive or row.auto_delete or CELERY_OWN.search(row.name)
    return not (transient or row.type == "stream" or row.name.startswith((CANARY, FAILED)))
