"""Puts Headway's real roster, tracker and diagnosis beside a simulated world."""

import math
import random

from msgspec import msgpack

from headway.diagnosis.verdict import diagnose
from headway.model.limits import Limit, Limits
from headway.model.samples import Sample
from headway.window.roster import Roster
from headway.window.tracker import Tracker
from tests.simulation.world import QUEUE, World

VIEWS = ("broker+sdk", "table+sdk", "table")
SLOWEST, FASTEST = 1 / 3600, 500


class Rig:
    """A random queue, with the limits that a sensible owner would give it."""

    def __init__(self, seed, view, *, completion="return", workers=None, slowest=SLOWEST):
        self.random = draw = random.Random(seed)
        self.view = view
        rate = math.exp(draw.uniform(math.log(slowest), math.log(FASTEST)))
        workers = workers or draw.randint(1, 4)
        slots = draw.randint(1, 8)
        run_s = min(draw.uniform(0.15, 0.7) * workers * slots / rate, 60)
        warn = max(3, run_s * draw.uniform(15, 30), 0.1 / rate)
        self.limits = Limits(
            poll=warn / draw.uniform(6, 12),
            wait=Limit(warn, warn * draw.uniform(2, 4)),
            run=Limit(max(warn, 35 * run_s), max(warn, 35 * run_s) * 3),
            completion=completion,
        )
        self.rate, self.capacity = rate, workers * slots / run_s
        self.world = World(
            draw,
            rate=rate,
            run_s=run_s,
            spread=draw.uniform(0.3, 1.2),
            workers=workers,
            slots=slots,
            backoff=warn * draw.uniform(0.05, 0.3),
        )
        self._roster = Roster((), self.world.now)
        self._tracker = Tracker(self.limits)
        self._stored, self._processes = [], {}
        self.verdicts = []

    def watch(self, seconds):
        """Let time pass, polling. Returns the last verdict."""
        end = self.world.now + seconds
        while self.world.now + self.limits.poll <= end + 1e-6:
            self._poll()
        return self.verdicts[-1][1]

    def watch_until(self, condition):
        while not condition():
            self._poll()

    def restart_monitor(self, seconds):
        """Go away, and come back knowing only what was stored."""
        self.world.advance(self.world.now + seconds)
        self.world.reading(is_table=True)
        stored = msgpack.decode(msgpack.encode(self._stored), type=list[Sample])
        self._tracker = Tracker(self.limits, stored)
        self._roster = Roster(self._processes.values(), self.world.now)

    def _poll(self):
        world, poll = self.world, self.limits.poll
        # Workers report on their own beat, up to a second before the source is read.
        end = world.now + poll
        world.advance(end - self.random.uniform(0, min(1, poll)))
        reports = world.reports()
        world.advance(end)
        if self.view.endswith("+sdk"):
            self._processes |= {p.report.process: p for p in self._roster.take(reports, end)}
        crew = self._roster.crews(self._roster.addresses())[QUEUE]
        reading = world.reading(is_table=self.view.startswith("table"))
        self._stored.append(self._tracker.observe(reading, crew, end))
        self.verdicts.append((end, diagnose(QUEUE, self._tracker.window, self.limits, end)))
