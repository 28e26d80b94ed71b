import time
from pathlib import Path

from tests.sources.systems.foreign import OnRedis, call
from tests.support import node
from tests.support.newest import latest
from tests.support.servers import program

PINS = ("bullmq@6.9.0", "bull@4.16.5", "ioredis@6.2.0")
APP = Path(__file__).with_name("bull_app.js")


class BullDriver(OnRedis):
    kind = "bull"
    task = "send"
    pins = latest(PINS)
    rights = (*OnRedis.rights, "+client|list")

    def call(self, name, queue="mail", url=None, **given):
        command, variables = (program("node"), APP), node.environment_with(self.pins)
        given = {"queue": queue, "argument": self.argument, **given}
        return call(command, variables, self.kind, url or self.url, name, given)

    def enqueue(self, queue, delay=None, ago=0, **options):
        options |= {"delay": delay * 1000} if delay else {}
        options |= {"timestamp": int((time.time() - ago) * 1000)} if ago else {}
        return self.call("enqueue", queue, options=options)

    def back_off(self, queue, error="ConnectionRefusedError", seconds=3600):
        job_id = self.enqueue(queue, attempts=3, backoff=seconds * 1000, lifo=True)
        self.call("fail", queue, error=error)
        return job_id

    def complete(self, queue):
        self.call("complete", queue)

    def hold(self, queue):
        return self.call("hold", queue)

    def bury(self, queue, **options):
        job_id = self.enqueue(queue, lifo=True, **options)
        self.call("fail", queue, error="ConnectionRefusedError")
        return job_id

    def spoil(self, queue):
        self.redis.hset(f"bull:{queue}:{self.enqueue(queue)}", "timestamp", b"\xff yesterday")

    def stamp_ahead(self, queue, seconds):
        self.enqueue(queue, ago=-seconds)

    def close(self):
        super().close()
        self.call("close")


class BullMqDriver(BullDriver):
    kind = "bullmq"


class BullMq5Driver(BullMqDriver):
    pins = ("bullmq@5.81.6", "bull@4.16.5")


DRIVERS = {"bull": BullDriver, "bullmq": BullMqDriver}
