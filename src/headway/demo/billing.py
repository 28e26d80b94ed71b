"""The shop's billing worker. It has no SDK, so Headway knows only what the table says.

Usage: python -m headway.demo.billing TABLE
"""

import random
import sys
import time
from pathlib import Path

from headway.demo.table import JobsTable
from headway.demo.tasks import CHARGE
from headway.demo.worker import IDLE_S, exit_with_parent

DECLINED_SHARE, BROKEN_SHARE = 0.04, 0.5
DECLINED = "CardDeclined"


def work(path: str) -> None:
    table = JobsTable(Path(path))
    while True:
        row = table.claim("billing")
        if row is None:
            time.sleep(IDLE_S)
            continue
        time.sleep(CHARGE.seconds * random.uniform(0.8, 1.2))
        if table.is_release_bad() and random.random() < BROKEN_SHARE:
            table.give_up(row, "KeyError: 'currency'")
        elif random.random() < DECLINED_SHARE:
            table.give_up(row, DECLINED)
        else:
            table.finish(row)


if __name__ == "__main__":
    exit_with_parent()
    work(*sys.argv[1:])
