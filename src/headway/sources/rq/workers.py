"""RQ's workers: which are alive, and what each has got done since the last read."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from headway.sources.redis.link import Link, text
from headway.sources.rq.jobs import instant, number

GRACE_S = 3.0
"""A worker subscribes just after it registers, and waits 2 s before it reconnects."""
_FIELDS = ("queues", "birth", "death", "last_heartbeat", "successful_job_count", "failed_job_count")


@dataclass
class Worker:
    name: str
    queues: tuple[str, ...] = ()
    born: float = 0.0
    heartbeat: bytes | None = None
    totals: tuple[int, int] = (0, 0)
    succeeded: int = 0
    failed: int = 0
    registered: bool = True
    alive: bool = True
    subscribed_at: float = 0.0
    unsubscribed_at: float | None = None
    deaf: bool = False
    """It works without a subscription: RQ 1 never renews one that it has lost."""
    keeps_no_results: bool = False


class Workers:
    def __init__(self, link: Link, prefix: str) -> None:
        self._link, self._prefix = link, prefix
        self._known: dict[str, Worker] = {}
        self._strangers: dict[str, float] = {}
        self.by_queue: dict[str, list[Worker]] = {}
        self.can_check = True

    def ask(self, keys: list[bytes]) -> None:
        self._registered = {text(key).removeprefix(f"{self._prefix}:worker:") for key in keys}
        # One that has just left is read once more, for its last jobs.
        names = self._registered | {name for name, w in self._known.items() if w.registered}
        self._hashes = {
            name: self._link.ask("HMGET", f"{self._prefix}:worker:{name}", *_FIELDS)
            for name in sorted(names)
        }
        channels = [f"{self._prefix}:pubsub:{name}" for name in self._hashes]
        self._listeners = self._link.ask("PUBSUB", "NUMSUB", *channels)

    def take(self, now: float, continues: bool, canaries: Counter[tuple[str, bytes]]) -> None:
        """`canaries` counts those that have ended and are still there, by worker and status."""
        listeners = dict(zip(self._hashes, self._listeners.value[1::2], strict=False))
        self.can_check = len(listeners) == len(self._hashes)
        known, self._known = self._known, {}
        self.by_queue = defaultdict(list)
        for name, reply in self._hashes.items():
            if not any(reply.value):
                continue
            worker = self._known[name] = _updated(known.get(name), name, reply.value, canaries)
            worker.registered &= name in self._registered
            if not continues and name in known:
                # What cut us off may have cut its subscription: a heartbeat since then is life.
                worker.unsubscribed_at = now if worker is known[name] else None
            _note_subscription(worker, listeners.get(name, 1) > 0, reply.value[3], now)
            for queue in worker.queues:
                self.by_queue[queue].append(worker)

    def judge(self, info: bytes, now: float) -> None:
        """A killed worker stays registered for minutes, but its subscription ends at once."""
        uptime = re.search(rb"uptime_in_seconds:(\d+)", info)
        restarted = now - int(uptime[1]) - 1 if uptime else 0.0
        for worker in self._known.values():
            # A replica sees no subscriptions, and a restart of Redis ends them all.
            tells = b"role:slave" not in info and max(worker.born, worker.subscribed_at) > restarted
            silent = now - (worker.unsubscribed_at or now) >= GRACE_S
            worker.alive = worker.registered and not (tells and silent and not worker.deaf)

    def has_left(self, name: str, started_at: float, now: float) -> bool:
        """Whether the worker that started a job then is gone."""
        if worker := self._known.get(name):
            return not worker.alive or worker.born > started_at
        # It may have registered during this read.
        if len(self._strangers) > 10_000:
            self._strangers.clear()
        return now - self._strangers.setdefault(name, now) >= GRACE_S

    def sharing(self) -> list[Worker]:
        """Those whose counters span several queues."""
        return [worker for worker in self._known.values() if len(worker.queues) > 1]


def _updated(
    worker: Worker | None,
    name: str,
    fields: list[bytes | None],
    canaries: Counter[tuple[str, bytes]],
) -> Worker:
    queues, birth, death, _, succeeded, failed = fields
    born = instant(birth) or 0.0
    if worker is None or worker.born != born:
        worker = Worker(name, born=born)
    # Whoever removes a canary takes it off these counters. Until then it is left out here.
    totals = (
        max(worker.totals[0], (number(succeeded) or 0) - canaries[name, b"finished"]),
        max(worker.totals[1], (number(failed) or 0) - canaries[name, b"failed"]),
    )
    worker.succeeded, worker.failed = totals[0] - worker.totals[0], totals[1] - worker.totals[1]
    worker.totals, worker.registered = totals, not death
    if queues:
        worker.queues = tuple(dict.fromkeys(filter(None, text(queues).split(","))))
    return worker


def _note_subscription(
    worker: Worker, subscribed: bool, heartbeat: bytes | None, now: float
) -> None:
    if subscribed:
        worker.subscribed_at, worker.unsubscribed_at, worker.deaf = now, None, False
    elif worker.unsubscribed_at is None:
        worker.unsubscribed_at = now
    elif heartbeat != worker.heartbeat:
        worker.deaf = True
    worker.heartbeat = heartbeat
