"""All that only the leader does, for one term. Once that is over, the store refuses its writes."""

import time
from collections.abc import Callable

from headway.alerts.heartbeat import Heartbeat
from headway.config.load import Config
from headway.crons.service import CronService
from headway.crons.sweep import Sweeper
from headway.engine.policy import TASK_KEPT_S
from headway.incidents.actions import IncidentActions
from headway.monitor.alerting import Alerting
from headway.monitor.queues import QueueMonitor
from headway.plumbing.loop import Loop, join_all, problems_of
from headway.store.database import Store
from headway.store.queues import baselines
from headway.store.queues.history import History

FIRST_POLL_S = 2.0
"""How long a new leader waits for the sources, so that the first request gets real verdicts."""
LAST_DELIVERY_S = 2.0


class Leader:
    def __init__(
        self,
        config: Config,
        store: Store,
        term: int,
        crons: CronService,
        problems: Callable[[], list[str]],
    ) -> None:
        """Raises StoreError."""
        self.term = term
        store = store.fenced(term)
        history, actions = History(store), IncidentActions(store)
        self._alerting = Alerting(config, store, crons)
        self._queues = QueueMonitor(config, store, history, self._alerting.hand)
        self._sweeper = Sweeper(crons, store, config.server.sweep)

        def prune() -> None:
            actions.prune(time.time())
            baselines.prune(store, time.time() - TASK_KEPT_S)

        self._loops = [
            Loop(
                "polling",
                self._queues.step,
                patience=config.server.poll + 30,
                at_end=self._queues.save_baselines,
            ),
            Loop("baselines", self._queues.memory.seed, patience=900),
            Loop("history", lambda: history.roll_up(time.time()), pause=60, patience=900),
            Loop("tasks", lambda: self._queues.work.tidy(time.time()), pause=60, patience=900),
            Loop("incidents", self._alerting.step, patience=60),
            Loop("pruning", prune, pause=3600, patience=900),
        ]
        self._senders = [sender.loop for sender in self._alerting.senders.values()]
        if url := config.server.heartbeat_url:
            beat, pause = Heartbeat(url, problems), min(12 * config.server.poll, 60)
            self._senders.append(Loop("heartbeat", beat.step, pause=pause))

    def start(self) -> None:
        self._queues.start(FIRST_POLL_S)
        # Last to start and first to stop: it takes itself to be hearing beats while it runs.
        self._sweeper.start()
        for loop in (*self._loops, *self._senders):
            loop.start()

    def stop(self, *, deposed: bool) -> None:
        """One that is deposed leaves its canaries, which may be the next leader's by now."""
        self._sweeper.stop()
        for loop in (*self._loops, *self._senders):
            loop.stop()
        self._queues.stop(take_back=not deposed)
        if not deposed:
            join_all([*self._sweeper.loops, *self._loops], 5)
            # A message under way gets a moment to be marked as sent, but a receiver may hang.
            join_all(self._senders, LAST_DELIVERY_S)

    def problems(self) -> list[str]:
        return problems_of([*self._sweeper.loops, *self._loops, *self._senders])
