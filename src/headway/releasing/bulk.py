"""Releases many jobs, one at a time and at a bounded rate.

Each release is one step in the queue system, and does nothing to a job that is not dead. So this
may be cut at any moment, or run twice at once, and needs no record of its own.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from headway.config.load import Config
from headway.model.quarantine import DeadJob
from headway.model.wording import counted
from headway.releasing.search import TIMEOUT_S
from headway.sources import Unreadable
from headway.writers import open_dead_jobs
from headway.writers.base import InTheWay

RATE = 50.0
"""Jobs a second."""
MAX_FAULTS = 10


class BulkRelease:
    """One thread runs it, and any other may read its counts or stop it."""

    def __init__(
        self, config: Config, jobs: Mapping[str, Sequence[DeadJob]], rate: float = RATE
    ) -> None:
        self._config, self._interval = config, 1 / rate
        self._jobs = {queue_id: each for queue_id, each in jobs.items() if each}
        self.total = sum(map(len, jobs.values()))
        self.by_queue = Counter(dict.fromkeys(self._jobs, 0))
        self.gone = 0
        """No longer dead when their turn came: released by somebody else, deleted or expired."""
        self.faults: list[str] = []
        self.is_stopped = self.has_ended = False

    @property
    def released(self) -> int:
        return self.by_queue.total()

    @property
    def left(self) -> int:
        return self.total - self.released - self.gone

    def summary(self) -> str:
        sentences = [f"Released {counted(self.released, 'job')}."]
        if self.gone:
            sentences.append(f"{self.gone:,} had already been released or removed.")
        if self.left:
            sentences.append(f"{self.left:,} {'is' if self.left == 1 else 'are'} still dead.")
        return " ".join(sentences)

    def run(self, after_each: Callable[[], None] = lambda: None) -> None:
        try:
            for queue_id, jobs in self._jobs.items():
                try:
                    self._release(queue_id, jobs, after_each)
                except Unreadable as error:
                    self.faults.append(f"{queue_id}: {error}")
        finally:
            self.has_ended = True

    def _release(
        self, queue_id: str, jobs: Sequence[DeadJob], after_each: Callable[[], None]
    ) -> None:
        source, _, name = queue_id.partition("/")
        with closing(open_dead_jobs(self._config.sources[source], TIMEOUT_S)) as writer:
            for job in reversed(jobs):  # In the order in which they died.
                if self.is_stopped:
                    return
                began = time.monotonic()
                try:
                    was_dead = writer.release(name, job.id, time.time())
                except InTheWay as error:
                    self.faults += [f"{queue_id}: {error}"] * (len(self.faults) < MAX_FAULTS)
                    continue
                if was_dead:
                    self.by_queue[queue_id] += 1
                    time.sleep(max(0.0, began + self._interval - time.monotonic()))
                else:
                    self.gone += 1
                after_each()
