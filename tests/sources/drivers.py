"""One small driver for each source. It puts jobs into each state, by the real library's hand.

enqueue(queue, delay)   a job, due now or later; returns its id
back_off(queue)         a job that has failed once and is due again in an hour
complete(queue)         run the next job to success
hold(queue)             have a worker take the next job and keep it
bury(queue)             a job that has failed for good; only if `sees_results`
spoil(queue)            an entry that cannot be understood
stamp_ahead(queue, s)   a job from a producer whose clock is ahead
contents()              all that the server holds
"""

import json
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta
from types import MappingProxyType

import celery
import kombu
import sqlalchemy as sa
from msgspec import msgpack

from headway.model.readings import Reading
from headway.sources import open_source, source_type
from headway.sources.sql.database import parse_url
from tests.support.redis_deployments import PASSWORD, account, logged_in
from tests.support.waiting import until


class Driver:
    sees_results = True
    server = None
    cannot = MappingProxyType({})
    """The shared tests that ask what this system does not record, each with the reason."""
    group = None
    """Drivers of one group share a server that is slow to start."""
    odd_name = "sms é:1/*"
    argument = "secret-argument"
    """What new jobs carry, and those that fail put in their errors."""
    task = None
    """The task of its jobs, if the source can read that."""
    reader_url = None
    """With the login that has the least privilege that the docs give."""

    def __init__(self, url):
        self.url, self._sources = url, []

    def settings(self, **options):
        options = {"url": self.reader_url or self.url, **options}
        return source_type(self.kind).settings_type(kind=self.kind, **options)

    def watch(self, timeout=20, **options):
        self._sources.append(Watch(self.settings(**options), timeout))
        return self._sources[-1]

    def close(self):
        for watch in self._sources:
            watch.source.close()


class Watch:
    def __init__(self, settings, timeout=20):
        self.source = open_source(settings, timeout)

    def all(self, later=0, named=()):
        """Read as if it were `later` seconds from now."""
        self.reading = self.source.read(time.time() + later, named)
        # What is stored must decode again, which holds each field to its declared type.
        msgpack.decode(msgpack.encode(self.reading), type=Reading)
        return {queue.name: queue for queue in self.reading.queues}

    def __call__(self, name="mail", later=0):
        return self.all(later)[name]


class RedisDriver(Driver):
    rights = ("+@read", "+select", "+info")

    def __init__(self, server):
        super().__init__(server.url)
        self.server, self.redis = server, server.connect()
        self.reader_url = logged_in(self.url)
        self._allow()
        start = server.start
        server.start = lambda: (start(), self._allow())

    def _allow(self):
        account(self.redis, "~*", *self.rights)

    def contents(self):
        return self.redis.info("persistence")["rdb_changes_since_last_save"]


class CeleryDriver(RedisDriver):
    kind = "celery"
    sees_results = False
    task = "shop.send"

    def __init__(self, server, stamps=True, **transport_options):
        super().__init__(server)
        self.stamps = stamps
        self.app = celery.Celery(broker=self.url, set_as_current=False)
        self.app.conf.broker_transport_options = transport_options
        self.producer, self.consumer = (self.app.connection_for_write() for _ in range(2))

    def enqueue(self, queue, delay=None, stamp=None, **options):
        stamp = stamp or time.time()
        headers = {"headway_enqueued_at": stamp, "headway_first_at": stamp} if self.stamps else {}
        options = {"queue": queue, "countdown": delay, "headers": headers, **options}
        task = options.pop("task", self.task)
        return self.app.send_task(task, [self.argument], connection=self.producer, **options).id

    def back_off(self, queue):
        job_id = self.enqueue(queue, delay=3600, retries=1)
        self.hold(queue)
        return job_id

    def hold(self, queue):
        return kombu.Queue(queue, channel=self.consumer.default_channel).get()

    def complete(self, queue):
        self.hold(queue).ack()

    def shut_down_warmly(self):
        self.consumer.default_channel.qos.restore_unacked()
        self.consumer = self.app.connection_for_write()

    def spoil(self, queue):
        self.redis.rpush(queue, b"\xff not json")

    def stamp_ahead(self, queue, seconds):
        self.enqueue(queue, stamp=time.time() + seconds)

    def close(self):
        super().close()
        if channel := self.consumer._default_channel:
            channel.qos.restore_at_shutdown = False
        self.producer.collect()
        self.consumer.collect()


class RqDriver(RedisDriver):
    kind = "rq"
    task = "tests.sources.rq_app.send"
    rights = (*RedisDriver.rights, "+pubsub|numsub")

    def __init__(self, server, app, spawn):
        super().__init__(server)
        self.app, self.spawn = app, spawn

    def call(self, name, **arguments):
        print(json.dumps([self.url, name, arguments]), file=self.app.stdin, flush=True)
        return json.loads(self.app.stdout.readline())

    def enqueue(self, queue, delay=None, **options):
        return self.call("enqueue", queue=queue, delay=delay, argument=self.argument, **options)

    def back_off(self, queue):
        job_id = self.enqueue(queue, function="fail", retries=[3, 3600], at_front=True)
        self.complete(queue)
        return job_id

    def complete(self, queue):
        return self.call("work", queues=[queue], jobs=1)

    def start_worker(self, *queues, name="w1"):
        command = ["-m", "rq.cli", "worker", "--url", self.url, "--name", name, *queues]
        worker = self.spawn(sys.executable, *command, env=self.app.env)
        until(lambda: self.redis.pubsub_numsub(f"rq:pubsub:{name}")[0][1], 60, worker.output)
        return worker

    def hold(self, queue):
        job_id = self.redis.lindex(f"rq:queue:{queue}", 0).decode()
        hanging = self.enqueue("elsewhere", function="hang")
        self.redis.hset(f"rq:job:{job_id}", "data", self.redis.hget(f"rq:job:{hanging}", "data"))
        worker = self.start_worker(queue)
        until(lambda: self.redis.hget(f"rq:job:{job_id}", "status") == b"started", 60)
        return worker

    def bury(self, queue):
        job_id = self.enqueue(queue, function="fail", at_front=True)
        self.complete(queue)
        return job_id

    def spoil(self, queue):
        self.redis.hset(f"rq:job:{self.enqueue(queue)}", "enqueued_at", b"\xff yesterday")

    def stamp_ahead(self, queue, seconds):
        stamp = f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%fZ}"
        self.redis.hset(f"rq:job:{self.enqueue(queue)}", "enqueued_at", stamp)


def moment(seconds=0):
    return datetime.now(UTC).replace(tzinfo=None) + timedelta(seconds=seconds)


class SqlDriver(Driver):
    kind = "sql"
    task = "send"

    def __init__(self, url, server=None):
        super().__init__(url)
        self.server = server
        self.engine = sa.create_engine(parse_url(url), pool_pre_ping=True)
        self.backend = self.engine.dialect.name

    def create(self):
        precise = "DATETIME(6)" if self.backend == "mysql" else "TIMESTAMP"
        long = "MEDIUMTEXT" if self.backend == "mysql" else "TEXT"
        serial = "INTEGER" if self.backend == "sqlite" else "SERIAL"
        times = [f"{name}_at {precise} NULL" for name in ("enqueued", "run", "started", "finished")]
        self.run(
            f"CREATE TABLE jobs (id {serial} PRIMARY KEY, queue VARCHAR(80), status VARCHAR(20), "
            f"{', '.join(times)}, attempts INTEGER DEFAULT 0, error {long}, payload VARCHAR(80), "
            "task VARCHAR(300) DEFAULT 'send')"
        )
        return self

    def reader(self, *tables):
        """The URL of a new account that may select from these tables and nothing else."""
        user, secret = f"reader_{uuid.uuid4().hex[:8]}", PASSWORD.replace("é", "")
        quoted = secret.replace("'", "''").replace(":", r"\:")
        if self.backend == "postgresql":
            self.run(f"CREATE ROLE {user} LOGIN PASSWORD '{quoted}'")
        else:
            self.run(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY '{quoted}'")
        grantee = user if self.backend == "postgresql" else f"{user}@'127.0.0.1'"
        for table in tables:
            self.run(f"GRANT SELECT ON {table} TO {grantee}")
            if "." in table:
                self.run(f"GRANT USAGE ON SCHEMA {table.partition('.')[0]} TO {user}")
        return sa.make_url(self.url).set(username=user, password=secret).render_as_string(False)

    def run(self, statement, parameters=None):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else None

    def insert(self, rows, table="jobs"):
        with self.engine.begin() as connection:
            columns = [sa.column(name) for name in rows[0]]
            connection.execute(sa.table(table, *columns).insert(), [*map(self._plain, rows)])

    def _plain(self, row):
        if self.backend != "sqlite":
            return row
        return {k: str(v) if isinstance(v, datetime) else v for k, v in row.items()}

    def enqueue(self, queue, delay=None, **values):
        payload = f"secret-argument {uuid.uuid4()}"
        row = {"queue": queue, "status": "pending", "enqueued_at": moment(), "payload": payload}
        self.insert([{**row, "run_at": delay and moment(delay), **values}])
        return str(self.run("SELECT id FROM jobs WHERE payload = :p", {"p": payload})[0][0])

    def update(self, job_id, **values):
        changes = ", ".join(f"{name} = :{name}" for name in values)
        self.run(f"UPDATE jobs SET {changes} WHERE id = {job_id}", self._plain(values))

    def back_off(self, queue):
        return self.enqueue(
            queue, 3600, attempts=1, started_at=moment(), error=self._error("Refused")
        )

    def hold(self, queue):
        waiting = "SELECT min(id) FROM jobs WHERE queue = :q AND status = 'pending'"
        job_id = self.run(waiting, {"q": queue})[0][0]
        self.update(job_id, status="running", started_at=moment(), attempts=1)
        return job_id

    def complete(self, queue):
        self.update(self.hold(queue), status="done", finished_at=moment())

    def bury(self, queue):
        times = {"started_at": moment(), "finished_at": moment()}
        return self.enqueue(
            queue, status="dead", attempts=1, error=self._error("ConnectionRefusedError"), **times
        )

    def _error(self, name):
        return f"{name}\n{self.argument}"

    def spoil(self, queue):
        self.enqueue(queue, enqueued_at="yesterday" if self.backend == "sqlite" else None)

    def stamp_ahead(self, queue, seconds):
        self.enqueue(queue, enqueued_at=moment(seconds))

    def contents(self):
        return self.run("SELECT * FROM jobs ORDER BY id")

    def close(self):
        super().close()
        self.engine.dispose()
