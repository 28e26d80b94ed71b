"""Days of a simulated queue with a peak at noon, watched by the real monitor and stored."""

import math
import random
from collections import namedtuple

from msgspec import msgpack

from headway.config.load import Config
from headway.config.queues import limits_for
from headway.config.server import ServerSettings
from headway.diagnosis.verdict import diagnose
from headway.incidents.book import Book
from headway.incidents.readings import of_queue
from headway.store.queues.history import History
from headway.store.queues.tables import queues, samples
from headway.window.roster import Roster
from headway.window.tracker import Tracker
from tests.simulation.world import QUEUE, START, Ending, World

ID = f"shop/{QUEUE}"
HOUR, DAY = 3600, 86400
MIDNIGHT = START - START % DAY + DAY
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
        self.samples, self._view = [], view
        self.world = world = World(
            random.Random(seed), rate=0, run_s=4, spread=0.5, workers=1, slots=2, backoff=60
        )
        world.now = world.workers[0].reported_at = MIDNIGHT
        for day in range(math.ceil(days)):
            for minute, load in ((0, 0.04), (480, 0.2), (730, 1.5), (740, 0.2), (1200, 0.04)):
                world.at(MIDNIGHT + day * DAY + 60 * minute, world.set_rate, load * CAPACITY)
        for each in faults:
            world.at(each.since, getattr(self, f"_{each.kind}"), True)
            world.at(each.until, getattr(self, f"_{each.kind}"), False)

    def _stall(self, on):
        self.world.workers[0].takes_jobs = not on
        self.world.enqueue()

    def _dependency(self, on):
        refused = Ending(0.1, "ConnectionRefusedError", "mail-api")
        self.world.ending = (lambda *_: refused) if on else self.world.success

    def _slowdown(self, on):
        self.world.run_s = 40 if on else 4

    def _burst(self, on):
        for _ in range(60 * on):
            self.world.enqueue()

    def polls(self):
        """Yield the reading of each poll, as the monitor would weigh it."""
        world, limits = self.world, self.limits
        roster, tracker = Roster((), world.now), Tracker(limits)
        while (now := world.now + limits.poll) <= self.end:
            world.advance(now)
            if self._view.endswith("+sdk"):
                roster.take(world.reports(), now)
            crew = roster.crews(roster.addresses())[QUEUE]
            reading = world.reading(is_table=self._view.startswith("table"))
            self.samples.append(tracker.observe(reading, crew, now))
            yield now, of_queue(diagnose(ID, tracker.window, limits, now), limits)

    def record(self, store):
        """Watch in observe mode, and leave the samples and incidents that a monitor would."""
        cases = {}
        with store.write() as db:
            book = None
            for now, reading in self.polls():
                case = cases.get(ID)
                if reading.problem or book is None or case.problem or case.troubled_since:
                    book = Book(db, cases, lambda _: True, now)
                    book.take([reading])
                    cases = book.cases
        save(store, ID, self.samples)
        History(store).roll_up(self.end + 1)
        return self


def save(store, queue_id, polls):
    with store.write() as db:
        key = db.scalar(queues.insert().returning(queues.c.key), {"id": queue_id})
        rows = [{"queue": key, "step": 0, "at": s.at, "body": msgpack.encode(s)} for s in polls]
        db.execute(samples.insert(), rows)
