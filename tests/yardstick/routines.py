"""The harmless things that keep happening to a queue: deploys, scaling and batches."""

import math

from tests.yardstick.world import DAY


class Routine:
    """Acts again and again, at intervals drawn from a range."""

    def __init__(self, world, least_s, most_s):
        self.world, self._range = world, (least_s, most_s)
        world.after(world.random.uniform(0, most_s), self._repeat)

    def _repeat(self):
        self.act()
        self.world.after(self.world.random.uniform(*self._range), self._repeat)

    def replace(self, worker, boot_s):
        if worker.listens and not (worker.pinned or worker.end):
            self.world.stop_worker(worker)
            self.world.start_worker(boot_s)


class StopStartDeploys(Routine):
    def act(self):
        pause_s = self.world.random.uniform(20, 100)
        for worker in self.world.listening:
            self.replace(worker, pause_s)


class RollingDeploys(Routine):
    def act(self):
        boot_s = self.world.random.uniform(10, 60)
        for number, worker in enumerate(self.world.listening):
            self.world.after(number * (boot_s + 5), self.replace, worker, boot_s)


class Recycling(Routine):
    def act(self):
        draw = self.world.random
        if workers := self.world.listening:
            self.replace(draw.choice(workers), draw.uniform(1, 10))


class Autoscaler(Routine):
    """Looks every 15 to 30 s, as Kubernetes does, and is slow to scale down."""

    def __init__(self, world, *, least, most, boot_s, cooldown_s):
        super().__init__(world, 15, 30)
        self._least, self._most, self._boot_s, self._cooldown_s = least, most, boot_s, cooldown_s
        self._needed_at = world.now

    def act(self):
        world = self.world
        have = len(world.listening) + world.booting
        work = world.backlog + sum(len(worker.running) for worker in world.listening)
        wanted = max(self._least, min(self._most, math.ceil(work / world.slots / 0.7)))
        if wanted >= have:
            self._needed_at = world.now
            for _ in range(min(wanted - have, max(2, have))):
                world.start_worker(self._boot_s * world.random.uniform(0.9, 1.1))
        elif world.now - self._needed_at > self._cooldown_s:
            self._needed_at = world.now
            for worker in [w for w in world.listening if not w.pinned][wanted:]:
                world.stop_worker(worker)


class Batches:
    """Every day at about the same time, a producer enqueues many jobs over some seconds."""

    def __init__(self, world, task, jobs, seconds):
        self._world, self._task, self._jobs, self._seconds = world, task, jobs, seconds
        self.enabled = True
        world.after(world.random.uniform(0, DAY), self._begin)

    def _begin(self):
        world, draw = self._world, self._world.random
        seconds = round(self._seconds * draw.uniform(0.8, 1.2))
        jobs = self._jobs * draw.uniform(0.8, 1.2)
        for second in range(seconds if self.enabled else 0):
            world.after(second, world.enqueue, self._task, math.ceil(jobs / seconds))
        world.after(DAY + draw.uniform(-300, 300), self._begin)
