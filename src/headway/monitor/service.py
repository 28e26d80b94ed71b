"""Everything that `headway serve` runs besides HTTP, and what the routes may ask of it."""

import math
import time
from typing import Self

from headway.alerts.heartbeat import Heartbeat
from headway.config.load import Config
from headway.crons.supervisor import Supervisor
from headway.incidents.desk import Desk
from headway.model.status import QueueStatus, StatusDocument
from headway.monitor.alerting import Alerting
from headway.monitor.document import current, status_document
from headway.monitor.loop import Loop
from headway.monitor.recorder import Recorder
from headway.store.database import Store
from headway.store.history import History
from headway.store.inbox import Inbox
from headway.store.quarantine_orders import OrderBook
from headway.store.verdicts import published

FIRST_POLL_S = 2.0
"""How long start-up waits for the sources, so that the first request gets real verdicts."""
LAST_DELIVERY_S = 2.0


class Service:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.server.store)
        self.inbox = Inbox(self.store)
        self.orders = OrderBook(self.store)
        self.history = History(self.store)
        self.incidents = Desk(self.store)
        self.crons = Supervisor(
            self.store,
            config.crons,
            redis_url=config.server.redis,
            sweep=config.server.sweep,
            ping_key=config.server.ping_key,
        )
        self._alerting = Alerting(config, self.store, self.crons)
        self._recorder = Recorder(config, self.store, self.inbox, self.history, self._alerting.hand)
        self._loops = [
            Loop("polling", self._recorder.step, pause=0, patience=config.server.poll + 30),
            Loop("history", lambda: self.history.roll_up(time.time()), pause=60, patience=900),
            Loop("incidents", self._alerting.step, pause=0, patience=60),
            Loop("pruning", lambda: self.incidents.prune(time.time()), pause=3600, patience=900),
        ]
        self._senders = [
            Loop("alerts", courier.step, pause=0, patience=config.alerts[name].longest_attempt + 60)
            for name, courier in self._alerting.couriers.items()
        ]
        if url := config.server.heartbeat_url:
            beat, pause = Heartbeat(url, self.problems), min(12 * config.server.poll, 60)
            self._senders.append(Loop("heartbeat", beat.step, pause=pause, patience=math.inf))

    def __enter__(self) -> Self:
        self._recorder.start(FIRST_POLL_S)
        # Last to start and first to stop: it takes itself to be hearing beats while it runs.
        self.crons.start()
        for loop in (*self._loops, *self._senders):
            loop.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crons.stop()
        for loop in (*self._loops, *self._senders):
            loop.stop()
        self._recorder.stop()
        for loop in self._loops:
            loop.join(3)
        for courier in self._alerting.couriers.values():
            courier.wake()
        # A message under way gets a moment to be marked as sent, but a receiver may hang.
        deadline = time.monotonic() + LAST_DELIVERY_S
        for loop in self._senders:
            loop.join(max(0.0, deadline - time.monotonic()))
        self.store.close()

    def status(self, now: float) -> StatusDocument:
        return status_document(published(self.store), self.crons.statuses(now), now)

    def queue(self, queue_id: str, now: float) -> QueueStatus | None:
        for verdicts in published(self.store, queue_id.partition("/")[0]):
            by_id = {queue.id: queue for queue in current(verdicts, now).queues}
            # While a source has never been read, any of its queues is unknown, not missing.
            return by_id.get(queue_id) or by_id.get(f"{verdicts.source.name}/*")
        return None

    def problems(self) -> list[str]:
        """What is wrong with Headway itself. Anybody may ask, so details are left to the log."""
        problems = [
            problem for loop in (*self._loops, *self._senders) if (problem := loop.problem())
        ]
        if self.crons.problem():
            problems.append("the cron sweep is failing; see the log")
        return problems
