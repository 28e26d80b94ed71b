"""An autoscaler that follows `slots_needed`, as KEDA does, in a closed loop with the world."""

import math
import random
from collections import deque

import pytest

from tests.yardstick import traffic
from tests.yardstick.monitor import Monitor
from tests.yardstick.views import View
from tests.yardstick.world import MINUTE, Task, Trouble, World

SLOTS, BOOT_S, CALM_S = 2, 30, 5 * MINUTE


class Loop:
    def __init__(self, view, seed, rate=1.0, run_s=3.0):
        draw = random.Random(seed)
        self.task, self.view = Task("send", rate, run_s, 0.5, "mail-api"), View(view, draw)
        how = {"slots": SLOTS, "prefetch": self.view.prefetch, "late_acks": False}
        self.world = world = World(draw, traffic.MONDAY, [self.task], **how)
        world.traffic = traffic.Arrivals(world, traffic.Even())
        self.monitor = Monitor(self.view.source.kind, {}, 5, world.now)
        self._wanted = deque([1], maxlen=CALM_S // 5)

    def run(self, minutes):
        """Returns `slots_needed` and the longest wait at each poll."""
        world, seen = self.world, []
        for _ in range(minutes * 12):
            world.advance(world.now + 5)
            reports = self.view.reports(world)
            needed = self.monitor.poll(self.view.read(world), reports, world.now).slots_needed
            seen.append((needed or 0, world.oldest_wait_s))
            self._wanted.append(1 if needed is None else math.ceil(needed / SLOTS))
            wanted = max(self._wanted)
            for _ in range(wanted - len(world.listening) - world.booting):
                world.start_worker(BOOT_S)
            for worker in world.listening[wanted:]:
                world.stop_worker(worker)
        return tuple(zip(*seen, strict=True))

    def set_rate(self, rate):
        self.task.rate = rate
        self.world.traffic.restart()


@pytest.mark.parametrize("view", ["celery+sdk", "table"])
def test_the_slots_follow_demand_up_and_down_to_none(view):
    loop = Loop(view, 1)
    for rate in (1, 5, 0.5):
        loop.set_rate(rate)
        assert max(loop.run(10)[1]) < 2 * MINUTE
        needed, waits = loop.run(5)
        load = rate * loop.task.run_s
        assert load <= sum(needed) / len(needed) <= 1.5 * load + 1
        assert max(waits) < 30
    loop.set_rate(0)
    loop.run(17)
    assert not loop.world.listening
    loop.world.enqueue(loop.task)
    loop.run(1)
    assert (loop.world.backlog, loop.monitor.messages) == (0, [])


def test_a_burst_is_cleared_before_the_critical_wait_without_a_wild_overshoot():
    loop = Loop("celery+sdk", 2)
    loop.run(10)
    loop.world.enqueue(loop.task, 2000)
    needed, waits = loop.run(8)
    assert max(waits) < 5 * MINUTE
    assert max(needed) < 60


def refuse(loop):
    loop.task.troubles = [Trouble(1, "Refused", "a.py:1", "mail-api", attempts=25, backoff=5)]


def hang(loop):
    loop.task.troubles = [Trouble(1, "", dependency="mail-api", run_share=math.inf)]


def time_out(loop):
    loop.task.troubles = [Trouble(1, "Timeout", "a.py:1", "mail-api", attempts=9, run_share=10)]


def slow_down(loop):
    loop.task.run_s *= 20


def poison(loop):
    trouble = Trouble(1, "ValueError", attempts=math.inf, backoff=0.1)
    loop.world.enqueue(Task("odd", 0, 3.0, troubles=[trouble]))


def kill_workers(loop):
    trouble = Trouble(1, "", backoff=5, run_share=0.1, kills_worker=True)
    loop.world.enqueue(Task("odd", 0, 3.0, troubles=[trouble]))


def limit_rate(loop):
    loop.task.starts_per_s = 0.2


@pytest.mark.parametrize("seed", [3, 4])
@pytest.mark.parametrize(
    "fault", [refuse, hang, time_out, slow_down, poison, kill_workers, limit_rate]
)
def test_the_slots_do_not_rise_for_what_more_workers_cannot_mend(fault, seed):
    loop = Loop("celery+sdk", seed)
    loop.run(5)
    usual = max(loop.run(10)[0])
    fault(loop)
    assert max(loop.run(12)[0]) <= usual + 1
