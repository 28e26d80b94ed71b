"""When jobs arrive: evenly, by the working week, or as in a file of real arrivals."""

import csv
import math
from bisect import bisect_right
from collections import Counter
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from tests.yardstick.world import DAY, HOUR

MONDAY = 1_800_230_400.0
"""A Monday at midnight, UTC."""


class Even:
    peak = 1.0

    def level(self, at):
        return 1.0


class Waves:
    """A daily swing, with bursts on top."""

    peak = 1.0

    def __init__(self, random):
        self._low, self._shift = random.uniform(0.1, 0.4), random.uniform(0, DAY)
        self._burst_s, self._period_s = random.uniform(300, 900), random.uniform(HOUR, 4 * HOUR)

    def level(self, at):
        swing = (1 + math.sin(2 * math.pi * (at + self._shift) / DAY)) / 2
        base = self._low + (0.5 - self._low) * swing
        return 2 * base if at % self._period_s < self._burst_s else base


class OfficeHours:
    peak = 1.0

    def __init__(self, random):
        self._opens, self._hours = random.uniform(6, 10), random.uniform(8, 12)
        self._night = random.choice([0, 0, random.uniform(0.001, 0.05)])
        self._weekend = random.choice([0, random.uniform(0.02, 0.3)])
        self._edge_h = random.choice([0.01, random.uniform(0.3, 1.5)])

    def level(self, at):
        day, second = divmod((at - MONDAY) % (7 * DAY), DAY)
        inside = min(second / HOUR - self._opens, self._opens + self._hours - second / HOUR)
        level = min(1, max(0, inside / self._edge_h)) * (1 if day < 5 else self._weekend)
        return max(level, self._night)


class Spells:
    """Short spells of work, far apart."""

    peak = 1.0

    def __init__(self, random):
        gaps = [random.uniform(60, 600) * (1, 8)[index % 2] for index in range(2000)]
        self._edges = list(accumulate(gaps))

    def level(self, at):
        return 1.0 - bisect_right(self._edges, (at - MONDAY) % self._edges[-1]) % 2


class Trace:
    """A CSV file, repeated as often as needed. Its first column is a time.

    If the second column is called `value`, it is a count. Otherwise each row is one arrival.
    """

    def __init__(self, path):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            header, *rows = filter(any, csv.reader(file))
        times = [datetime.fromisoformat(row[0].strip()) for row in rows]
        monday = datetime.fromordinal(times[0].toordinal() - times[0].weekday())
        seconds = [(time.replace(tzinfo=None) - monday).total_seconds() for time in times]
        if header[1:2] == ["value"]:
            counts = {at: float(row[1]) for at, row in zip(seconds, rows, strict=True)}
        else:
            by_step = Counter(at // 10 * 10 for at in seconds)
            counts = {at: by_step[at] for at in range(int(min(by_step)), int(max(by_step)), 10)}
        self._times = sorted(counts)
        # Workers are sized for a level of 1, which few owners put at the highest peak ever.
        busy = sorted(counts.values())[int(0.99 * (len(counts) - 1))] or 1
        self._levels = [counts[at] / busy for at in self._times]
        self.peak = max(self._levels)
        span = self._times[-1] - self._times[0] + self._times[1] - self._times[0]
        # Whole weeks, where it has any, so that a Sunday stays a Sunday.
        self._span = span // (7 * DAY) * 7 * DAY or span

    def __deepcopy__(self, _):
        return self

    def level(self, at):
        first = self._times[0]
        offset = first + (at - MONDAY - first) % self._span
        return self._levels[bisect_right(self._times, offset) - 1]


class Arrivals:
    """Poisson arrivals of a world's tasks, at their rates times the level of a pattern."""

    def __init__(self, world, pattern):
        self._world, self.pattern = world, pattern
        self._era = 0
        self.restart()

    def restart(self):
        """Call this after a change to a rate or to the pattern."""
        self._era += 1
        for task in self._world.tasks:
            self._plan(task)

    def _plan(self, task):
        if task.rate:
            gap = self._world.random.expovariate(task.rate * self.pattern.peak)
            self._world.after(gap, self._arrive, task, self._era)

    def _arrive(self, task, era):
        world, pattern = self._world, self.pattern
        if era == self._era:
            if world.random.random() * pattern.peak <= pattern.level(world.now):
                world.enqueue(task)
            self._plan(task)
