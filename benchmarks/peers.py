"""Headway beside rq-exporter, and its memory as workers come and go."""

import gc
import json
import statistics
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks._gauges import cpu_seconds, memory_mib
from benchmarks._peers import installed, started
from benchmarks.poll_cost import Rq
from headway.cli.group import GC_THRESHOLDS
from headway.config.load import Config
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from tests.support import servers
from tests.support.monitor import Monitor
from tests.support.processes import free_port

SCRAPES = 20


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
        program = installed("rq-exporter==3.1.0") / "rq-exporter"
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
    print("Memory after 1,000 and 10,000 worker names: {:.0f} and {:.0f} MiB".format(*many_names()))
    theirs, ours = scrape_rq()
    print(
        f"200 RQ queues: rq-exporter {theirs:.0f} ms, Headway {ours:.0f} ms, 1/{theirs / ours:.1f}"
    )


if __name__ == "__main__":
    main()
