"""The CPU of Headway, Flower and celery-exporter, while all three watch the same Celery worker.

Each has its default settings, and nobody looks at its pages or scrapes it.
"""

import argparse
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import celery
import redis

from benchmarks._gauges import cpu_seconds, memory_mib
from benchmarks._peers import installed, started
from tests.support import servers
from tests.support.monitor import Monitor
from tests.support.processes import free_port

SETTLE_S = 10
EXPORTER = "prometheus-exporter-celery==0.11.2", "celery==5.5.3", "packaging"
APP = """
import os, celery, headway
app = celery.Celery(broker=os.environ["BROKER"])
@app.task(name="shop.send")
def send():
    pass
headway.instrument(app)
"""


def monitors(stack, folder, url, port):
    headway = Monitor(folder, f'[sources.shop]\nkind = "celery"\nurl = "{url}"', port=port).start()
    stack.callback(headway.kill)
    port, programs = free_port(), installed("flower==2.2.0", "redis", "packaging")
    command = [programs / "celery", "-b", url, "flower", "--address=127.0.0.1", f"--port={port}"]
    flower = started(stack, folder, "flower", command, port)
    port, programs = free_port(), installed(*EXPORTER)
    command = [programs / "python", "-c", "from src.cli import cli; cli()", f"--broker-url={url}"]
    command += ["--host=127.0.0.1", f"--port={port}"]
    exporter = started(stack, folder, "exporter", command, port, {"PYTHONPATH": ""})
    return {"Headway": headway.process, "Flower": flower, "celery-exporter": exporter}


class Producer:
    """Celery writes one message, and the rest are copies under other ids, which cost far less."""

    def __init__(self, url, client):
        with celery.Celery(broker=url) as app:
            self._id = app.send_task("shop.send").id.encode()
        self._client, self._message = client, client.rpop("celery")

    def feed(self, rate, seconds):
        """Returns how many tasks were taken in that time."""
        began, sent, before = time.monotonic(), 0, self._client.llen("celery")
        while (passed := time.monotonic() - began) < seconds:
            if due := round(rate * passed) - sent:
                self._client.lpush("celery", *(self._copy() for _ in range(due)))
                sent += due
            time.sleep(0.02)
        return sent + before - self._client.llen("celery")

    def _copy(self):
        new, tag = str(uuid.uuid4()).encode(), b'"delivery_tag": "'
        return self._message.replace(self._id, new).replace(tag, tag + new)


def main(rates, seconds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, port = stack.enter_context(servers.Redis()), free_port()
        client = stack.enter_context(closing(redis.Redis.from_url(broker.url)))
        producer, watching = Producer(broker.url, client), monitors(stack, folder, broker.url, port)
        (folder / "app.py").write_text(APP)
        env = {"BROKER": broker.url, "C_FORCE_ROOT": "1", "HEADWAY_STATE_DIR": folder}
        env["HEADWAY_URL"] = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "celery", "-A", "app", "worker", "-E", "-P", "solo"]
        started(stack, folder, "worker", [*command, "-l", "warning"], port, env)
        for rate in rates:
            producer.feed(rate, SETTLE_S)
            before = {name: cpu_seconds(each.pid) for name, each in watching.items()}
            done = producer.feed(rate, seconds)
            spent = {name: cpu_seconds(each.pid) - before[name] for name, each in watching.items()}
            assert all(each.popen.poll() is None for each in watching.values())
            print(f"{done / seconds:.0f} tasks a second, of {rate} sent:")
            for name, each in watching.items():
                print(
                    f"  {name}: {spent[name] / seconds:.2%} of a core, "
                    f"{spent[name] / spent['Headway']:.1f} times Headway's; "
                    f"{memory_mib(each.pid):.0f} MiB"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rates", nargs="*", type=int, default=[1, 10, 100, 1000])
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    main(options.rates, options.seconds)
