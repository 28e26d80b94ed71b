"""Harmless events, on which Headway must be silent, and faults that it must name in time.

A harmless scenario acts and watches. A fault acts, and returns once its evidence first exists.
"""

import math
from dataclasses import dataclass

from tests.simulation.rig import VIEWS, Rig
from tests.simulation.world import Ending

SDK = VIEWS[:2]
SCENARIOS = {}


@dataclass
class Scenario:
    play: object
    causes: tuple
    views: tuple
    options: dict


def scenario(*causes, views=VIEWS, **options):
    def register(play):
        SCENARIOS[play.__name__] = Scenario(play, causes, views, options)
        return play

    return register


@dataclass
class Result:
    name: str
    seed: int
    right: bool
    over_limit: bool
    """A wait really passed its limit for no planted reason, as long jobs happened to coincide."""
    said: str


def run(name, seed):
    chosen = SCENARIOS[name]
    rig = Rig(f"{name}/{seed}", chosen.views[seed % len(chosen.views)], **chosen.options)
    limits = rig.limits
    rig.watch(limits.wait.critical)
    rig.watch_until(lambda: rig.world.succeeded_at)
    subject = chosen.play(rig)
    if chosen.causes:
        # The evidence came into being at some time in the poll that has just been made.
        verdict = rig.watch(limits.wait.critical + 3 * limits.poll)
        right = verdict.status != "ok" and verdict.cause in chosen.causes
        right = right and subject in (None, verdict.findings[0].subject)
        return Result(name, seed, right, False, f"{rig.view}: {verdict.cause}: {verdict.summary}")
    alarms = [verdict for _, verdict in rig.verdicts if verdict.status != "ok"]
    if not alarms:
        return Result(name, seed, True, False, "")
    first = alarms[0]
    over = subject is None and (first.pending.oldest_s or 0) >= limits.wait.warn
    return Result(name, seed, False, over, f"{rig.view}: {first.cause}: {first.summary}")


@scenario()
def steady(rig):
    rig.watch(max(8 * rig.limits.wait.warn, 6 / rig.rate))


@scenario()
def bursty_arrivals(rig):
    """Spells of half again the capacity, each too short to build up the limit's worth."""
    warn = rig.limits.wait.warn
    for _ in range(4):
        rig.world.set_rate(min(1.5 * rig.capacity, 20 * rig.rate))
        rig.watch(rig.random.uniform(0.2, 0.6) * warn)
        rig.world.set_rate(rig.rate / 3)
        rig.watch(rig.random.uniform(1, 2) * warn)


@scenario()
def burst(rig):
    """So many jobs at once that the last waits past warn, but well short of critical."""
    wait, world = rig.limits.wait, rig.world
    jobs = rig.capacity * rig.random.uniform(wait.warn, 0.65 * wait.critical)
    spread = rig.random.uniform(0, 0.4) * wait.warn
    for _ in range(round(jobs)):
        world.at(world.now + rig.random.uniform(0, spread), world.enqueue)
    rig.watch(wait.warn)
    if rig.random.random() < 0.5:
        rig.restart_monitor(rig.random.uniform(1, 3) * rig.limits.poll)
    rig.watch_until(lambda: not world.pending)
    rig.watch(wait.warn)
    return "planted"


@scenario()
def deploy(rig):
    world = rig.world
    pause = rig.random.uniform(0.1, 0.6) * rig.limits.wait.warn
    for worker in list(world.workers):
        world.stop_worker(worker)
        world.at(world.now + pause, world.start_worker, worker.name)
    rig.watch(4 * rig.limits.wait.warn)


@scenario()
def idle_night(rig):
    rig.world.set_rate(0)
    rig.watch(1.5 * rig.limits.horizon)
    rig.world.enqueue()
    rig.world.set_rate(rig.rate)
    rig.watch(2 * rig.limits.wait.warn)


@scenario()
def flaky_dependency(rig):
    """One call in twenty fails, and the retry passes."""
    world = rig.world

    def ending(work, worker):
        error = "TimeoutError" if rig.random.random() < 0.05 else None
        return Ending(world.run_time(), error, "mail-api")

    world.ending = ending
    rig.watch(max(6 * rig.limits.wait.warn, 10 / rig.rate))


@scenario()
def dependency_blip(rig):
    """It refuses everything for under half the limit."""
    world = rig.world
    world.ending = lambda *_: Ending(world.run_s / 10, "ConnectionRefusedError", "mail-api")
    rig.watch(0.4 * rig.limits.wait.warn)
    world.ending = world.success
    rig.watch(4 * rig.limits.wait.warn)


@scenario()
def monitor_restart(rig):
    rig.restart_monitor(rig.random.uniform(0.1, 3) * rig.limits.wait.warn)
    rig.watch(3 * rig.limits.wait.warn)


def _until_work_waits(rig):
    rig.watch_until(lambda: rig.world.pending)


def _until_jobs_failed(rig, count):
    rig.watch_until(lambda: len(rig.world.failed_jobs) >= count)


@scenario("stalled")
def frozen_pool(rig):
    for worker in rig.world.workers:
        worker.takes_jobs = False
    _until_work_waits(rig)


@scenario("hung")
def hanging_jobs(rig):
    rig.world.ending = lambda *_: Ending(math.inf)
    _until_work_waits(rig)


@scenario("no_consumer", views=SDK)
def workers_stopped(rig):
    for worker in list(rig.world.workers):
        rig.world.stop_worker(worker)
    rig.watch_until(lambda: rig.world.pending and not rig.world.workers)


@scenario("dependency", views=SDK)
def dependency_refuses(rig):
    world = rig.world
    world.backoff *= rig.random.choice([1, 100])
    world.ending = lambda *_: Ending(world.run_s / 10, "ConnectionRefusedError", "mail-api")
    _until_jobs_failed(rig, 2)
    return "mail-api"


@scenario("dependency", views=SDK)
def dependency_hangs(rig):
    rig.world.ending = lambda *_: Ending(math.inf, dependency="mail-api")
    _until_work_waits(rig)
    return "mail-api"


@scenario("failing")
def bad_deploy(rig):
    rig.world.ending = lambda *_: Ending(rig.world.run_s / 10, "KeyError")
    _until_jobs_failed(rig, 3)
    return "KeyError"


@scenario("no_result", views=SDK, completion="explicit")
def no_result(rig):
    rig.world.ending = lambda *_: Ending(rig.world.run_time(), done=False)
    _until_jobs_failed(rig, 2)


def _plant(rig, ending):
    world = rig.world
    world.ending = lambda work, _: ending if work.kind == "bad" else world.success(work, None)
    return world.enqueue("bad")


@scenario("poison")
def poison_job(rig):
    work = _plant(rig, Ending(rig.world.run_s, "ValueError"))
    rig.watch_until(lambda: work.attempts > rig.limits.max_attempts)
    return work.id


@scenario("poison", views=SDK, workers=4)
def job_kills_worker(rig):
    work = _plant(rig, Ending(rig.world.run_s / 10, kills=True))
    rig.watch_until(lambda: work.attempts > 2)
    return work.id


@scenario("dead_jobs")
def job_dies(rig):
    work = _plant(rig, Ending(rig.world.run_s, "ValueError", final=True))
    rig.watch_until(lambda: rig.world.dead)
    return work.id


@scenario("bad_worker", views=SDK, workers=3)
def bad_worker(rig):
    world = rig.world
    bad = world.workers[0]
    broken = Ending(world.run_s / 10, "ImportError")
    world.ending = lambda work, worker: broken if worker is bad else world.success(work, worker)
    _until_jobs_failed(rig, 8)
    return bad.name


@scenario("orphaned", views=SDK, workers=4)
def worker_killed(rig):
    world = rig.world
    work = _plant(rig, Ending(math.inf))
    rig.watch_until(lambda: work.attempts)
    rig.watch(rig.limits.poll)
    worker = next(worker for worker in world.workers if work in worker.running)
    world.remove_worker(worker)
    world.start_worker("replacement")


@scenario("overloaded")
def overload(rig):
    world, warn = rig.world, rig.limits.wait.warn
    world.set_rate(rig.capacity * rig.random.uniform(1.25, 3))
    rig.watch_until(lambda: len(world.pending) > rig.capacity * warn)
