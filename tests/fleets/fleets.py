"""Real Celery, RQ and table workers behind one interface, so that each fault is written once."""

import os
import re
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta

import redis
import rq

from headway.demo.mail_api import MailApi
from tests.fleets import table_worker
from tests.fleets.celery_producer import CeleryProducer
from tests.fleets.work import SECRET
from tests.support import servers
from tests.support.processes import Process, free_port
from tests.support.waiting import until

FOR_EVER = 1000
OWN = re.compile(rb"headway[.-](canary|dead)|drill-")


class Fleet(ExitStack):
    ready_line: str

    def __init__(self, folder, sdk=True):
        super().__init__()
        self.folder, self.sdk = folder, sdk
        self.port = free_port()
        """Where its workers expect the monitor."""
        self.mail_api = MailApi(free_port())
        self.callback(self.mail_api.refuse)
        self.workers = []
        self._traffic = None
        self._lock = threading.Lock()

    def start_workers(self, count=1, *, queue="mail", slots=1, wait=True, **env):
        """`slots` is a pool's size. Where a worker has no pool, more workers are started."""
        started = []
        for _ in range(count if self.has_pool else count * slots):
            name = f"worker{len(self.workers) + 1}"
            process = Process(
                self.worker_command(name, queue, slots),
                self.folder / f"{name}.log",
                {**self.environment(), "HEADWAY_WORKER": name, **env},
                cwd=self.folder,
            )
            process.name = name
            self.callback(process.kill)
            self.workers.append(process)
            started.append(process)
        for process in started if wait else ():
            until(lambda p=process: self.ready_line in p.output(), 60, process.output)
        return started

    def environment(self):
        return {
            "HEADWAY_URL": f"http://127.0.0.1:{self.port}",
            "HEADWAY_STATE_DIR": self.folder,
            "FLEET_FOLDER": self.folder,
            "FLEET_MAIL_API": self.mail_api.url,
            "FLEET_SDK": "1" if self.sdk else "",
        }

    def switch(self, name, on=True):
        (self.folder / name).touch() if on else (self.folder / name).unlink()

    def enqueue(self, count=1, kind="plain", *, queue="mail", retries=FOR_EVER, **options):
        """Returns the id of the last job."""
        options = {"back_off": 0, "delay": 0, **options}
        with self._lock:
            ids = [self.add(queue, kind, retries, **options) for _ in range(count)]
        return str(ids[-1])

    def traffic(self, per_second, **options):
        """Keep jobs coming at this rate, in place of any earlier traffic."""
        if self._traffic:
            self._traffic.set()
        stop = self._traffic = threading.Event()

        def feed():
            due = time.monotonic()
            while per_second and not stop.wait(max(0, due - time.monotonic())):
                self.enqueue(**options)
                due += 1 / per_second

        thread = threading.Thread(target=feed)
        self.callback(thread.join)
        self.callback(stop.set)
        thread.start()

    def freeze_pool(self):
        for worker in self.workers:
            for child in worker.family():
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGSTOP)

    def stop_worker(self, worker):
        """A warm shutdown."""
        worker.stop()

    def leftovers(self):
        """All of Headway's own that is in the broker."""
        raise NotImplementedError

    def recover(self):
        """Do what the system's supervisor does for a dead worker. Most need nothing."""


class RedisFleet(Fleet):
    def __init__(self, folder, sdk=True):
        super().__init__(folder, sdk)
        self.broker = self.enter_context(servers.Redis())
        self.url = self.broker.url
        self.source = f'kind = "{self.kind}"\nurl = "{self.url}"'

    def leftovers(self):
        with self.broker.connect() as client:
            found = []
            for key in client.scan_iter():
                read = {
                    b"list": lambda key: client.lrange(key, 0, -1),
                    b"zset": lambda key: client.zrange(key, 0, -1),
                    b"hash": client.hkeys,
                }.get(client.type(key), lambda key: [])
                found += [each for each in (key, *read(key)) if OWN.search(each)]
            return found


class CeleryFleet(RedisFleet):
    kind, has_pool, ready_line = "celery", True, " ready."

    def __init__(self, folder, sdk=True):
        super().__init__(folder, sdk)
        # The SDK's hooks are global to a process, so the producer has one of its own.
        self._producer = CeleryProducer(self.environment())
        self.callback(self._producer.close)

    def environment(self):
        return {**super().environment(), "FLEET_BROKER": self.url, "C_FORCE_ROOT": "1"}

    def worker_command(self, name, queue, slots):
        quiet = ["--without-gossip", "--without-mingle", "-l", "info"]
        celery = [sys.executable, "-m", "celery", "-A", "tests.fleets.celery_app"]
        return [*celery, "worker", "-Q", queue, "-c", slots, "-n", f"{name}@test", *quiet]

    def add(self, queue, kind, retries, back_off, delay):
        task = "send_surely" if kind == "kills" else "send"
        return self._producer.send(task, [kind, SECRET, retries, back_off], queue, delay)


class RqFleet(RedisFleet):
    kind, has_pool, ready_line = "rq", False, "Listening on"

    def __init__(self, folder, sdk=True):
        super().__init__(folder, sdk)
        self._redis = self.enter_context(redis.Redis.from_url(self.url))
        self.scheduler = ["--with-scheduler"]

    def worker_command(self, name, queue, slots):
        worker = ["-w", "headway.rq.Worker"] if self.sdk else []
        # Importing the job's module first spares each work horse from doing it.
        main = "import tests.fleets.work, rq.cli; rq.cli.main()"
        options = ["--url", self.url, "--name", name, *worker, *self.scheduler]
        return [sys.executable, "-c", main, "worker", queue, *options]

    def add(self, queue, kind, retries, back_off, delay):
        queue = rq.Queue(queue, connection=self._redis)
        job = ("tests.fleets.work.perform", kind, SECRET)
        retry = rq.Retry(max=retries, interval=round(back_off)) if retries else None
        if delay:
            return queue.enqueue_in(timedelta(seconds=delay), *job, retry=retry).id
        return queue.enqueue(*job, retry=retry).id

    def stop_worker(self, worker):
        """RQ's own pubsub thread sometimes keeps the process alive after it has signed off."""
        worker.popen.terminate()
        until(lambda: self._redis.hexists(f"rq:worker:{worker.name}", "death"))

    def freeze_pool(self):
        """A work horse exists only during a job, so the jobs are held until it is stopped."""
        self.switch("deadlock")
        self.enqueue(len(self.workers))
        until(lambda: self._redis.zcard("rq:wip:mail") == len(self.workers))
        super().freeze_pool()


class TableFleet(Fleet):
    kind, has_pool, ready_line = "sql", False, "ready"

    def __init__(self, folder, sdk=True):
        super().__init__(folder, sdk)
        self.path = folder / "jobs.db"
        self.db = table_worker.connect(self.path)
        self.callback(self.db.close)
        self.db.executescript(table_worker.SCHEMA)
        self.url = f"sqlite:///{self.path}"
        self.source = f'kind = "sql"\nurl = "{self.url}"\ncanary_row = {{ kind = "canary" }}'

    def worker_command(self, name, queue, slots):
        return [sys.executable, "-m", "tests.fleets.table_worker", self.path, queue]

    def add(self, queue, kind, retries, back_off, delay):
        now = time.time()
        return self.db.execute(
            "INSERT INTO jobs (queue, kind, retries, back_off, enqueued_at, run_at) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (queue, kind, retries, back_off, now, now + delay),
        ).lastrowid

    def freeze_pool(self):
        self.switch("frozen")

    def leftovers(self):
        with self._lock:
            own = "SELECT id FROM jobs WHERE kind = 'canary' OR kind LIKE '%drill%'"
            return self.db.execute(own).fetchall()

    def recover(self):
        """The job goes back as it was: a rolled-back claim raises no count of attempts."""
        for worker in list(self.workers):
            if worker.popen.poll() is not None and not hasattr(worker, "replaced"):
                worker.replaced = self.start_workers()
                with self._lock:
                    self.db.execute(
                        "UPDATE jobs SET status = 'pending', attempts = 0, run_at = ? "
                        "WHERE status = 'running' AND pid = ?",
                        (time.time(), worker.pid),
                    )


FLEETS = {"celery": CeleryFleet, "rq": RqFleet, "table": TableFleet}
