"""One virtual host of RabbitMQ, through the management API. It never takes a message to look.

GET /api/overview        whether the broker keeps message counters
GET /api/vhosts          only where the settings name none
GET /api/queues/VHOST    counts, counters and consumers, 500 queues a page
GET /api/bindings/VHOST  only if a queue has a dead-letter exchange: where that leads
GET /api/policies/VHOST  only if a queue names its policy and does not give its definition
GET /api/whoami          to time a request that is no work

A read is that, /api/health/checks/alarms and one request for each page. The others are repeated
once a minute. It may also ask for the consumers of a few single queues.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from typing import Any

from headway.model.losses import BrokerTrouble
from headway.model.readings import Reading
from headway.sources.base import Source, Unreadable
from headway.sources.celery.dead import FAILED
from headway.sources.rabbitmq.alarms import list_alarms
from headway.sources.rabbitmq.api import Api, Refusal
from headway.sources.rabbitmq.consumers import ask_about
from headway.sources.rabbitmq.layout import CANARY, CELERY_OWN, families, is_celerys
from headway.sources.rabbitmq.listing import (
    Binding,
    Row,
    list_bindings,
    list_policies,
    list_queues,
    with_policy,
)
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.sources.rabbitmq.settings import RabbitSettings
from headway.sources.roster import Roster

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
        self._policies: dict[str, dict[str, Any]] = {}
        self._alarms: tuple[BrokerTrouble, ...] | None = ()
        """None if the API would not tell."""
        self._roster = Roster(
            lambda name: RabbitQueue(name, settings.lag, settings.consumer_timeout)
        )
        self._queues = self._roster.queues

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
        names = {
            n for n in names if not any(fnmatchcase(n, glob) for glob in self._settings.ignore)
        }
        for name in self._queues.keys() - names:
            self._roster.remove(name)
        self._roster.admit(names)
        self._roster.add(names & wanted)
        queues = [
            queue.read(found[name], rows, self._celery, self._counted, now)
            if name in found
            else queue.absent(now)
            for name, queue in sorted(self._queues.items())
        ]
        kept = self._roster.retire_deleted(queues, now, names - found.keys())
        return Reading(kept, tuple(self._notes(everything)), troubles=self._alarms or ())

    def close(self) -> None:
        self._api.close()

    def _fetch(self, now: float) -> dict[str, Row]:
        if refresh := abs(now - self._refreshed_at) >= REFRESH_S:
            overview = self._api.overview()
            self._counted = overview.rates_mode != "none" and not overview.disable_stats
            self._refreshed_at = now
        self._vhost = self._vhost or self._api.choose_vhost()
        rows = list_queues(self._api, self._vhost)
        if refresh and any(r.policy and not r.effective_policy_definition for r in rows.values()):
            with suppress(Refusal):
                self._policies = list_policies(self._api, self._vhost)
        rows = {name: with_policy(row, self._policies) for name, row in rows.items()}
        lasting = {name for name, row in rows.items() if _is_lasting(row)}
        if refresh or lasting != self._bindings_for:
            needed = any(row.option("dead-letter-exchange") for row in rows.values())
            self._bindings = list_bindings(self._api, self._vhost) if needed else []
            self._bindings_for = lasting
        if refresh or self._alarms is not None:
            self._alarms = None
            with suppress(Refusal):
                self._alarms = list_alarms(self._api)
        self._ask_about_consumers(self._vhost, rows, now)
        return rows

    def _ask_about_consumers(self, vhost: str, rows: Mapping[str, Row], now: float) -> None:
        doubts = {name: q.doubts for name, q in self._queues.items() if q.doubts and name in rows}
        most = (rows[name] for name in sorted(doubts, key=lambda name: -doubts[name]))
        for name, consumers in ask_about(self._api, vhost, most, now).items():
            self._queues[name].consumers = consumers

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
        if self._alarms is None:
            yield "The API does not give its health checks, so memory and disk alarms are not seen."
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
