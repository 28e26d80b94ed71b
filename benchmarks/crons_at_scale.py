"""What many crons cost a real server: its pages, its first status, and a start among viewers.

Each cron has a history of 100 runs. `--before` names a checkout of another release, which is then
measured in the same run, on a store of its own making.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import sqlalchemy as sa

from benchmarks._gauges import cpu_seconds
from headway.plumbing.database_urls import parse_database_url
from tests.support import servers
from tests.support.monitor import Monitor

HISTORY = 100
PAGES, PAGE_EVERY_S, SCRAPERS, SCRAPE_EVERY_S = 25, 5.0, 2, 15.0
VIEWS = ("/", "/metrics", "/api/v1/status", "/search?q=c123", "/cron?name=c1")
HERE = Path(__file__).parents[1]
MIGRATE = "import sys; from headway.store.database import Store; Store(sys.argv[1]).close()"
SERVE = "from headway.cli import main; main()"
_RUNS = sa.text(
    "WITH RECURSIVE earlier(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM earlier WHERE n < :last) "
    "INSERT INTO cron_runs (cron, id, state, started_at, finished_at, doubtful) "
    "SELECT :cron, 'old-' || n, 'succeeded', :at - n * :gap, :at - n * :gap + 30, false "
    "FROM earlier"
)


def punctual(number, now):
    """A schedule, its last run and the time between runs. No slot comes while we measure."""
    at = (now // 60 - 2 - number % 40) * 60
    return f"{at // 60 % 60:.0f} * * * *", at + random.random(), 3600


def astray(number, now):
    """Daily at any minute. Every other one ran in the wrong zone, and the rest at any time."""
    slot = (now // 60 - number % 1440) * 60 - 43200
    off = 3600 * random.randint(1, 9) if number % 2 else random.uniform(300, 40000)
    return f"{slot // 60 % 60:.0f} {slot // 3600 % 24:.0f} * * *", slot + off, 86400


@contextmanager
def server(checkout, count, kind, postgres=None):
    with tempfile.TemporaryDirectory() as folder:
        env = {"PYTHONPATH": str(checkout / "src")}
        url = postgres.new_database() if postgres else f"sqlite:///{folder}/store.db"
        subprocess.run([sys.executable, "-c", MIGRATE, url], env=env, check=True)
        crons = {f"c{number}": kind(number, time.time()) for number in range(count)}
        engine = parse_database_url(url).engine()
        with engine.begin() as db:
            rows = [
                {"cron": name, "at": at, "gap": float(gap), "last": HISTORY - 1}
                for name, (_, at, gap) in sorted(crons.items())
            ]
            if postgres:  # No triggers, which would take minutes.
                db.exec_driver_sql("SET LOCAL session_replication_role = replica")
            db.execute(_RUNS, rows)
            add = "INSERT INTO crons (name, fence, registered, plan, judged_until) "
            values = "VALUES (:name, 0, false, :plan, :now)"
            plans = [{"name": n, "plan": f"{c[0]} UTC"} for n, c in crons.items()]
            db.execute(sa.text(add + values), [each | {"now": time.time()} for each in plans])
            if sa.inspect(db).has_table("cron_changes"):  # A server would have trimmed them.
                db.exec_driver_sql("DELETE FROM cron_changes")
            if postgres:
                db.exec_driver_sql("ANALYZE")
        config = "".join(f'[crons.{n}]\nschedule = "{c[0]}"\n' for n, c in crons.items())
        program = [sys.executable, "-c", SERVE]
        monitor = Monitor(Path(folder), config, store=url, env=env, program=program).start()
        monitor.engine = engine
        try:
            yield monitor
        finally:
            monitor.kill()
            engine.dispose()


def cost(monitor, path, timeout=120):
    """The server's CPU time and the wall time of one request."""
    pid = monitor.process.popen.pid
    cpu, began = cpu_seconds(pid), time.monotonic()
    status, _, body = monitor.request(path, timeout=timeout)
    assert status in (200, 404), body[:200]  # An older release may lack the page.
    return cpu_seconds(pid) - cpu if status == 200 else None, time.monotonic() - began


def settle(monitor):
    """Wait for the work that a new leader does once."""
    pid = monitor.process.popen.pid
    for _ in range(60):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) - before < 0.12:
            return


def views(monitor, options):
    for path in VIEWS:
        cost(monitor, path)
    settle(monitor)
    before = cpu_seconds(monitor.process.popen.pid)
    time.sleep(options.idle)
    idle = (cpu_seconds(monitor.process.popen.pid) - before) / options.idle
    found = {"idle, in ms of CPU a second": idle}
    for path in VIEWS:
        costs = []
        for _ in range(options.repeats):
            time.sleep(options.pause)
            costs.append(cost(monitor, path)[0])
        found[f"{path}, in ms of CPU"] = None if None in costs else median(costs)
    return found


def starts(monitor, count, options):
    """Pages and scrapers ask as browsers and Prometheus do, while crons start five a second."""
    over, waits = threading.Event(), []

    def watch(path, every):
        over.wait(random.uniform(0, every))
        while not over.is_set():
            began = time.monotonic()
            try:
                monitor.request(path, timeout=30)
            except OSError:
                continue
            over.wait(every - (time.monotonic() - began))

    def post(path, body):
        with closing(http.client.HTTPConnection("127.0.0.1", monitor.port, timeout=60)) as link:
            link.request("POST", f"/api/v1/crons/{path}", json.dumps(body))
            return link.getresponse().status

    def term():
        with monitor.engine.connect() as db:
            return db.scalar(sa.text("SELECT term FROM lease"))

    first_term, end = term(), time.monotonic() + options.seconds
    for args in [("/", PAGE_EVERY_S)] * PAGES + [("/metrics", SCRAPE_EVERY_S)] * SCRAPERS:
        threading.Thread(target=watch, args=args, daemon=True).start()
    while (began := time.monotonic()) < end:
        runs, run_id = f"c{random.randrange(count)}/runs", f"new-{len(waits)}"
        is_taken = post(runs, {"id": run_id}) == 200
        waits.append(time.monotonic() - began if is_taken else float("inf"))
        post(f"{runs}/{run_id}/finish", {"state": "succeeded"})
        time.sleep(max(0, began + 0.2 - time.monotonic()))
    over.set()
    waits.sort()
    return (
        f"{sum(wait <= 0.2 for wait in waits)} of {len(waits)} starts within 200 ms (median "
        f"{1000 * median(waits):.0f}, slowest {1000 * waits[-1]:.0f}), "
        f"{term() - first_term} lapses of the lease"
    )


def first_status(checkout, count):
    with server(checkout, count, astray) as monitor:
        try:
            cpu, wall = cost(monitor, "/api/v1/status", timeout=60)
        except OSError:
            return "over 60 s"
        noted = sum(bool(cron["notes"]) for cron in monitor.status()["crons"])
    return f"{wall:.2f} s, with {cpu:.2f} s of CPU; {noted:,} crons have a note on their zone"


def measure(checkouts, count, postgres, options):
    costs = {}
    for label, checkout in checkouts.items():
        if "first" in options.parts:
            print(f"{label}, first status off schedule: {first_status(checkout, count)}")
        if {"views", "sqlite"} & set(options.parts):
            with server(checkout, count, punctual) as monitor:
                settle(monitor)
                if "views" in options.parts:
                    costs[label] = views(monitor, options)
                if "sqlite" in options.parts:
                    print(f"{label}, on SQLite: {starts(monitor, count, options)}")
        if postgres:
            with server(checkout, count, punctual, postgres) as monitor:
                settle(monitor)
                print(f"{label}, on PostgreSQL: {starts(monitor, count, options)}")
    for what, now in costs.get("now", {}).items():
        before = costs.get("before", {}).get(what)
        ratio = f", against {1000 * before:.0f} before: {now / before:.2f}" if before else ""
        print(f"{what}: {1000 * now:.0f}{ratio}")


def main():
    parts = ["first", "views", "sqlite", "postgres"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="a checkout of another release")
    parser.add_argument("--crons", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=60, help="of starts among viewers")
    parser.add_argument("--idle", type=float, default=10, help="seconds with no request")
    parser.add_argument("--repeats", type=int, default=5, help="of each view")
    parser.add_argument("--pause", type=float, default=1, help="seconds before each view")
    options = parser.parse_args()
    checkouts = {"now": HERE} | ({"before": options.before.resolve()} if options.before else {})
    with ExitStack() as stack:
        postgres = stack.enter_context(servers.Postgres()) if "postgres" in options.parts else None
        for count in options.crons:
            print(f"{count:,} crons")
            measure(checkouts, count, postgres, options)


if __name__ == "__main__":
    main()
