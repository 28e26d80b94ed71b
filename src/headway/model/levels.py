"""The four statuses and their order."""

from collections.abc import Iterable
from typing import Literal

Status = Literal["ok", "unknown", "warning", "critical"]

RANK: dict[Status, int] = {"ok": 0, "unknown": 1, "warning": 2, "critical": 3}


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=RANK.__getitem__, default="ok")
