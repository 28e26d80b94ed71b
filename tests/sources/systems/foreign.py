"""What the drivers of Bull, BullMQ, Sidekiq and Redis Streams share."""

import atexit
import json
import subprocess
import time
from functools import cache

from headway.engine.observe.registry import QueueReports
from headway.engine.queue import QueueEngine
from headway.model.limits import Limit, Limits
from tests.sources.drivers import RedisDriver
from tests.support.processes import environment

LIMITS = Limits(poll=5, wait=Limit(20, 100), run=Limit(60, 120))


@cache
def _app(command, **variables):
    """One process for all the tests."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    process = subprocess.Popen(command, env=environment(**variables), **pipes)
    atexit.register(lambda: (process.kill(), process.communicate()))
    return process


def call(command, variables, *request):
    process = _app(command, **variables)
    print(json.dumps(request), file=process.stdin, flush=True)
    reply = json.loads(process.stdout.readline())
    assert "error" not in reply, reply["error"]
    return reply.get("value")


class OnRedis(RedisDriver):
    def __init__(self, request):
        super().__init__(request.getfixturevalue("redis_server"))


class Judged:
    """The real engine on the queue "mail". Each poll takes 5 s of a clock that is passed in."""

    def __init__(self, app, **options):
        self.watch, self.later = app.watch(**options), 0
        self.queue = QueueEngine("app/mail", LIMITS)
        self.alarms = set()

    def polls(self, count, between=lambda: None):
        for _ in range(count):
            between()
            now = time.time() + self.later
            sample = self.queue.observe(self.watch(later=self.later), QueueReports(), now)
            self.last = self.queue.judge(sample)
            self.alarms |= {finding.cause for finding in self.last.findings}
            self.later += LIMITS.poll
        return self.last.status, self.last.cause
