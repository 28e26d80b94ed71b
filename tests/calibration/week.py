"""Days of a simulated queue with a peak at noon, watched by the real monitor and stored."""

import math
import random
from collections import namedtuple

from headway.config.load import Config
from headway.config.queues import limits_for
from headway.config.server import ServerSettings
from headway.incidents.assessments import of_queue
from headway.incidents.open_incidents import OpenIncidents
from headway.store.queues.history import History
from tests.support.history import add_polls
from tests.yardstick.monitor import ID, Monitor
from tests.yardstick.traffic import MONDAY as MIDNIGHT
from tests.yardstick.traffic import Arrivals, Even
from tests.yardstick.views import View
from tests.yardstick.world import DAY, HOUR, Task, Trouble, World

CAPACITY = 0.5

Fault = namedtuple("Fault", "kind since until")


def fault(kind, day, hour, minutes):
    since = MIDNIGHT + day * DAY + hour * HOUR
    return Fault(kind, since, since + 60 * minutes)


class Days:
    """Two slots and jobs of 4 s. From 12:10 to 12:20 half again as much arrives as they can do."""

    def __init__(self, days, faults=(), *, entries=None, poll=20.0, view="table", seed=1):
        self.config = Config(ServerSettings(poll=poll), queues=entries or {})
        self.limits = limits_for(ID, self.config.queues, poll)
        self.end = MIDNIGHT + days * DAY
        self.samples, draw = [], random.Random(seed)
        self._view = View(view, draw)
        self._task = Task("send_mail", 0, 4, dependency="mail-api")
        self.world = world = World(
            draw, MIDNIGHT, [self._task], slots=2, prefetch=0, late_acks=False
        )
        world.traffic = Arrivals(world, Even())
        world.start_worker()
        for day in range(math.ceil(days)):
            for minute, load in ((0, 0.04), (480, 0.2), (730, 1.5), (740, 0.2), (1200, 0.04)):
                world.after(day * DAY + 60 * minute, self._set_load, load)
        for each in faults:
            world.after(each.since - MIDNIGHT, getattr(self, f"_{each.kind}"), True)
            world.after(each.until - MIDNIGHT, getattr(self, f"_{each.kind}"), False)

    def _set_load(self, load):
        self._task.rate = load * CAPACITY
        self.world.traffic.restart()

    def _stall(self, on):
        self.world.workers[0].frozen = on
        self.world.enqueue(self._task)

    def _dependency(self, on):
        how = {"dependency": "mail-api", "attempts": math.inf, "backoff": 60, "run_share": 0.025}
        self._task.troubles = [Trouble(1, "ConnectionRefusedError", **how)] * on

    def _slowdown(self, on):
        self._task.run_s = 40 if on else 4

    def _burst(self, on):
        if on:
            self.world.enqueue(self._task, 60)

    def polls(self):
        """Yield the assessment of each poll, as the monitor would make it."""
        world, view = self.world, self._view
        monitor = Monitor(view.source.kind, self.config.queues, self.limits.poll, world.now)
        while (now := world.now + self.limits.poll) <= self.end:
            world.advance(now)
            reports = view.reports(world)
            verdict = monitor.poll(view.read(world), reports, now)
            self.samples.append(monitor.stored[-1])
            yield now, of_queue(verdict, self.limits)

    def record(self, store):
        """Watch in observe mode, and leave the samples and incidents that a monitor would."""
        cases = {}
        with store.write() as db:
            book = None
            for now, reading in self.polls():
                case = cases.get(ID)
                if reading.problem or book is None or case.problem or case.troubled_since:
                    book = OpenIncidents(db, cases, lambda _: True, now)
                    book.take([reading])
                    cases = book.states
        save(store, ID, self.samples)
        History(store).roll_up(self.end + 60)
        return self


def save(store, queue_id, polls):
    add_polls(History(store), ({queue_id: sample} for sample in polls))
