"""What the tests of outages share: a stalled queue, a receiver, live runs and a load balancer."""

import json
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException
from itertools import count

from tests.alerts.receivers import Receiver

LIMIT = '{ warn = "2s", critical = "4s" }'


class Site(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.receiver = folder, self.enter_context(Receiver())
        self.sql(
            "CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue, status, enqueued_at, started_at)"
        )
        self.config = (
            f'[sources.shop]\nkind = "sql"\nurl = "sqlite:///{folder}/jobs.db"\n'
            f'[queues."shop/mail"]\nwait = {LIMIT}\nrun = {LIMIT}\n'
            f'restart = {{ command = "echo once >> {folder}/restarts", idempotent = true }}\n'
            '[crons.live]\nbeat = "500ms"\ndead_after = "4s"\n'
            f'[crons.dead]\nbeat = "500ms"\ndead_after = "4s"\n'
            f'on_killed = {{ command = "echo once >> {folder}/hooks" }}\n'
            '[crons.brief]\noverlap = "allow"\n'
            f'[alerts.ops]\nkind = "webhook"\nurl = "{self.receiver.url}"\n'
        )

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / "jobs.db", 30)) as db, db:
            db.execute(statement, values)

    def hang_a_job(self):
        self.sql("INSERT INTO jobs VALUES (NULL, 'mail', 'running', ?1, ?1)", time.time())

    def times_run(self, name):
        path = self.folder / name
        return len(path.read_text().split()) if path.exists() else 0

    def told(self, target):
        """The events, with a message that was delivered twice counted once."""
        bodies = {taken.json["delivery_id"]: taken.json for taken in list(self.receiver.taken)}
        return [body["event"] for body in bodies.values() if body["target"] == target]

    def keep_calling(self, function, every):
        stop = threading.Event()

        def call():
            for number in count():
                if stop.wait(every):
                    return
                function(number)

        thread = threading.Thread(target=call)
        self.callback(thread.join)
        self.callback(stop.set)
        thread.start()
        return lambda: (stop.set(), thread.join())


def post(monitors, path, body):
    """To the first that answers, as a load balancer would. Returns whether any acknowledged it."""
    for monitor in monitors:
        with suppress(OSError, HTTPException):
            data = json.dumps(body).encode()
            if monitor.request(f"/api/v1/{path}", data, timeout=1)[0] == 200:
                return True
    return False


def health(monitor):
    status, _, body = monitor.request("/healthz")
    return status, json.loads(body)


def states(monitor, cron):
    return [run["state"] for run in monitor.get(f"/api/v1/crons/{cron}/runs?limit=1000")["runs"]]
