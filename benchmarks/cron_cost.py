"""What supervising crons costs: the server for each request, the sweep, and the wrapper."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from signal import SIGKILL, SIGSTOP
from statistics import median

import sqlalchemy as sa
from msgspec.structs import asdict

from benchmarks._gauges import cpu_seconds
from headway.crons.ledger import Ledger
from headway.crons.settings import CronSettings
from headway.crons.sweep import sweep
from headway.model.cron_runs import Cron, Run
from headway.store.crons import survey, tables
from headway.store.database import Store
from tests.support import servers
from tests.support.monitor import Monitor
from tests.support.processes import HEADWAY, Process, environment, free_port, listening
from tests.support.waiting import until

ROUNDS, REQUESTS = 5, 300
CRONS = 10_000
BARE = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

async def ok(request):
    return PlainTextResponse("OK")

app = Starlette(routes=[Route("/", ok, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[1]), http="httptools", access_log=False, server_header=False)
"""
_numbers = count()


def cost(pid, port, request):
    """Server CPU for each of a series of requests, sent one at a time on one connection."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        before = cpu_seconds(pid)
        for _ in range(REQUESTS):
            connection.request("POST", *request())
            reply = connection.getresponse()
            body = reply.read()
            assert reply.status == 200, body
        return (cpu_seconds(pid) - before) / REQUESTS


def ping():
    # Each differs, or it would be dropped as a repeat.
    return f"/ping/key/job-{(number := next(_numbers)) % CRONS}", f"report {number}".encode()


def beat():
    path = f"/api/v1/crons/job-{next(_numbers) % CRONS}/runs/one/beat"
    return path, b'{"progress": null, "idle_s": 1.5}'


def crowded(store_url):
    """Give the store its crons, each with a run going."""
    now, names = time.time(), [f"job-{n}" for n in range(CRONS)]
    with closing(Store(store_url)) as store, store.write() as db:
        db.execute(tables.crons.insert(), [asdict(Cron(name, 1, True)) for name in names])
        survey.add_runs(db, [Run(name, "one", "running", now, None, now, 3600) for name in names])
    return store_url


def requests(folder, monitors):
    cases = {}
    for label, monitor in monitors.items():
        cases[f"beat, {label}"] = (monitor.process.pid, monitor.port, beat)
        if "Redis" not in label:
            cases[f"ping, {label}"] = (monitor.process.pid, monitor.port, ping)
    costs, port = defaultdict(list), free_port()
    bare = Process([sys.executable, "-c", BARE, port], folder / "bare.log")
    cases = {"bare Starlette route": (bare.pid, port, lambda: ("/", b"report")), **cases}
    try:
        until(lambda: listening(port))
        for _ in range(ROUNDS):
            for label, case in cases.items():
                costs[label].append(cost(*case))
    finally:
        bare.kill()
    base = median(costs["bare Starlette route"])
    print(f"Server CPU for one request among {CRONS:,} crons, and cores if all of them make it")
    for label, found in costs.items():
        each, every = median(found), 60 if label.startswith("ping") else CronSettings().beat
        load = f"{each * CRONS / every:.2f} cores at one every {every:g} s"
        print(f"  {label:28}{each * 1e6:6.0f} µs  {each / base:4.1f}x  {load}")


def swept(store_url, redis_url, size):
    """Queries and seconds of a sweep that finds all runs alive, then of one that kills them all."""
    crons = {f"job-{n}": CronSettings(overlap="allow") for n in range(100)}
    now, queries, results = time.time(), [], []
    with closing(Store(store_url)) as store:
        ledger = Ledger(store, crons, redis_url)
        ledger.pulse(now)
        sweep(ledger, now)
        runs = [
            Run(f"job-{n % 100}", f"run-{n}", "running", now, None, now, dead_after=5)
            for n in range(size)
        ]
        with store.write() as db:
            survey.add_runs(db, runs)
        sa.event.listen(store.engine, "before_cursor_execute", lambda *_: queries.append(1))
        for pause, left in ((0, size), (5.5, 0)):
            while time.time() < now + pause:
                ledger.pulse(time.time())
                time.sleep(0.2)
            queries.clear()
            began = time.perf_counter()
            sweep(ledger, time.time())
            results.append(f"{len(queries)} queries, {(time.perf_counter() - began) * 1e3:4.0f} ms")
            with store.read() as db:
                assert len(survey.running(db)) == left
    return results


def sweeps(folder, postgres, redis):
    print("One sweep, with a batch counted as one query")
    for size in (10, 10_000):
        for label, store_url, redis_url in (
            ("SQLite", f"sqlite:///{folder}/sweep-{size}.db", None),
            ("PostgreSQL and Redis", postgres.new_database(), redis.url.replace("/0", "/5")),
        ):
            alive, dead = swept(store_url, redis_url, size)
            print(f"  {size:6,} runs, {label:22} all alive: {alive}   all dead: {dead}")


def process_cpu(command, env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, env=env, check=True, capture_output=True)
    assert not done.stderr, done.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def wrapper(folder, monitor):
    env = environment(HEADWAY_URL=monitor.url, HEADWAY_STATE_DIR=folder)
    wrapped = [Path(sys.executable).with_name("headway"), "run", "wrapped", "--", "true"]
    pairs = [
        (process_cpu([sys.executable, "-c", "pass"], env), process_cpu(wrapped, env))
        for _ in range(25)
    ]
    bare, run = (median(column) for column in zip(*pairs, strict=True))
    print("Process CPU")
    print(f"  {'python -c pass':28}{bare * 1e3:6.1f} ms")
    print(f"  {'headway run NAME -- true':28}{run * 1e3:6.1f} ms  {run / bare:4.1f}x")


def delays(folder, monitor):
    env = environment(HEADWAY_URL=monitor.url, HEADWAY_STATE_DIR=folder)
    command = [*HEADWAY, "run", "wrapped", "--", "date", "+%s.%N"]
    print("Time until the command starts")
    for label, fault in (("server up", 0), ("server frozen", SIGSTOP), ("server gone", SIGKILL)):
        monitor.process.signal_all(fault)
        began = time.time()
        started = float(subprocess.run(command, env=env, capture_output=True).stdout)
        print(f"  {label:28}{started - began:6.2f} s")


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(servers.Postgres())
        redis = stack.enter_context(servers.Redis())
        monitors = {}
        for label, store, database in (
            ("SQLite", f"sqlite:///{folder}/plain.db", None),
            ("PostgreSQL", postgres.new_database(), None),
            ("SQLite and Redis", f"sqlite:///{folder}/redis.db", 1),
            ("PostgreSQL and Redis", postgres.new_database(), 2),
        ):
            server = f'redis = "redis://127.0.0.1:{redis.port}/{database}"' if database else ""
            server += '\nping_key = "key"'
            monitors[label] = Monitor(folder, "", store=crowded(store), server=server).start()
            stack.callback(monitors[label].kill)
        print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
        requests(folder, monitors)
        wrapper(folder, monitors["SQLite"])
        sweeps(folder, postgres, redis)
        delays(folder, monitors["SQLite"])


if __name__ == "__main__":
    main()
