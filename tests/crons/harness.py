"""Two ways to try crons: a ledger with a clock of its own, and a whole site of real processes."""

import json
import sys
from datetime import datetime
from pathlib import Path

from headway.crons import pings
from headway.crons.agenda import Agenda
from headway.crons.board import Board, status_of
from headway.crons.ledger import Ledger
from headway.crons.messages import Beat, Finish, Start
from headway.crons.settings import CronSettings
from headway.crons.sweep import sweep
from headway.store.crons import tables
from tests.support.processes import HEADWAY, run_headway
from tests.support.waiting import until

BEAT, DEAD_AFTER = 0.25, 2.0
FAST = f'beat = "{BEAT}s"\ndead_after = "{DEAD_AFTER}s"\n'
PATCHES = {
    "plain": "",
    "gevent": "import gevent.monkey; gevent.monkey.patch_all()",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet; "
    "eventlet.monkey_patch()",
}


def at(text):
    return datetime.fromisoformat(text).timestamp()


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def empty(store):
    with store.write() as db:
        for table in (tables.runs, tables.crons, tables.hosts, tables.schedulers, tables.hearing):
            db.execute(table.delete())


class Bench:
    """The cron "job", on a monitor that hears all that happens between `outage` calls."""

    def __init__(self, store, now="2027-01-04T02:00:00Z", **settings):
        self.now = at(now)
        self.ledger = Ledger(store, {"job": CronSettings(**settings)})
        self.ledger.pulse(self.now, interrupted=True)
        self._kept_for = None
        self.sweep()

    def sweep(self):
        return sweep(self.ledger, self.now, self._kept()[0])

    def _kept(self):
        """A test that puts in another ledger has restarted the monitor."""
        if self._kept_for is not self.ledger:
            self._kept_for, self._memory = self.ledger, (Agenda(), Board(self.ledger))
        return self._memory

    def wait(self, seconds, swept=True):
        self.now += seconds
        # One pulse stands for all those in between.
        gap, self.ledger.longest_gap = self.ledger.longest_gap, 1e9
        self.ledger.pulse(self.now)
        self.ledger.longest_gap = gap
        if swept:
            self.sweep()

    def wait_until(self, text):
        self.wait(at(text) - self.now)

    def outage(self, seconds):
        self.now += seconds
        self.ledger.pulse(self.now)
        self.sweep()

    def start(self, run_id, **fields):
        return self.ledger.start("job", Start(run_id, **fields), self._tick())

    def ask(self, run_id, earlier=None):
        """A start that can wait, or its repeat after the `earlier` reply."""
        return self.start(run_id, can_wait=True, waiting_since=earlier and earlier.waiting_since)

    def beat(self, run_id, **fields):
        return self.ledger.beat("job", run_id, Beat(**fields), self._tick())

    def finish(self, run_id, state="succeeded", **fields):
        return self.ledger.finish("job", run_id, Finish(state, **fields), self._tick())

    def run(self, state="succeeded"):
        run_id = f"run-{self.now * 1000:.0f}"
        self.start(run_id)
        self.finish(run_id, state)

    def ping(self, state="succeeded", rid=None, **fields):
        report = None if state == "start" else Finish(state, **fields)
        pings.take(self.ledger, "job", report, rid, self._tick())

    def runs(self):
        """Oldest first."""
        return self.ledger.history("job", 1000, self.now)[1][::-1]

    def states(self):
        return [run.state for run in self.runs()]

    def status(self):
        """The verdict that a server has kept, which must be what judging afresh gives."""
        kept = next(cron for cron in self._kept()[1].statuses(self.now) if cron.name == "job")
        assert kept == status_of(self.ledger, "job", self.now)
        return kept

    def _tick(self):
        self.now += 0.001
        return self.now


class Site:
    def __init__(self, monitor, spawn, folder):
        self.monitor, self.spawn, self.folder = monitor, spawn, folder

    def env(self, host="a", **extra):
        state = self.folder / "hosts" / host
        return {"HEADWAY_URL": self.monitor.url, "HEADWAY_STATE_DIR": state, **extra}

    def headway(self, *args, env=None, **options):
        return run_headway(*args, cwd=self.folder, env=env or self.env(), **options)

    def run(self, script="true", name="job", **options):
        return self.headway("run", name, "--", "sh", "-c", script, **options)

    def begin(self, script, name="job", env=None):
        return self.spawn(*HEADWAY, "run", name, "--", "sh", "-c", script, env=env or self.env())

    def hold(self, mark, name="job", env=None):
        """Begin a run that lasts until `release`, and wait for its command to be going."""
        wait = f"until [ -e {mark}.over ]; do sleep 0.1; done"
        process = self.begin(f"echo $$ > {mark}; {wait}; touch {mark}.worked", name, env)
        process.child = int(self.written(mark, process))
        return process

    def release(self, mark):
        (self.folder / f"{mark}.over").touch()

    def python(self, code, env=None):
        return self.spawn(sys.executable, "-u", "-c", code, env=env or self.env())

    def written(self, name, process=None):
        path = self.folder / name
        return until(
            lambda: path.exists() and path.read_text(), 30, process.output if process else name
        )

    def post(self, path, body):
        status, _, reply = self.monitor.request(f"/api/v1/crons/{path}", json.dumps(body).encode())
        return status, json.loads(reply)

    def runs(self, name="job"):
        """Oldest first."""
        status, _, body = self.monitor.request(f"/api/v1/crons/{name}/runs")
        return json.loads(body)["runs"][::-1] if status == 200 else []

    def states(self, name="job"):
        return [run["state"] for run in self.runs(name)]

    def reaches(self, *states, name="job"):
        until(lambda: self.states(name) == list(states), 30, lambda: self.runs(name), every=0.1)

    def cron(self, name="job"):
        return next(cron for cron in self.monitor.status()["crons"] if cron["name"] == name)
