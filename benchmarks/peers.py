"""Headway beside Flower and rq-exporter, each of which gets an environment of its own."""

import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks._gauges import cpu_seconds, memory_mib
from benchmarks.poll_cost import Celery, Rq
from headway.cli.group import GC_THRESHOLDS
from headway.config.load import Config
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from tests.support import servers
from tests.support.monitor import Monitor
from tests.support.processes import ROOT, Process, free_port, listening
from tests.support.waiting import until

TASKS, SCRAPES = 50_000, 20
APP = """
import os, celery
app = celery.Celery(broker=os.environ["BROKER"])
@app.task(name="shop.send")
def send(secret):
    pass
if os.environ["SDK"]:
    import headway
    headway.instrument(app)
"""


def installed(program, *pins):
    folder = ROOT / f".venv-{pins[0].partition('=')[0]}"
    if not (folder / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *pins], check=True)
    return folder / "bin" / program


def started(stack, folder, name, command, port=None, env=None):
    process = Process(command, folder / f"{name}.log", env, cwd=folder)
    stack.callback(process.kill)
    until(lambda: listening(port) if port else " ready." in process.output(), 60, process.output)
    return process


def watch_tasks(peer):
    """The monitor's CPU seconds for 1,000 tasks, and its memory after them all."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, port = stack.enter_context(servers.Redis()), free_port()
        app = stack.enter_context(closing(Celery(broker)))
        (folder / "app.py").write_text(APP)
        if peer:
            celery = installed("celery", "flower==2.2.0", "redis", "packaging")
            command = [celery, "-b", broker.url, "flower", "--address=127.0.0.1", f"--port={port}"]
            monitor = started(stack, folder, "flower", command, port)
        else:
            config = f'[sources.shop]\nkind = "celery"\nurl = "{broker.url}"'
            monitor = Monitor(folder, config, port=port).start().process
            stack.callback(monitor.kill)
        for _ in range(TASKS):  # Each needs its own id, or Flower would keep only one.
            app.enqueue("celery")
        env = {"BROKER": broker.url, "SDK": "" if peer else "1", "C_FORCE_ROOT": "1"}
        env |= {"HEADWAY_URL": f"http://127.0.0.1:{port}", "HEADWAY_STATE_DIR": folder}
        command = [
            sys.executable,
            "-m",
            "celery",
            "-A",
            "app",
            "worker",
            "-P",
            "solo",
            "-l",
            "warning",
        ]
        before, began = cpu_seconds(monitor.pid), time.monotonic()
        worker = Process([*command, *["-E"] * peer], folder / "worker.log", env, cwd=folder)
        stack.callback(worker.kill)
        until(lambda: worker.popen.poll() or not app.redis.llen("celery"), 900, every=0.5)
        for process in (worker, monitor):
            assert process.popen.poll() is None, process.output()
        took = time.monotonic() - began
        spent, memory = cpu_seconds(monitor.pid) - before, memory_mib(monitor.pid)
    return spent / TASKS * 1000, memory, TASKS / took


def many_names():
    """Memory as 10,000 workers come, report 100 tasks each, and go."""
    with tempfile.TemporaryDirectory() as folder:
        monitor = Monitor(Path(folder), server='poll = "1s"').start()
        tally = {"started": 100, "succeeded": 100, "runs": {20: 100}}
        sizes = []
        for hundred in range(100):
            reports = [
                {"process": f"p{n}", "seq": 0, "since": 0, "at": 1, "worker": f"w{n}@host"}
                | {"system": "celery", "end": "goodbye", "queues": {"mail": tally}}
                for n in range(100 * hundred, 100 * hundred + 100)
            ]
            body = json.dumps({"sent_at": 1, "reports": reports}).encode()
            assert monitor.request("/api/v1/reports", body)[0] == 200
            time.sleep(0.3)
            sizes.append(memory_mib(monitor.process.pid))
        monitor.kill()
    return sizes[9], sizes[-1]


def scrape_rq():
    """CPU milliseconds for 200 queues that hold 1,000,000 jobs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        app, port = (
            stack.enter_context(closing(Rq(stack.enter_context(servers.Redis())))),
            free_port(),
        )
        for number in range(200):
            app.fill(f"queue{number}", 5000)
        program = installed("rq-exporter", "rq-exporter==3.1.0")
        command = [program, "--host", "127.0.0.1", "--port", port, "--redis-url", app.url]
        exporter = started(stack, folder, "exporter", command, port)
        source, engine = app.watch().source, engine_for(Config(), ProcessRegistry((), time.time()))
        engine.add_source("shop", kind_of("rq"))
        gc.set_threshold(*GC_THRESHOLDS)  # As the command does.
        before, ours = cpu_seconds(exporter.pid), []
        for _ in range(SCRAPES):
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                assert b'queue="queue199"' in reply.read()
            began, now = time.process_time(), time.time()
            out = engine.step(Inputs([SourceRead("shop", now, source.read(now))]), now)
            assert len(out.verdicts[0].queues) == 200
            ours.append(time.process_time() - began)
        return (cpu_seconds(exporter.pid) - before) / SCRAPES * 1000, statistics.mean(ours) * 1000


def main():
    (theirs, their_mib, their_rate), (ours, our_mib, our_rate) = (
        watch_tasks(True),
        watch_tasks(False),
    )
    print(f"Tasks a second: {their_rate:.0f} under Flower, {our_rate:.0f} under Headway")
    print(
        f"CPU for 1,000 tasks: Flower {theirs:.3f} s, Headway {ours:.4f} s, 1/{theirs / ours:.0f}"
    )
    print(f"Memory after {TASKS:,} tasks: Flower {their_mib:.0f} MiB, Headway {our_mib:.0f} MiB")
    print("Memory after 1,000 and 10,000 worker names: {:.0f} and {:.0f} MiB".format(*many_names()))
    theirs, ours = scrape_rq()
    print(
        f"200 RQ queues: rq-exporter {theirs:.0f} ms, Headway {ours:.0f} ms, 1/{theirs / ours:.1f}"
    )


if __name__ == "__main__":
    main()
