"""Enqueues Celery tasks from a process of its own, as a web server would."""

import json
import subprocess
import sys

from tests.support.processes import environment


class CeleryProducer:
    def __init__(self, env):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=environment(**env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, task, args, queue, delay):
        print(json.dumps([task, args, queue, delay]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.kill()
        self._process.communicate()


if __name__ == "__main__":
    from tests.fleets.celery_app import app

    for line in sys.stdin:
        task, args, queue, delay = json.loads(line)
        sent = app.send_task(task, args, queue=queue, countdown=delay or None)
        print(json.dumps(sent.id), flush=True)
