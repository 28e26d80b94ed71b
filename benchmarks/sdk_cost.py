"""What the SDK costs a job: CPU, and commands to the broker.

The yardsticks are Celery's own events, which Flower needs, and the least that anyone would add by
hand: two prometheus-client counters, raised from Celery's signals.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from statistics import median

from celery import Celery, signals
from celery.app.trace import build_tracer
from prometheus_client import Counter

import headway
from benchmarks._gauges import cpu_seconds
from tests.sdk.collector import Collector
from tests.support.processes import Process, environment
from tests.support.servers import Redis
from tests.support.waiting import until

BATCH, TURNS = 500, 40
VARIANTS = ("plain", "counters", "headway", "events")


def make_app(variant, broker="memory://"):
    app = Celery(broker=broker)

    @app.task(name="nothing", shared=False)
    def nothing():
        pass

    if variant == "headway":
        headway.instrument(app)
    elif variant == "counters":
        for signal in (signals.task_prerun, signals.task_postrun):
            signal.connect(counter(signal.name), weak=False)
    return app


def counter(name):
    counts = Counter(name, name, ["task", "queue"])

    def raise_count(task, **_):
        counts.labels(task.name, task.request.delivery_info["routing_key"]).inc()

    return raise_count


def cpu_each(work, times):
    """Microseconds of the whole process, so the reporting thread's are included."""
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times * 1e6


def trace(_):
    """Celery's tracer alone, which is all that a pool child runs, under each variant's signals."""
    hooks, receivers = (signals.task_prerun, signals.task_postrun), []
    for variant in VARIANTS:
        app = make_app(variant)
        receivers.append([list(hook.receivers) for hook in hooks])
        for hook in hooks:
            hook.receivers.clear()
    tracer = build_tracer("nothing", app.tasks["nothing"], app=app)
    request = {
        "id": "3f2b8c1e-0000-4000-8000-000000000000",
        "hostname": "bench",
        "delivery_info": {"exchange": "", "routing_key": "celery"},
        "headway_enqueued_at": time.time(),
    }

    def turn(connected):
        for hook, its in zip(hooks, connected, strict=True):
            hook.receivers[:] = its
        return cpu_each(lambda: tracer(request["id"], (), {}, request), 4 * BATCH)

    print(*typical([list(map(turn, receivers)) for _ in range(TURNS)]))


def block(_):
    def job():
        with headway.job("mail", id=7):
            pass

    print(median(cpu_each(job, 4 * BATCH) for _ in range(TURNS)))


def publish(variant):
    task = make_app(variant, os.environ["BROKER"]).tasks["nothing"]
    for _ in range(BATCH):
        task.delay()


def work(variant):
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    events = ["-E"] * (variant == "events")
    app = make_app(variant, os.environ["BROKER"])
    app.worker_main(["--quiet", "worker", "-P", "solo", *quiet, *events])


def command(part, variant):
    return [sys.executable, "-m", "benchmarks.sdk_cost", part, variant]


def run(part, variant, env):
    return list(map(float, subprocess.check_output(command(part, variant), env=env).split()))


def typical(turns):
    """Each variant is compared with the plain one of its turn, to cancel the machine's drift."""
    plain = median(turn[0] for turn in turns)
    return [plain + median(turn[n] - turn[0] for turn in turns) for n in range(len(VARIANTS))]


class Worker:
    """A real worker on a Redis of its own, to which the same batch is given again and again."""

    def __init__(self, stack, variant, env):
        broker = stack.enter_context(Redis())
        self._redis, env = broker.connect(), env | {"BROKER": broker.url}
        run("publish", variant, env)
        self._batch = self._redis.lrange("celery", 0, -1)
        self._process = Process(command("work", variant), broker.folder / "worker.log", env)
        stack.callback(self._process.kill)
        self._drain()

    def turn(self):
        """Microseconds of CPU, and commands to Redis, for each task of a batch."""
        self._redis.config_resetstat()
        before = cpu_seconds(self._process.pid)
        self._redis.lpush("celery", *self._batch)
        self._drain()
        spent = cpu_seconds(self._process.pid) - before
        return spent / BATCH * 1e6, self._redis.info()["total_commands_processed"] / BATCH

    def _drain(self):
        until(lambda: not self._redis.exists("celery", "unacked"), 120, self._process.output)


def main():
    with ExitStack() as stack:
        collector = stack.enter_context(Collector())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        env = environment(HEADWAY_URL=collector.url, HEADWAY_STATE_DIR=folder)
        workers = [Worker(stack, variant, env) for variant in VARIANTS]
        turns = [[worker.turn() for worker in workers] for _ in range(TURNS)]
        until(lambda: collector.total("celery", "succeeded") == (TURNS + 1) * BATCH)
        traced, (job,) = run("trace", "", env), run("block", "", env)
    worked, commands = (typical([[each[n] for each in turn] for turn in turns]) for n in (0, 1))
    print("Per empty task".ljust(18), *(f"{name:>9}" for name in VARIANTS))
    for label, row in ("tracer, µs", traced), ("solo worker, µs", worked), ("commands", commands):
        print(label.ljust(18), *(f"{figure:9.1f}" for figure in row))
    for place, (plain, counters, ours, _) in ("tracer", traced), ("worker", worked):
        print(
            f"In the {place} it adds {(ours - plain) / (counters - plain):.1f} times the counters"
        )
    plain, _, ours, events = worked
    print(f"In the worker it adds 1/{(events - plain) / (ours - plain):.1f} of what events do")
    print(f"headway.job block: {job:.1f} µs")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        parts = {"trace": trace, "block": block, "publish": publish, "work": work}
        parts[sys.argv[1]](sys.argv[2])
    else:
        main()
