"""The shop's cron job. With the argument "crash" it dies half-way, without a word."""

import os
import sys
import time
from contextlib import suppress

import headway
from headway.demo.worker import exit_with_parent

NAME = "send-digest"


def send_digest(crash: bool) -> None:
    with suppress(headway.Skipped), headway.cron(NAME) as run:
        for part in range(1, 5):
            run.progress(f"part {part} of 4")
            time.sleep(0.3)
            if crash and part == 2:
                os._exit(137)


if __name__ == "__main__":
    exit_with_parent()
    send_digest(crash="crash" in sys.argv)
