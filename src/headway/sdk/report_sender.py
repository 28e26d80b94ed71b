"""Reports that wait for the server, in order and in bounded memory."""

import json
import time
from collections import deque
from collections.abc import Callable
from logging import INFO, WARNING
from pathlib import Path
from typing import NamedTuple

from headway.sdk import failure_sample, state_file, wire
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.draft import Encoded
from headway.sdk.guard import tell

MAX_AGE = 300.0
MAX_BYTES = 4_000_000
BATCH = 100
TIMEOUT = 3.0


class _Waiting(NamedTuple):
    at: float
    data: bytes
    file: Path | None
    """The state file that it came from, to be removed once it is delivered."""
    is_thinned: bool = False


def _thinned(data: bytes) -> bytes:
    report = json.loads(data)
    for tally in report.get("queues", {}).values():
        if "failures" in tally:
            tally["failures"] = failure_sample.thinned(tally["failures"])
    return wire.encode(report)


class ReportSender:
    """Any thread may `add`; one calls `flush`."""

    failing = False
    """On the class, so that forked children know of an outage and do not log it again."""

    def __init__(self, take_reply: Callable[[object], None] = lambda reply: None) -> None:
        self._take_reply = take_reply
        self._client = Client()
        self._waiting: deque[_Waiting] = deque()
        self._refused = False

    def add(self, report: Encoded, file: Path | None = None) -> None:
        self._waiting.append(_Waiting(*report, file))

    def files(self) -> set[Path]:
        return {report.file for report in list(self._waiting) if report.file}

    def flush(self) -> bool:
        """Send all that waits, and return whether nothing is left."""
        self._drop_oldest()
        while batch := self._batch():
            if not self._send(batch):
                return False
            for _ in batch:
                self._pop()
        return True

    def close(self) -> None:
        self._client.close()

    def _drop_oldest(self) -> None:
        size = sum(len(report.data) for report in list(self._waiting))
        for place, report in enumerate(list(self._waiting) if size > MAX_BYTES else ()):
            # Counts matter more than the long lists of failures that a flood brings.
            if size > MAX_BYTES and not report.is_thinned:
                data = _thinned(report.data)
                self._waiting[place] = report._replace(data=data, is_thinned=True)
                size -= len(report.data) - len(data)
        expired = time.monotonic() - MAX_AGE
        while self._waiting and (size > MAX_BYTES or self._waiting[0].at < expired):
            size -= len(self._pop().data)

    def _pop(self) -> _Waiting:
        report = self._waiting.popleft()
        if report.file:
            state_file.discard(report.file)
        return report

    def _batch(self) -> list[bytes]:
        batch, size = [], 0
        for report in list(self._waiting)[:BATCH]:
            size += len(report.data)
            if size > wire.MAX_BYTES:
                break
            batch.append(report.data)
        return batch

    def _send(self, batch: list[bytes]) -> bool:
        """Return whether the batch is finished with."""
        body = b'{"sent_at":%.6f,"reports":[%b]}' % (time.monotonic(), b",".join(batch))
        try:
            reply = self._client.request("POST", "/api/v1/reports", body, TIMEOUT)
        except (Refused, Unreachable) as error:
            if isinstance(error, Refused) and error.status in (400, 413):
                if not self._refused:
                    tell(WARNING, "Headway refused some reports, which are dropped: %s", error)
                self._refused = True
                return True
            if not ReportSender.failing:
                tell(WARNING, "Cannot report to Headway (%s). Jobs run as usual.", error)
            ReportSender.failing = True
            return False
        self._take_reply(reply)
        if ReportSender.failing:
            tell(INFO, "Reporting to Headway again")
        ReportSender.failing = self._refused = False
        return True
