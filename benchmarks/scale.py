"""The monitor's CPU, memory and disk writes with many queues, processes and crons, on defaults.

Each queue is a Celery list that keeps up. Each process serves two queues and reports about three
jobs a second for each. In mixed traffic they are of three tasks, with random times and 1% of
failures. In plain traffic they are of one task, and all alike. Each cron is hourly, has a full
history, and runs for half a minute.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks._gauges import cpu_seconds, memory_mib, written_bytes
from benchmarks.poll_cost import Celery
from headway.model.cron_runs import Run
from headway.model.figures import histogram
from headway.store.crons import survey
from headway.store.database import Store
from tests.support import servers
from tests.support.monitor import Monitor

TASKS = {"shop.tasks.send_mail": 0.1, "shop.tasks.sync_order": 0.3, "shop.tasks.invoice": 1.0}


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


def plain_tally(now):
    said = {"started": 3, "first_starts": 3, "succeeded": 3, "succeeded_at": now}
    said |= {"waits": {20: 3}, "runs": {26: 3}, "dependencies": {"mail-api": [3, 0]}}
    said |= {"task_waits": {"send": {20: 3}}, "task_runs": {"send": {26: 3}}}
    return said | {"tasks": {"send": [3, 0]}, "task_seconds": {"send": 0.2}}


def mixed_tally(now):
    tasks = random.choices(list(TASKS), (6, 3, 1), k=random.randint(1, 5))
    runs = {
        name: [TASKS[name] * random.lognormvariate(0, 0.5) for _ in range(tasks.count(name))]
        for name in set(tasks)
    }
    waits = {name: [random.expovariate(50) for _ in each] for name, each in runs.items()}
    said = dict.fromkeys(("started", "first_starts", "succeeded"), len(tasks))
    for key, times in (("runs", runs), ("waits", waits)):
        said[key] = histogram(seconds for each in times.values() for seconds in each)
        said[f"task_{key}"] = {name: histogram(each) for name, each in times.items()}
    said["tasks"] = {name: [len(each), 0] for name, each in runs.items()}
    said["task_seconds"] = {name: round(sum(each), 4) for name, each in runs.items()}
    said |= {"succeeded_at": now, "dependencies": {"mail-api": [len(tasks), 0]}}
    if random.random() < 0.03:
        failure = {"id": f"{random.getrandbits(128):x}", "error": "CardDeclined", "final": True}
        failure |= {"task": tasks[0], "where": "billing.py:17 in charge", "at": now}
        said["tasks"][tasks[0]][1] = 1
        said |= {"failed": 1, "dead": 1, "failures": [failure], "task_deaths": {tasks[0]: 1}}
        said["started"] = said["first_starts"] = len(tasks) + 1
    return said


TRAFFIC = {"plain": plain_tally, "mixed": mixed_tally}


async def worker(port, number, count, tally):
    connection, queues = Connection(port), [f"q{2 * number}", f"q{2 * number + 1}"]
    began = time.monotonic() + number / count
    for seq in range(10**6):
        await asyncio.sleep(began + seq - time.monotonic())
        now = time.monotonic()
        report = {"process": f"p{number}", "seq": seq, "since": now - 1, "at": now}
        report |= {"system": "celery", "worker": f"w{number}", "serves": queues, "slots": 4}
        report["queues"] = {queue: tally(now) for queue in queues}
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


async def load(monitor, processes, cron_count, options):
    pid = monitor.process.pid
    async with asyncio.TaskGroup() as group:
        for number in range(processes):
            group.create_task(worker(monitor.port, number, processes, TRAFFIC[options.traffic]))
        group.create_task(crons(monitor.port, cron_count, group))
        await asyncio.sleep(options.settle)
        before, wrote = cpu_seconds(pid), written_bytes(pid)
        await asyncio.sleep(options.measure)
        share, memory = (cpu_seconds(pid) - before) / options.measure, memory_mib(pid)
        daily_gb = (written_bytes(pid) - wrote) / options.measure * 86400 / 1e9
        began = time.monotonic()
        status = await asyncio.to_thread(monitor.status)
        took = time.monotonic() - began
        assert len(status["crons"]) == cron_count
        assert not processes or {q["consumers"] for q in status["queues"]} == {1}
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
    return share, memory, daily_gb, took


def seed(url, cron_count):
    now = time.time()
    with closing(Store(url)) as store, store.write() as db:
        for number in range(cron_count):
            times = (now - 3600 * (hours + 1) for hours in range(survey.KEPT))
            runs = [Run(f"c{number}", f"old-{at}", "succeeded", at, at + 30) for at in times]
            survey.add_runs(db, runs)


def measure(queues, processes, cron_count, options):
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
            share, memory, daily_gb, took = asyncio.run(
                load(monitor, processes, cron_count, options)
            )
        finally:
            monitor.kill()
    print(
        f"{queues:,} queues, {processes} processes, {cron_count:,} crons: {share:.3f} of a core, "
        f"{memory:.0f} MiB, {daily_gb:.1f} GB written a day; /api/v1/status in {took:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = ["100,50,1000", "1000,0,0", "1000,500,0", "1000,500,10000"]
    parser.add_argument("sizes", nargs="*", default=sizes, help="queues,processes,crons")
    parser.add_argument("--traffic", choices=TRAFFIC, default="mixed")
    parser.add_argument("--settle", type=float, default=900, help="until errors are usual")
    parser.add_argument("--measure", type=float, default=300)
    options = parser.parse_args()
    for size in options.sizes:
        measure(*map(int, size.split(",")), options)
