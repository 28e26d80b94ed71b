"""A worker of the shop, instrumented as a user's own loop would be.

Usage: python -m headway.demo.worker TABLE QUEUE MAIL_API_URL
"""

import os
import random
import sys
import threading
import time
import urllib.request
from pathlib import Path

import headway
from headway.demo.table import JobsTable, Row
from headway.demo.tasks import TASKS

IDLE_S = 0.05
BAD_ORDER = "order-123"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def exit_with_parent() -> None:
    """The demo holds our standard input open, so it closes however the demo ends."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def handle(queue: str, row: Row, mail_api: str) -> None:
    headway.ref(f"order-{1000 + row.id}" if row.recipient else BAD_ORDER)
    if row.recipient is None:
        raise ValueError("the order has no address")
    if queue == "mail":
        with headway.dependency("mail-api"):
            _direct.open(mail_api, data=b"", timeout=30).close()
    time.sleep(TASKS[row.task].seconds * random.uniform(0.7, 1.3))
    headway.done()


def work(path: str, queue: str, mail_api: str) -> None:
    table = JobsTable(Path(path))
    while True:
        row = table.claim(queue)
        if row is None:
            time.sleep(IDLE_S)
            continue
        try:
            with headway.job(
                queue, id=row.id, task=row.task, attempt=row.attempts, enqueued_at=row.run_at
            ):
                handle(queue, row, mail_api)
        except (OSError, ValueError) as error:
            table.retry(row, error)
        else:
            table.finish(row)


if __name__ == "__main__":
    exit_with_parent()
    work(*sys.argv[1:])
