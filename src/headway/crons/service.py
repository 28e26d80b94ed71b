"""What every server does for crons, and their statuses."""

from collections.abc import Collection, Mapping

from headway.crons.board import Board, status_of
from headway.crons.ledger import Ledger
from headway.crons.on_killed import OnKilledRunner
from headway.crons.scheduled import queues
from headway.crons.scheduled import status as scheduler_status
from headway.crons.scheduled.intake import Intake
from headway.crons.settings import CronSettings
from headway.model.cron_status import CronStatus
from headway.model.schedulers import SchedulerStatus
from headway.plumbing.loop import Loop, join_all
from headway.sdk.cron.protocol import is_name
from headway.store.crons import schedulers as stored_schedulers
from headway.store.crons import survey
from headway.store.database import Store

STUCK_S = 30.0


class CronService:
    def __init__(
        self,
        store: Store,
        crons: Mapping[str, CronSettings],
        *,
        redis_url: str | None,
        ping_key: str | None,
        find_queue: queues.FindQueue = queues.unwatched,
    ) -> None:
        self._on_killed_loop = Loop("on_killed", self._start_on_killed, patience=STUCK_S)
        self.ledger = Ledger(store, crons, redis_url, self.wake_on_killed, find_queue)
        self.intake = Intake(self.ledger)
        self._board = Board(self.ledger)
        self.ping_key = ping_key
        self._on_killed = OnKilledRunner(self.ledger)
        self.loops = [self._on_killed_loop]
        if redis := self.ledger.redis:  # Only a pulse ends a fault, on a follower too.
            pause = self.ledger.pulse_s
            self.loops.append(Loop("Redis pulse", redis.pulse, pause=pause, patience=STUCK_S))

    def start(self) -> None:
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        for loop in self.loops:
            loop.stop()
        join_all(self.loops, 5)
        self._on_killed.wait(5)
        if self.ledger.redis:
            self.ledger.redis.close()

    def wake_on_killed(self) -> None:
        self._on_killed_loop.wake()

    def statuses(self, now: float, only: Collection[str] | None = None) -> list[CronStatus]:
        return self._board.statuses(now, only)

    def status(self, name: str, now: float) -> CronStatus | None:
        """None if there is no such cron. The name may be any text."""
        return status_of(self.ledger, name, now) if is_name(name) else None

    def schedulers(self, now: float) -> list[SchedulerStatus]:
        return scheduler_status.statuses(self.ledger, now)

    def forget_scheduler(self, name: str, now: float) -> bool:
        """With its entries. False if there is no such scheduler. The name may be any text."""
        if not is_name(name):
            return False
        with self.ledger.store.write() as db:
            found = stored_schedulers.lock(db, name)
            stored_schedulers.drop(db, name)
        return found is not None

    def forget_cron(self, name: str, now: float) -> None:
        """One that has registered itself. Its runs stay, and its next run brings it back."""
        with self.ledger.store.write() as db:
            survey.unregister(db, [name])

    def _start_on_killed(self) -> float:
        return 0.5 if self._on_killed.start_due() else 30.0
