"""A real worker of each system, whose jobs fail until the shop is mended."""

import os
import sys
from collections import Counter
from contextlib import closing

import dramatiq
import redis
import rq
from celery import Celery
from click.testing import CliRunner
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker

from headway.cli.dead import command
from headway.config.load import load_config
from headway.releasing.search import search
from headway.releasing.selection import Selection
from tests.support.waiting import until


class Shop:
    def __init__(self, folder, spawn, source, broker=""):
        self.folder, self.spawn, self.broker = folder, spawn, broker
        self.toml = f"[sources.shop]\n{source}\n"
        self.path = folder / "shop.toml"
        self.path.write_text(self.toml)
        self.env = {"SHOP_FOLDER": folder, "SHOP_BROKER": broker, "HEADWAY_STATE_DIR": folder}

    @property
    def config(self):
        return load_config(self.path)

    def dead(self, **filters):
        found = search(self.config, Selection(**filters), 1000, queues_of=lambda source: ["mail"])
        assert not found.faults
        return found

    def until_dead(self, count):
        until(lambda: self.dead().count == count, 90, self.worker.output, every=0.3)

    def mend(self):
        (self.folder / "mended").touch()

    def passed(self):
        path = self.folder / "passed"
        return Counter(path.read_text().split() if path.exists() else ())

    def all_pass_once(self, orders):
        """The worker takes jobs in turn, so no copy is left behind a last one that has passed."""
        self.send(["last"])
        until(lambda: self.passed().keys() >= {*orders, "last"}, 90, self.worker.output)
        assert self.passed() == Counter([*orders, "last"])
        assert self.dead().count == 0

    def cli(self, *args):
        return CliRunner().invoke(command, [*args, "-c", str(self.path)])


class CeleryShop(Shop):
    def start(self, monitor_url, *options):
        env = {**self.env, "HEADWAY_URL": monitor_url, "C_FORCE_ROOT": "1"}
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "-l", "info"]
        celery = [sys.executable, "-m", "celery", "-A", "tests.releasing.celery_app", "worker"]
        self.worker = self.spawn(*celery, "-Q", "mail,other", "-c", 1, *quiet, *options, env=env)

    def send(self, orders, task="invoice", queue="mail", protocol=2, **options):
        with Celery(broker=self.broker, set_as_current=False) as app:
            app.conf.task_protocol = protocol
            prefix = self.env.get("SHOP_PREFIX", "")
            app.conf.broker_transport_options = {"global_keyprefix": prefix}
            with app.connection_for_write() as connection:
                producer = app.amqp.Producer(connection, auto_declare=False)
                for order in orders:
                    ours = {"task_id": order, "queue": queue, "producer": producer}
                    app.send_task(task, [order], **ours, **options)


class RqShop(Shop):
    def start(self):
        main = ["-c", "import rq.cli; rq.cli.main()", "worker", "mail", "-w", "rq.SimpleWorker"]
        self.worker = self.spawn(sys.executable, *main, "--url", self.broker, env=self.env)

    def send(self, orders):
        with redis.Redis.from_url(self.broker) as client:
            for order in orders:
                rq.Queue("mail", connection=client).enqueue("tests.releasing.orders.perform", order)


class DramatiqShop(Shop):
    def start(self):
        self.worker = self.spawn(sys.executable, "-m", "tests.releasing.dramatiq_app", env=self.env)

    def send(self, orders):
        kind = RedisBroker if self.broker.startswith("redis") else RabbitmqBroker
        with closing(kind(url=self.broker, middleware=[])) as broker:
            for order in orders:
                broker.enqueue(dramatiq.Message("mail", "invoice", (order,), {}, {}))


class TableShop(Shop):
    def start(self):
        self.worker = self._run()

    def send(self, orders):
        sender = self._run(*orders)
        assert sender.popen.wait(90) == 0, sender.output()

    def _run(self, *orders):
        command = [sys.executable, "-m", "tests.releasing.table_apps", self.app, *orders]
        return self.spawn(*command, env={**self.env, "TZ": os.environ.get("TZ", "UTC")})
