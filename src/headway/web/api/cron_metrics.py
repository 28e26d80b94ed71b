"""The gauges of crons. There may be 100,000 lines, so each is written only when it changes."""

import threading
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import get_args

from prometheus_client.utils import floatToGoString

from headway.model.cron_status import CronStatus
from headway.model.levels import Status

HELP = {
    "cron_status": "1 for the cron's status, and 0 for the others.",
    "cron_cause": "1 for the reason why the cron is not ok.",
    "cron_running": "1 while a run is in progress.",
    "cron_last_state": "1 for the state in which the last run ended.",
    "cron_last_run_timestamp_seconds": "When a run last began.",
    "cron_last_success_timestamp_seconds": "When a run last succeeded.",
    "cron_next_run_timestamp_seconds": "When the next run is due.",
    "cron_scheduler": "1, with the scheduler whose entry the cron is.",
    "cron_withheld": "1 if the cron's trouble is not sent, or is sent as its scheduler's.",
}

_STATUSES = get_args(Status)
_facts = attrgetter(
    *("status", "cause", "running", "last_state", "scheduler", "told_under"),
    *("last_run_at", "last_success_at", "next_at"),
)
"""All that `_samples` reads, besides the name."""


class CronMetrics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._written: dict[str, tuple[object, tuple[bytes, ...]]] = {}

    def exposition(self, crons: Sequence[CronStatus]) -> bytes:
        with self._lock:
            before, written = self._written, {}
            for cron in crons:
                facts, kept = _facts(cron), before.get(cron.name)
                written[cron.name] = kept if kept and kept[0] == facts else (facts, _lines(cron))
            self._written = written
        parts = []
        for index, (name, text) in enumerate(HELP.items()):
            if family := b"".join([lines[index] for _, lines in written.values()]):
                head = f"# HELP headway_{name} {text}\n# TYPE headway_{name} gauge\n"
                parts += [head.encode(), family]
        return b"".join(parts)


def _lines(cron: CronStatus) -> tuple[bytes, ...]:
    """For each gauge in HELP."""
    lines, own = dict.fromkeys(HELP, ""), _label("cron", cron.name)
    for name, value, label in _samples(cron):
        labels = ",".join(sorted((own, label))) if label else own
        lines[name] += f"headway_{name}{{{labels}}} {floatToGoString(value)}\n"  # type: ignore[no-untyped-call]
    return tuple(each.encode() for each in lines.values())


def _samples(cron: CronStatus) -> Iterator[tuple[str, float, str]]:
    for status in _STATUSES:
        yield "cron_status", status == cron.status, f'status="{status}"'
    yield "cron_running", cron.running, ""
    if cron.cause:
        yield "cron_cause", 1, _label("cause", cron.cause)
    if cron.scheduler:
        yield "cron_scheduler", 1, _label("scheduler", cron.scheduler)
        yield "cron_withheld", bool(cron.told_under) or cron.cause == "unreported", ""
    if cron.last_state:
        yield "cron_last_state", 1, _label("state", cron.last_state)
    for name, moment in (
        ("last_run", cron.last_run_at),
        ("last_success", cron.last_success_at),
        ("next_run", cron.next_at),
    ):
        if moment:
            yield f"cron_{name}_timestamp_seconds", moment.timestamp(), ""


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'
