"""Harmless worlds, in which nobody should be told anything. Every figure is drawn from a range."""

import math
import random

from tests.yardstick import routines, traffic
from tests.yardstick.world import DAY, HOUR, MINUTE, Task, Trouble, World

WORLDS = {}


def between(draw, least, most):
    """Each order of magnitude is as likely as the next."""
    return math.exp(draw.uniform(math.log(least), math.log(most)))


class Plan:
    """An ordinary queue, which a world then changes."""

    def __init__(self, draw):
        self.draw = draw
        self.rate = between(draw, 0.03, 2)
        self.run_s = between(draw, 0.05, 8)
        self.load = draw.uniform(0.25, 0.65)
        self.workers = draw.randint(2, 6)
        self.pattern = draw.choice([traffic.Even(), traffic.Waves(draw)])
        self.extra_tasks, self.troubles, self.routines = [], [], []
        self.monitor_restarts_s = None
        self.batch = self.starts_per_s = self.slots = None
        self.longest_wait_s = 40.0
        """What its owner knows to expect, and would set limits by."""

    def build(self, *, prefetch, late_acks):
        draw = self.draw
        main = Task("send_mail", 0.8 * self.rate, self.run_s, draw.uniform(0.3, 1), "mail-api")
        other = Task("sync_order", 0.2 * self.rate, self.run_s * between(draw, 0.3, 3))
        rare = Task("close_account", 1 / draw.uniform(5 * MINUTE, 20 * MINUTE), self.run_s)
        tasks = [main, other, rare, *self.extra_tasks]
        main.troubles, main.starts_per_s = self.troubles, self.starts_per_s
        if self.starts_per_s:
            other.rate = rare.rate = 0
        long_load = sum(task.rate * task.run_s for task in self.extra_tasks)
        short_load = sum(task.rate * task.run_s for task in tasks[:3])
        # Long jobs coincide by chance, and an owner leaves room for that.
        slots = short_load / self.load + long_load + 5 * math.sqrt(long_load)
        slots = self.slots or max(math.ceil(slots / self.workers), 4 if long_load > 0.01 else 1)
        start = traffic.MONDAY + draw.uniform(0, 7 * DAY)
        world = World(draw, start, tasks, slots=slots, prefetch=prefetch, late_acks=late_acks)
        for _ in range(self.workers):
            world.start_worker()
        world.traffic = traffic.Arrivals(world, self.pattern)
        world.routines = [routine(world, *args, **more) for routine, args, more in self.routines]
        if self.batch:
            jobs, drain_s, enqueue_s = self.batch
            task = Task("send_newsletter", 0, self.workers * slots * drain_s / jobs)
            world.routines.append(routines.Batches(world, task, jobs, enqueue_s))
        return world

    def add(self, routine, *args, **more):
        self.routines.append((routine, args, more))


def plan_of(name, seed):
    """`name` is that of a world, or the path of a trace."""
    plan = Plan(random.Random(f"{name.rpartition('/')[2]}/{seed}"))
    if name in WORLDS:
        WORLDS[name](plan)
    else:
        plan.pattern = traffic.Trace(name)
        declined_cards(plan)
    return plan


def world(change):
    WORLDS[change.__name__] = change
    return change


def _long_tasks(plan, reports_s, exports_s):
    draw = plan.draw
    plan.run_s = between(draw, 0.03, 0.1)
    plan.extra_tasks += [
        Task("build_report", 1 / draw.uniform(*reports_s), draw.uniform(7, 13) * MINUTE, 0.25),
        Task("export_all", 1 / draw.uniform(*exports_s), draw.uniform(45, 75) * MINUTE, 0.15),
    ]


def _business_failures(plan, **how):
    share = plan.draw.uniform(0.01, 0.05)
    plan.troubles.append(Trouble(0.85 * share, "CardDeclined", "billing.py:17", **how))
    plan.troubles.append(Trouble(0.15 * share, "AddressInvalid", "mail.py:52", **how))


@world
def steady(plan):
    pass


@world
def busy_with_long_tasks(plan):
    plan.rate = between(plan.draw, 0.5, 3)
    _long_tasks(plan, (10 * MINUTE, HOUR), (4 * HOUR, 12 * HOUR))


@world
def quiet_with_long_tasks(plan):
    plan.rate = between(plan.draw, 1 / HOUR, 1 / (2 * MINUTE))
    _long_tasks(plan, (HOUR, 6 * HOUR), (8 * HOUR, DAY))


@world
def long_tasks_fill_the_slots(plan):
    """Several times a day, short jobs wait for minutes behind long ones."""
    plan.workers, plan.slots = 2, plan.draw.randint(1, 2)
    _long_tasks(plan, (HOUR, 3 * HOUR), (12 * HOUR, DAY))
    plan.longest_wait_s = 2 * HOUR


@world
def small_slow_batches(plan):
    """A few dozen jobs of a minute or two come at once, and take half an hour to clear."""
    plan.rate, plan.workers, plan.slots = between(plan.draw, 0.001, 0.01), 2, 2
    plan.batch = plan.draw.randint(20, 60), plan.draw.uniform(10 * MINUTE, 30 * MINUTE), 2
    plan.longest_wait_s = HOUR


@world
def declined_cards(plan):
    _business_failures(plan)


@world
def retries_that_pass(plan):
    draw = plan.draw
    how = {"attempts": 5, "backoff": between(draw, 5, 180), "sticks": False}
    share = draw.uniform(0.01, 0.05)
    plan.troubles.append(Trouble(share, "TimeoutError", "mail.py:30", "mail-api", **how))


@world
def retries_in_vain(plan):
    draw = plan.draw
    backoff, factor = between(draw, 5, 180), draw.choice([1, 2])
    _business_failures(plan, attempts=draw.randint(2, 5), backoff=backoff, backoff_factor=factor)


@world
def fast_batch(plan):
    drain_s = plan.draw.uniform(10 * MINUTE, HOUR)
    plan.batch = 100_000, drain_s, plan.draw.uniform(10, 100)
    plan.longest_wait_s = 2.5 * drain_s


@world
def slow_batch(plan):
    drain_s = plan.draw.uniform(20 * MINUTE, HOUR)
    plan.batch = 100_000, drain_s, drain_s * plan.draw.uniform(0.2, 0.9)
    plan.longest_wait_s = 2.5 * drain_s


@world
def autoscaling(plan):
    draw = plan.draw
    plan.rate, plan.run_s, plan.workers = between(draw, 0.3, 2), between(draw, 3, 15), 6
    plan.pattern, plan.longest_wait_s = traffic.Waves(draw), 200
    boot_s, cooldown_s = draw.uniform(30, 120), draw.uniform(120, 600)
    plan.add(routines.Autoscaler, least=1, most=12, boot_s=boot_s, cooldown_s=cooldown_s)


@world
def scale_to_zero(plan):
    draw = plan.draw
    plan.pattern, plan.longest_wait_s = traffic.Spells(draw), 200
    boot_s, cooldown_s = draw.uniform(70, 110), draw.uniform(120, 600)
    plan.add(routines.Autoscaler, least=0, most=8, boot_s=boot_s, cooldown_s=cooldown_s)


@world
def rolling_deploys(plan):
    plan.add(routines.RollingDeploys, HOUR, 8 * HOUR)
    plan.longest_wait_s = max(plan.longest_wait_s, 80)


@world
def stop_start_deploys(plan):
    plan.add(routines.StopStartDeploys, HOUR, 8 * HOUR)
    plan.longest_wait_s = max(plan.longest_wait_s, 130)


@world
def recycled_workers(plan):
    plan.add(routines.Recycling, MINUTE, 10 * MINUTE)


@world
def rate_limit(plan):
    """Now and then comes a heap of jobs that may start only so often, and has a queue to itself."""
    draw = plan.draw
    plan.rate, plan.run_s = between(draw, 0.005, 0.03), between(draw, 0.05, 1)
    plan.starts_per_s = between(draw, 0.1, 1)
    plan.longest_wait_s = drain_s = draw.uniform(3 * MINUTE, 20 * MINUTE)
    plan.add(_Heaps, round(drain_s * plan.starts_per_s))


class _Heaps(routines.Routine):
    def __init__(self, world, jobs):
        super().__init__(world, 2 * HOUR, 8 * HOUR)
        self._jobs, self.enabled = jobs, True

    def act(self):
        if self.enabled:
            jobs = round(self._jobs * self.world.random.uniform(0.5, 1))
            self.world.enqueue(self.world.tasks[0], jobs)


@world
def too_many_requests(plan):
    """Several times a day the service answers most calls with 429, for a minute or ten."""
    how = {"attempts": 50, "backoff": plan.draw.uniform(20, 60), "sticks": False, "run_share": 0.1}
    trouble = Trouble(0, "TooManyRequests", "mail.py:30", "mail-api", **how)
    plan.troubles.append(trouble)
    plan.longest_wait_s = spell_s = between(plan.draw, 60, 600)
    plan.add(_Refusals, trouble, spell_s)


class _Refusals(routines.Routine):
    def __init__(self, world, trouble, spell_s):
        super().__init__(world, HOUR, 6 * HOUR)
        self._trouble, self._spell_s = trouble, spell_s

    def act(self):
        self._trouble.share = self.world.random.uniform(0.4, 0.9)
        self.world.after(self.world.random.uniform(0.3, 1) * self._spell_s, self._relent)

    def _relent(self):
        self._trouble.share = 0


@world
def nights_and_weekends(plan):
    plan.pattern = traffic.OfficeHours(plan.draw)


@world
def monitor_restarts(plan):
    plan.monitor_restarts_s = (30 * MINUTE, 3 * HOUR)
    plan.draw.choice([steady, declined_cards, stop_start_deploys, busy_with_long_tasks])(plan)


@world
def all_at_once(plan):
    for change in (busy_with_long_tasks, declined_cards, retries_that_pass, nights_and_weekends):
        change(plan)
    plan.draw.choice([rolling_deploys, stop_start_deploys])(plan)
    plan.monitor_restarts_s = (6 * HOUR, DAY)
