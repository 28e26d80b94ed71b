"""The monitor's CPU and memory with many queues, reporting processes and crons, on defaults.

Each queue is a Celery list that keeps up. Each process serves two queues and reports a few
jobs a second. Each cron is hourly, has a full history, and runs for half a minute.
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks._gauges import cpu_seconds, memory_mib
from benchmarks.poll_cost import Celery
from headway.model.cron_runs import Run
from headway.store.crons import survey
from headway.store.database import Store
from tests.support import servers
from tests.support.monitor import Monitor

SETTLE_S, MEASURE_S = 420, 120
"""It settles until the windows are long enough to be thinned."""


class Connection:
    def __init__(self, port):
        self._port, self._streams = port, None

    async def post(self, path, body):
        self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
        reader, writer = self._streams
        data = json.dumps(body).encode()
        head = f"POST /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}"
        writer.write(f"{head}\r\n\r\n".encode() + data)
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        assert head.startswith(b"HTTP/1.1 200"), reply


async def worker(port, number, count):
    connection, queues = Connection(port), [f"q{2 * number}", f"q{2 * number + 1}"]
    began = time.monotonic() + number / count
    tally = {"started": 3, "first_starts": 3, "succeeded": 3, "waits": {20: 3}, "runs": {26: 3}}
    tally |= {"tasks": {"send": [3, 0]}, "dependencies": {"mail-api": [3, 0]}}
    for seq in range(10**6):
        await asyncio.sleep(began + seq - time.monotonic())
        now = time.monotonic()
        report = {"process": f"p{number}", "seq": seq, "since": now - 1, "at": now}
        report |= {"system": "celery", "worker": f"w{number}", "serves": queues, "slots": 4}
        report["queues"] = dict.fromkeys(queues, tally | {"succeeded_at": now})
        report["running"] = [{"queue": queues[0], "id": f"job{seq}", "started_at": now - 0.1}]
        await connection.post("reports", {"sent_at": now, "reports": [report]})


async def cron_run(port, name, run_id):
    path = f"crons/{name}/runs"
    await Connection(port).post(path, {"id": run_id})
    await asyncio.sleep(25)
    await Connection(port).post(f"{path}/{run_id}/beat", {})
    await asyncio.sleep(5)
    await Connection(port).post(f"{path}/{run_id}/finish", {"state": "succeeded"})


async def crons(port, count, group):
    while True:
        await asyncio.sleep(60 - time.time() % 60)
        minute = int(time.time() + 1) // 60
        for number in range(minute % 60, count, 60):
            group.create_task(cron_run(port, f"c{number}", f"run-{minute}"))


async def load(monitor, processes, cron_count):
    pid = monitor.process.pid
    async with asyncio.TaskGroup() as group:
        for number in range(processes):
            group.create_task(worker(monitor.port, number, processes))
        group.create_task(crons(monitor.port, cron_count, group))
        await asyncio.sleep(SETTLE_S)
        before = cpu_seconds(pid)
        await asyncio.sleep(MEASURE_S)
        share, memory = (cpu_seconds(pid) - before) / MEASURE_S, memory_mib(pid)
        began = time.monotonic()
        status = await asyncio.to_thread(monitor.status)
        took = time.monotonic() - began
        assert len(status["crons"]) == cron_count
        assert {(q["status"], q["consumers"]) for q in status["queues"]} == {("ok", 1)}
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
    return share, memory, took


def seed(url, cron_count):
    now = time.time()
    with closing(Store(url)) as store, store.write() as db:
        for number in range(cron_count):
            times = (now - 3600 * (hours + 1) for hours in range(survey.KEPT))
            runs = [Run(f"c{number}", f"old-{at}", "succeeded", at, at + 30) for at in times]
            survey.add_runs(db, runs)


def measure(size):
    queues, processes, cron_count = int(1000 * size), int(500 * size), int(10_000 * size)
    with servers.Redis() as broker, tempfile.TemporaryDirectory() as folder:
        with closing(Celery(broker, stamps=False)) as app:
            for number in range(queues):
                app.enqueue(f"q{number}")
                app.complete(f"q{number}")
        config = f'[sources.shop]\nkind = "celery"\nurl = "{broker.url}"\n'
        config += "".join(
            f'[crons.c{n}]\nschedule = "{n % 60} * * * *"\n' for n in range(cron_count)
        )
        monitor = Monitor(Path(folder), config)
        seed(monitor.store, cron_count)
        monitor.start()
        try:
            share, memory, took = asyncio.run(load(monitor, processes, cron_count))
        finally:
            monitor.kill()
    print(
        f"{queues:,} queues, {processes} processes, {cron_count:,} crons: {share:.3f} of a core, "
        f"{memory:.0f} MiB; /api/v1/status in {took:.2f} s"
    )
    return share


if __name__ == "__main__":
    shares = [measure(float(size)) for size in sys.argv[1:] or (0.1, 1)]
    print(f"The last takes {shares[-1] / shares[0]:.1f} times the CPU of the first")
