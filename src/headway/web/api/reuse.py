"""Keeps costly answers for a while, so that open pages cannot take the time that polls need."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

CHEAP_S = 0.2
KEPT_TIMES = 20
"""An answer is kept for this many times the CPU time that it took."""


class Reuse(Generic[T]):
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[float, T]] = {}
        self._lock = threading.Lock()

    def of(self, key: Hashable, work_out: Callable[[], T]) -> T:
        with self._lock:
            now = time.monotonic()
            self._kept = {key: kept for key, kept in self._kept.items() if kept[0] > now}
            if key in self._kept:
                return self._kept[key][1]
            began = time.thread_time()
            answer = work_out()
            if (took := time.thread_time() - began) > CHEAP_S:
                self._kept[key] = time.monotonic() + KEPT_TIMES * took, answer
            return answer
