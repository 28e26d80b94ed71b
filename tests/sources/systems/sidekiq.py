import json
import time
from pathlib import Path
from types import MappingProxyType

from tests.sources.systems.foreign import OnRedis, call
from tests.support.servers import program

APP = Path(__file__).with_name("sidekiq_app.rb")


class SidekiqDriver(OnRedis):
    kind = "sidekiq"
    task = "SendMail"
    cannot = MappingProxyType(
        {"test_jobs_that_pass_between_two_reads_are_counted_and_timed": "success leaves no record"}
    )

    def call(self, name, **given):
        program("sidekiq")
        return call(
            (program("ruby"), "-W0", APP), {"LANG": "C.UTF-8"}, self.url, name, given, self.argument
        )

    def enqueue(self, queue, delay=None, **given):
        return self.call("enqueue", queue=queue, delay=delay, **given)

    def back_off(self, queue, **given):
        return self.call("fail", queue=queue, **given)

    def complete(self, queue):
        self.call("complete", queue=queue)

    def hold(self, queue):
        return self.call("hold", queue=queue)

    def bury(self, queue):
        return self.call("fail", queue=queue, fields={"retry": 0})

    def spoil(self, queue):
        self.redis.rpush(f"queue:{queue}", b"\xff not json")

    def stamp_ahead(self, queue, seconds):
        self.enqueue(queue)
        self.restamp(queue, time.time() + seconds)

    def restamp(self, queue, stamp):
        """Change the newest job's enqueue time, which Sidekiq does not let a caller choose."""
        job = json.loads(self.redis.lindex(f"queue:{queue}", 0))
        self.redis.lset(f"queue:{queue}", 0, json.dumps(job | {"enqueued_at": stamp}))

    def close(self):
        super().close()
        self.call("close")


DRIVERS = {"sidekiq": SidekiqDriver}
