"""Everything that `headway serve` runs besides HTTP, and what the routes may ask of it."""

import time
from typing import Self

from headway.config.load import Config
from headway.crons.supervisor import Supervisor
from headway.incidents.desk import Desk
from headway.model.status import QueueStatus, StatusDocument
from headway.monitor.document import current, status_document
from headway.monitor.loop import Loop
from headway.monitor.recorder import Recorder
from headway.store.database import Store
from headway.store.history import History
from headway.store.inbox import Inbox
from headway.store.verdicts import published

FIRST_POLL_S = 2.0
"""How long start-up waits for the sources, so that the first request gets real verdicts."""


class Service:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.server.store)
        self.inbox = Inbox(self.store)
        self.history = History(self.store)
        self.incidents = Desk(self.store)
        self.crons = Supervisor(
            self.store,
            config.crons,
            redis_url=config.server.redis,
            sweep=config.server.sweep,
            ping_key=config.server.ping_key,
        )
        self._recorder = Recorder(config, self.store, self.inbox, self.history)
        self._loops = [
            Loop("polling", self._recorder.step, pause=0, patience=config.server.poll + 30),
            Loop("history", lambda: self.history.roll_up(time.time()), pause=60, patience=900),
        ]

    def __enter__(self) -> Self:
        self.crons.start()
        self._recorder.start(FIRST_POLL_S)
        for loop in self._loops:
            loop.start()
        return self

    def __exit__(self, *_: object) -> None:
        for loop in self._loops:
            loop.stop()
        self._recorder.stop()
        for loop in self._loops:
            loop.join(3)
        self.crons.stop()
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
        problems = [problem for loop in self._loops if (problem := loop.problem())]
        if self.crons.problem():
            problems.append("the cron sweep is failing; see the log")
        return problems
