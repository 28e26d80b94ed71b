"""Real Dramatiq workers, on Redis or on the broker at `url`."""

import json
import subprocess
import sys

from tests.fleets.fleets import Fleet
from tests.fleets.work import SECRET
from tests.support import servers
from tests.support.processes import environment


class DramatiqFleet(Fleet):
    kind, has_pool, ready_line = "dramatiq", True, "Worker process is ready"

    def __init__(self, folder, sdk=True, url=None):
        super().__init__(folder, sdk)
        self.url = url or self.enter_context(servers.Redis()).url
        self.source = f'kind = "dramatiq"\nurl = "{self.url}"'
        self._producer = subprocess.Popen(
            [sys.executable, "-m", "tests.dramatiq.app"],
            env=environment(**self.environment()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.callback(self._producer.communicate)
        self.callback(self._producer.kill)

    def environment(self):
        # An idle worker looks at its queues ten times a second, not once.
        return {**super().environment(), "FLEET_BROKER": self.url, "dramatiq_worker_timeout": 100}

    def worker_command(self, name, queue, slots):
        return [sys.executable, "-m", "dramatiq", "tests.dramatiq.app", "-p", 1, "-t", slots]

    def add(self, queue, kind, retries, back_off, delay, actor="send"):
        back_off_ms = max(2, back_off * 1000)
        options = {"max_retries": retries, "min_backoff": back_off_ms, "max_backoff": back_off_ms}
        request = [actor, [kind, SECRET], options, round(delay * 1000) or None]
        print(json.dumps(request), file=self._producer.stdin, flush=True)
        return json.loads(self._producer.stdout.readline())
