"""Sidekiq's processes: which listen to each queue, and what they ran at their last heartbeat."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from headway.model.readings import Job
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Steps, text
from headway.sources.sidekiq.jobs import Record, parse, seconds

MAX_MEMBERS = 5000
LEASE_S = 60
SILENCE_S = 30
"""Three heartbeats of Sidekiq 7 and 8, or six of Sidekiq 6."""


class Capsule(msgspec.Struct):
    weights: dict[str, object] = {}


class Info(msgspec.Struct):
    queues: list[str] = []
    capsules: dict[str, Capsule] = {}


class Work(msgspec.Struct):
    queue: str
    run_at: float
    payload: Record | str


class Processes:
    def __init__(self, link: BudgetedLink, prefix: str) -> None:
        self._link, self._prefix = link, prefix.encode()
        self.by_queue: dict[str, list[str]] = {}
        self.running: dict[str, list[Job]] = {}
        self.has_unread = False
        """The budget had no room for some running jobs, which may be of any queue."""

    def fetch(self) -> Steps:
        ask, asked = self._link.ask, []
        identities = ask("SRANDMEMBER", self._prefix + b"processes", MAX_MEMBERS)
        yield
        for identity in sorted(identities.value):
            key = self._prefix + identity
            fields = ask("HMGET", key, "info", "quiet", otherwise=(None, None))
            threads = {key + s: ask("HKEYS", key + s) for s in (b":work", b":workers")}
            asked.append((text(identity), fields, ask("TTL", key), threads))
        yield
        work = {
            name: [
                self._link.ask_field(key, each)
                for key, ids in threads.items()
                for each in ids.value
            ]
            for name, _, _, threads in asked
        }
        yield
        self.has_unread = any(each.is_unread for entries in work.values() for each in entries)
        self.by_queue, self.running = defaultdict(list), defaultdict(list)
        for name, fields, lease, _ in asked:
            info, quiet = fields.value
            # Unlike `beat`, the lease runs on Redis's clock.
            alive = lease.value > LEASE_S - SILENCE_S
            for queue in _queues(info) if alive and quiet not in (b"true", b"1") else ():
                self.by_queue[queue].append(name)
            for queue, job in _running(
                name, alive, [each.value for each in work[name] if each.value]
            ):
                self.running[queue].append(job)


def _queues(raw: bytes | None) -> set[str]:
    try:
        info = msgspec.json.decode(raw or b"{}", type=Info)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return set()
    return {*info.queues, *(name for each in info.capsules.values() for name in each.weights)}


def _running(process: str, alive: bool, entries: list[bytes]) -> Iterator[tuple[str, Job]]:
    for raw in entries:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            work = msgspec.json.decode(raw, type=Work)
            if job := parse(work.payload) if isinstance(work.payload, str) else work.payload:
                since, attempts = seconds(work.run_at), job.failures + 1
                yield (
                    work.queue,
                    Job(job.jid, "running", since, attempts, job.task, process, orphaned=not alive),
                )
