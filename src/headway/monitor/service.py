"""Everything that `headway serve` runs besides HTTP, and what the routes may ask of it."""

import socket
import threading
from contextlib import suppress
from typing import Self

from headway.alerts.own_alarm import OWN_TARGET, OwnAlarm
from headway.config.load import Config
from headway.config.queues import limits_for
from headway.crons.service import CronService
from headway.incidents.actions import IncidentActions
from headway.model.status import QueueStatus, StatusDocument
from headway.monitor.cron_queues import CronQueues
from headway.monitor.document import current, status_document
from headway.monitor.election import RENEW_S, SKEW_S, TERM_S, Election
from headway.monitor.leader import Leader
from headway.plumbing.loop import Loop, join_all, problems_of
from headway.store.database import Store, StoreError
from headway.store.queues.history import History
from headway.store.queues.inbox import Inbox
from headway.store.queues.quarantine_orders import QuarantineOrders
from headway.store.queues.verdicts import published


class Service:
    def __init__(self, config: Config) -> None:
        self.config, server = config, config.server
        self.store = Store(server.store)
        self.inbox = Inbox(self.store)
        self.orders = QuarantineOrders(self.store)
        self.history = History(self.store)
        self.incidents = IncidentActions(self.store)
        self.crons = CronService(
            self.store,
            config.crons,
            redis_url=server.redis,
            ping_key=server.ping_key,
            find_queue=CronQueues(config, self.store).find,
        )
        self._lease_store = self.store.with_own_connections()
        self._election = Election(self._lease_store, f"{socket.gethostname()}, {server.listen}")
        self._leader: Leader | None = None
        self._changing = threading.Lock()
        # Apart, so that a slow start or stop of the leader's work cannot cost the lease.
        self._lease_loop = Loop("lease", self._keep_lease, pause=RENEW_S, patience=TERM_S)
        self._leader_loop = Loop("leader", self._follow_lease, pause=RENEW_S, patience=60)
        self._loops = [self._lease_loop, self._leader_loop]
        is_observed = limits_for(OWN_TARGET, config.queues, server.poll).mode == "observe"
        alarms = (
            OwnAlarm(channel, self.problems, server.link, hold=max(6 * server.poll, 3))
            for channel in ([] if is_observed else config.alerts.values())
        )
        self._alarms = [Loop("own alarm", a.step, pause=1) for a in alarms]

    def __enter__(self) -> Self:
        self.crons.start()
        for loop in (*self._loops, *self._alarms):
            loop.start(after_one_step=True)
        return self

    def __exit__(self, *_: object) -> None:
        for loop in (*self._alarms, *self._loops):
            loop.stop()
        join_all(self._loops, 3)
        with self._changing:
            if self._leader:
                self._leader.stop(deposed=not self.is_leader)
        with suppress(StoreError):
            self._election.resign()
        self.crons.stop()
        self._lease_store.close()
        self.store.close()

    @property
    def is_leader(self) -> bool:
        leader = self._leader
        return leader is not None and leader.term == self._election.term()

    def status(self, now: float) -> StatusDocument:
        crons, schedulers = self.crons.statuses(now), self.crons.schedulers(now)
        return status_document(published(self.store), crons, now, schedulers)

    def queues(self, now: float) -> StatusDocument:
        """The status of the queues and their sources alone."""
        return status_document(published(self.store), [], now)

    def queue(self, queue_id: str, now: float) -> QueueStatus | None:
        for verdicts in published(self.store, queue_id.partition("/")[0]):
            by_id = {queue.id: queue for queue in current(verdicts, now).queues}
            # While a source has never been read, any of its queues is unknown, not missing.
            return by_id.get(queue_id) or by_id.get(f"{verdicts.source.name}/*")
        return None

    def problems(self) -> list[str]:
        """What is wrong with Headway itself. Anybody may ask, so details are left to the log."""
        problems = problems_of([self._leader_loop, *self.crons.loops])
        if leader := self._leader:
            problems += leader.problems()
        if self._lease_loop.problem():
            problems.insert(0, "the store cannot be used; see the log")
        if (skew := self._election.skew) > SKEW_S:
            problems.append(f"this server's clock is about {skew:.0f} s from the leader's")
        return problems

    def _keep_lease(self) -> None:
        self._election.step()
        if self._election.term() != (self._leader.term if self._leader else None):
            self._leader_loop.wake()

    def _follow_lease(self) -> None:
        with self._changing:
            if self._leader and not self.is_leader:
                leader, self._leader = self._leader, None
                leader.stop(deposed=True)
            if not self._leader and (term := self._election.term()) is not None:
                leader = Leader(self.config, self.store, term, self.crons, self.problems)
                leader.start()
                self._leader = leader
