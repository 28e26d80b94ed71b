"""Failed messages on their way to the broker, in bounded memory and on a connection of their own.

RabbitMQ stops reading a connection that publishes while it is short of memory. On the worker's
own connection, that would hold up its acknowledgements.
"""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from headway.sdk import quarantine, wire
from headway.sdk.celery import failed_stores
from headway.sdk.celery.failed_stores import MAX_BYTES, MAX_JOBS, MAX_MESSAGE, CannotKeep, Failed
from headway.sdk.guard import log

MAX_AGE_S = 300.0
"""How long a message waits for the broker, or for the server to say whether it is wanted."""
PAUSE_S = 0.2
RETRY_S = 1.0
IDLE_S = 5.0
"""The thread and its connection end after this long without a failure."""
FINISH_S = 3.0
WARN_EVERY_S = 60.0


class FailedSender:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[Failed] = deque()
        self._bytes = 0
        self._thread: threading.Thread | None = None
        self._is_finishing = False
        self._warned_at = -math.inf
        self._connection: Any = None

    def add(self, failed: Failed) -> None:
        if failed.size > MAX_MESSAGE:
            self._lose(failed, f"its message is larger than {MAX_MESSAGE:,} bytes")
            return
        with self._lock:
            self._put(failed)
            while self._waiting and (
                len(self._waiting) > MAX_JOBS
                or self._bytes > MAX_BYTES
                or _is_old(self._waiting[0])
            ):
                self._lose(self._take(), "it has waited too long for the broker")
        self.wake()

    def wake(self) -> None:
        """Start the thread if there is work for it. A worker that keeps nothing never has one."""
        with self._lock:
            if self._thread or not quarantine.has_heard("celery"):
                return
            if all(_is_wanted(failed) is False for failed in self._waiting):
                self._waiting, self._bytes = deque(), 0
                return
            thread = threading.Thread(target=self._work, name="headway-keep-failed", daemon=True)
            with suppress(RuntimeError):  # There are too many threads, or Python is exiting.
                thread.start()
                self._thread = thread

    def finish(self) -> None:
        self._is_finishing = True
        self.wake()
        if thread := self._thread:
            thread.join(FINISH_S)
        if left := sum(bool(_is_wanted(failed)) for failed in list(self._waiting)):
            log.warning("%d failed tasks are not kept: the broker has not taken them", left)

    def _work(self) -> None:
        busy_at = time.monotonic()
        while True:
            with self._lock:
                failed = self._take() if self._waiting else None
                if not failed and (self._is_finishing or time.monotonic() > busy_at + IDLE_S):
                    connection, self._connection, self._thread = self._connection, None, None
                    break
            if failed:
                self._send(failed)
                busy_at = time.monotonic()
            else:
                time.sleep(PAUSE_S)
        _close(connection)

    def _send(self, failed: Failed) -> None:
        if (is_wanted := _is_wanted(failed)) is None:
            self._later(failed, "", PAUSE_S)
        elif is_wanted:
            try:
                self._connection = self._connection or failed_stores.connect(failed.app)
                failed_stores.store(self._connection, failed)
            except CannotKeep as error:
                self._lose(failed, str(error))
            except Exception as error:
                _close(self._connection)
                self._connection = None
                why = f"{type(error).__name__}: {error}"
                self._warn("Cannot keep failed tasks just now, and will try again (%s)", why)
                self._later(failed, why, RETRY_S)

    def _later(self, failed: Failed, why: str, pause: float) -> None:
        """At the back, so that a queue which cannot be written to holds up no other for good."""
        if _is_old(failed):
            self._lose(failed, why)
            return
        with self._lock:
            self._put(failed)
        time.sleep(pause)

    def _put(self, failed: Failed) -> None:
        self._waiting.append(failed)
        self._bytes += failed.size

    def _take(self) -> Failed:
        failed = self._waiting.popleft()
        self._bytes -= failed.size
        return failed

    def _lose(self, failed: Failed, why: str) -> None:
        if _is_wanted(failed):
            facts = failed.facts
            log.warning("The failed task %s[%s] is not kept: %s", facts["task"], facts["id"], why)

    def _warn(self, message: str, why: str) -> None:
        if time.monotonic() > self._warned_at + WARN_EVERY_S:
            self._warned_at = time.monotonic()
            log.warning(message, why)


def _is_wanted(failed: Failed) -> bool | None:
    return quarantine.keeps_failed("celery", wire.name(failed.queue))


def _is_old(failed: Failed) -> bool:
    return bool(time.time() - failed.facts["at"] > MAX_AGE_S)


def _close(connection: Any) -> None:
    if connection:
        with suppress(Exception):
            connection.release()
