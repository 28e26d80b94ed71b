"""What the SDK costs a job: CPU, and commands to the broker.

The yardsticks are Celery's own events, which Flower needs, and the least that anyone would add by
hand: two prometheus-client counters, raised from Celery's signals.
"""

import os
import subprocess
import sys
import tempfile
import time

from celery import Celery, signals
from celery.app.trace import build_tracer
from prometheus_client import Counter

import headway
from tests.sdk.collector import Collector
from tests.support.processes import environment
from tests.support.servers import Redis

TRACED, QUEUED, ROUNDS = 20_000, 3_000, 5
VARIANTS = ("plain", "counters", "headway", "events")


def make_app(variant, broker="memory://"):
    app = Celery(broker=broker)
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


def cpu_each(work):
    """Microseconds of the whole process, so the reporting thread's are included."""
    work(0)
    start = time.process_time()
    for number in range(TRACED):
        work(number)
    return (time.process_time() - start) / TRACED * 1e6


def trace(variant):
    """Celery's tracer alone, which is all that a pool child runs for a task."""
    app = make_app(variant)

    @app.task(name="nothing")
    def nothing():
        pass

    tracer = build_tracer("nothing", app.tasks["nothing"], app=app)
    request = {
        "id": "3f2b8c1e-0000-4000-8000-000000000000",
        "hostname": "bench",
        "delivery_info": {"exchange": "", "routing_key": "celery"},
        "headway_enqueued_at": time.time(),
    }
    print(cpu_each(lambda _: tracer(request["id"], (), {}, request)))


def block(_):
    def job(number):
        with headway.job("mail", id=number):
            pass

    print(cpu_each(job))


def fleet(variant):
    """Publish tasks to Redis, then run them all in a real worker."""
    app = make_app(variant, os.environ["BROKER"])

    @app.task(name="step")
    def step(number):
        if number == QUEUED - 1:
            print((time.process_time() - step.began) / QUEUED * 1e6, file=sys.__stdout__)
            os.kill(os.getpid(), 15)

    start = time.process_time()
    for number in range(QUEUED):
        step.delay(number)
    print((time.process_time() - start) / QUEUED * 1e6)
    signals.worker_ready.connect(
        lambda **_: setattr(step, "began", time.process_time()), weak=False
    )
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    app.worker_main(["--quiet", "worker", "-P", "solo", *quiet, *["-E"] * (variant == "events")])


def measure(part, variant, env):
    command = [sys.executable, "-m", "benchmarks.sdk_cost", part, variant]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [float(line) for line in done.stdout.split("\n") if line[:1].isdigit()]


def one_round(variant, env, redis):
    redis.flushall()
    redis.config_resetstat()
    publish, run = measure("fleet", variant, env)
    commands = redis.info("stats")["total_commands_processed"] / QUEUED
    return *measure("trace", variant, env), publish, run, commands


def main():
    with Redis() as broker, Collector() as collector, tempfile.TemporaryDirectory() as folder:
        env = environment(BROKER=broker.url, HEADWAY_URL=collector.url, HEADWAY_STATE_DIR=folder)
        rounds = {variant: [] for variant in VARIANTS}
        for _ in range(ROUNDS):
            for variant in VARIANTS:
                rounds[variant].append(one_round(variant, env, broker.connect()))
        job = min(measure("block", "", env)[0] for _ in range(ROUNDS))
        assert collector.total("celery", "succeeded") == ROUNDS * (TRACED + 1 + QUEUED)
    best = {variant: list(map(min, zip(*rows, strict=True))) for variant, rows in rounds.items()}
    labels = ("tracer, µs", "publish, µs", "solo worker, µs", "Redis commands")
    print(f"Per empty task, best of {ROUNDS}".ljust(28), *(f"{name:>9}" for name in VARIANTS))
    for place, label in enumerate(labels):
        row = [best[variant][place] for variant in VARIANTS]
        against = f" {row[2] - row[0]:+7.2f}, {row[2] / row[0]:.2f} x plain"
        print(label.ljust(28), *(f"{figure:9.2f}" for figure in row), against)
    plain, counters, ours, events = (best[variant] for variant in VARIANTS)
    in_tracer = (ours[0] - plain[0]) / (counters[0] - plain[0])
    print(f"In the tracer it adds {in_tracer:.1f} times what the counters do")
    in_worker = (ours[2] - plain[2]) / (events[2] - plain[2])
    print(f"In the worker it adds {in_worker:.2f} of what events do")
    print(f"headway.job block: {job:.1f} µs")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"trace": trace, "block": block, "fleet": fleet}[sys.argv[1]](sys.argv[2])
    else:
        main()
