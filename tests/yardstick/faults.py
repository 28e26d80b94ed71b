"""Faults, to be laid over any harmless world.

Each breaks something, and returns a test of whether it has yet done harm that can be told from
chance. A fault that never does, such as lost workers that nobody misses, is not graded.
"""

import math
from dataclasses import dataclass, replace

from tests.yardstick import traffic
from tests.yardstick.world import MINUTE, Trouble
from tests.yardstick.worlds import between

FAULTS = {}

SDK = ("celery+sdk", "celery+some")
OUTCOMES = (*SDK, "table")
ATTEMPTS = (*OUTCOMES, "celery")
BLIND = ("celery", "acks")
ALL = (*ATTEMPTS, "acks")


@dataclass
class Fault:
    lay: object
    causes: dict
    """For each view that can see it, the causes that are right as far as that view can tell."""
    settings: dict | None = None
    has_deadline: bool = True
    """Set limits promise a time by which it is named."""
    needs_history: bool = False
    """On the first day it looks just like something harmless."""


def fault(*groups, **more):
    """Each group is a tuple of views, and the right causes in them."""

    def register(lay):
        causes = {view: names.split() for views, names in groups for view in views}
        FAULTS[lay.__name__] = Fault(lay, causes, **more)
        return lay

    return register


def _waits(world, limit_s):
    return lambda: world.visible_wait_s >= limit_s


def _spoil(world, tasks, trouble, jobs):
    """Evident once so many jobs have failed."""
    for task in tasks:
        task.troubles = [trouble, *task.troubles]
    return lambda: world.failed_jobs.get(trouble, 0) >= jobs


def _plant(world, trouble):
    return world.enqueue(replace(world.tasks[0], troubles=[trouble], rate=0))


def _pin(world):
    """A worker that no deploy will replace."""
    worker = world.listening[0]
    worker.pinned = True
    return worker


def _set_load(world, load):
    """Let the first task bring so many times what the workers can do, and no more be started."""
    main = world.tasks[0]
    main.starts_per_s = None
    world.most_workers = max(1, len(world.listening))
    slots = world.most_workers * world.slots
    if slots / main.run_s > 10:
        # So many short jobs would cost too much to simulate, so a heavier task brings the load.
        main = replace(main, name="resize_image", run_s=slots / 10)
        world.tasks.append(main)
    main.rate = load * slots / main.run_s
    world.traffic.pattern = traffic.Even()
    world.traffic.restart()


@fault((SDK, "stalled"), (("table", *BLIND), "stalled no_consumer hung"))
def frozen_pool(world, limit_s):
    world.frozen = True
    for worker in world.workers:
        worker.frozen = True
    return _waits(world, limit_s)


@fault((OUTCOMES, "hung"), (BLIND, "hung stalled"))
def hanging_jobs(world, limit_s):
    for task in world.tasks:
        task.dependency = None
    _spoil(world, world.tasks, Trouble(1, "", run_share=math.inf), 0)
    return _waits(world, limit_s)


@fault(
    (("celery+sdk", "acks"), "no_consumer"), (("celery+some", *ATTEMPTS[2:]), "no_consumer stalled")
)
def workers_stopped(world, limit_s):
    world.most_workers = 0
    for worker in world.listening:
        world.stop_worker(worker)
    return _waits(world, limit_s)


@fault((OUTCOMES, "dependency"), (("celery",), "failing"))
def dependency_refuses(world, limit_s):
    how = {"attempts": 25, "backoff": between(world.random, 5, 300), "run_share": 0.1}
    trouble = Trouble(1, "ConnectionRefusedError", "mail.py:30", "mail-api", **how)
    return _spoil(world, world.tasks[:1], trouble, 10)


@fault((SDK, "dependency"), (("table",), "hung"), (BLIND, "hung stalled"))
def dependency_hangs(world, limit_s):
    _spoil(world, world.tasks[:1], Trouble(1, "", dependency="mail-api", run_share=math.inf), 0)
    return _waits(world, limit_s)


@fault((OUTCOMES, "failing"))
def bad_deploy(world, limit_s):
    return _spoil(world, world.tasks, Trouble(1, "KeyError", "tasks.py:41", run_share=0.1), 10)


@fault((SDK, "no_result"), settings={"completion": "explicit"})
def no_result(world, limit_s):
    return _spoil(world, world.tasks, Trouble(1, "", swallowed=True), 10)


@fault((ATTEMPTS, "poison"))
def poison_job(world, limit_s):
    backoff = between(world.random, 1, 60)
    job = _plant(world, Trouble(1, "ValueError", attempts=math.inf, backoff=backoff))
    return lambda: job.attempts > 6


@fault((ATTEMPTS, "poison"), has_deadline=False)
def poison_at_long_backoff(world, limit_s):
    backoff = world.random.uniform(10, 20) * MINUTE
    job = _plant(world, Trouble(1, "ValueError", attempts=math.inf, backoff=backoff))
    return lambda: job.attempts >= 3


@fault((("celery+sdk",), "poison"))
def job_kills_worker(world, limit_s):
    backoff = world.random.uniform(3, 20)
    job = _plant(world, Trouble(1, "", backoff=backoff, run_share=0.1, kills_worker=True))
    return lambda: job.attempts > 3


@fault((("celery+sdk", "table"), "dead_jobs failing"), has_deadline=False, needs_history=True)
def job_dies(world, limit_s):
    """It dies of an error that this queue has never had."""
    job = _plant(world, Trouble(1, "IntegrityError", "orders.py:88"))
    return lambda: job.failed_at is not None


@fault((("celery+sdk",), "bad_worker"), (("table",), "failing"))
def bad_worker(world, limit_s):
    if len(world.listening) < 2:
        return None
    trouble = Trouble(1, "ImportError", attempts=4, run_share=0.1, worker=_pin(world).name)
    return _spoil(world, world.tasks, trouble, 20)


@fault((("celery+sdk",), "bad_worker"), has_deadline=False)
def deaf_worker(world, limit_s):
    """It lives and reports, and takes nothing."""
    if len(world.listening) < 2:
        return None
    worker, before, began = _pin(world), world.arrived, world.now
    world.deafen(worker)
    return lambda: world.arrived - before >= 100 and world.now - began > limit_s


@fault((("celery+sdk",), "orphaned"), (("table",), "hung late orphaned"), has_deadline=False)
def worker_killed(world, limit_s):
    job = _plant(world, Trouble(1, "", run_share=math.inf))
    world.after(35, world.kill_holder, job)
    return lambda: job in world.marked and not any(job in w.running for w in world.workers)


@fault((ALL, "overloaded"))
def overload(world, limit_s):
    _set_load(world, world.random.uniform(1.5, 3))
    return _waits(world, limit_s)


@fault((ALL, "overloaded"))
def slow_overload(world, limit_s):
    _set_load(world, world.random.uniform(1.08, 1.3))
    return _waits(world, limit_s)


@fault((ALL, "overloaded late"))
def most_workers_gone(world, limit_s):
    world.most_workers = max(1, len(world.listening) // 4)
    for worker in world.listening[world.most_workers :]:
        world.stop_worker(worker)
    return _waits(world, limit_s)


@fault((SDK, "dependency"), (("table",), "late"), (BLIND, "overloaded late"))
def slow_dependency(world, limit_s):
    world.most_workers = max(1, len(world.listening))
    world.tasks[0].run_s *= world.random.uniform(15, 30)
    return _waits(world, limit_s)


@fault((SDK, "throttled"), (("table", *BLIND), "overloaded late"))
def rate_limit_too_low(world, limit_s):
    main = world.tasks[0]
    main.starts_per_s = main.rate * world.random.uniform(0.1, 0.3)
    return _waits(world, limit_s)


@fault((OUTCOMES, "failing dead_jobs"), has_deadline=False)
def rare_task_always_fails(world, limit_s):
    return _spoil(world, world.tasks[2:3], Trouble(1, "AttributeError", "accounts.py:12"), 4)


@fault((OUTCOMES, "failing"), has_deadline=False)
def third_of_jobs_fail(world, limit_s):
    """Half of the time with an error that the queue knows, if it knows any."""
    draw, main = world.random, world.tasks[0]
    known = [each for each in main.troubles if each.attempts == 1]
    new = Trouble(0, "KeyError", "billing.py:41")
    trouble = replace(
        known[0] if known and draw.random() < 0.5 else new, share=draw.uniform(0.25, 0.4)
    )
    return _spoil(world, [main], trouble, 20)


@fault(((*OUTCOMES, "acks"), "silent"), has_deadline=False, needs_history=True)
def arrivals_stop(world, limit_s):
    """Evident once 200 jobs are missing over half an hour or more, if work never pauses here."""
    pattern, began = world.traffic.pattern, world.now
    rate = sum(task.rate for task in world.tasks)
    for task in world.tasks:
        task.rate = 0
    world.traffic.restart()
    if isinstance(pattern, traffic.Spells):
        return None

    def is_evident():
        levels = [pattern.level(at) for at in range(int(began), int(world.now), 60)]
        return len(levels) >= 30 and min(levels) > 0.1 and 60 * rate * sum(levels) >= 200

    return is_evident
