"""Fetches one RQ queue's sizes, then the ids at the ends of its collections, then those jobs."""

import re

from msgspec import Struct, structs

from headway.model.canary import ID_PREFIX
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import End, StreamEnd
from headway.sources.redis.link import Reply, scored
from headway.sources.rq.canary import CanaryJob
from headway.sources.rq.jobs import FIELDS, Record, Records, exception_type

# Since RQ 2 a running job's id is followed by that of its execution.
_EXECUTION = re.compile(rb":[0-9a-f]{32}$")
# In these a job's hash stays as it is for as long as its score does.
_SETTLED = ("overdue", "future", "dead", "first_dead", "finished")
_LISTS = ("front", "back", "handed")
_CANARY = ID_PREFIX.encode()


class Sizes(Struct, frozen=True):
    listed: int = 0
    handed: int = 0
    """Popped by a worker and not yet started."""
    running: int = 0
    scheduled: int = 0
    overdue: int = 0
    deferred: int = 0
    dead: int = 0
    kept_since_last: int = 0
    """Finished jobs that expire after the horizon of the last read."""
    kept: int = 0
    """The same for this read's horizon."""

    @property
    def unfinished(self) -> int:
        return self.listed + self.handed + self.running + self.scheduled + self.dead

    def without(self, canary: CanaryJob) -> "Sizes":
        if not canary.status:
            return self
        waiting = ["listed" if self.listed else "handed"]
        places = {
            b"queued": ["handed", "running"] if canary.is_executing else waiting,
            b"started": ["running"],
            b"failed": ["dead"],
            b"finished": ["kept_since_last", "kept"],
        }.get(canary.status, [])
        return structs.replace(self, **{key: max(0, getattr(self, key) - 1) for key in places})


class Entry(Struct, frozen=True):
    member: bytes
    score: float
    job: Record | None


class Keys:
    def __init__(self, link: BudgetedLink, records: Records, prefix: str, name: str) -> None:
        self._link, self._records, self._prefix = link, records, prefix.encode()
        self._list = f"{prefix}:queue:{name}".encode()
        self._handed = self._list + b":intermediate"
        self._wip, self._scheduled, self._deferred, self._failed, self._finished = (
            f"{prefix}:{registry}:{name}".encode()
            for registry in ("wip", "scheduled", "deferred", "failed", "finished")
        )
        self._sizes: list[Reply] = []
        self._settled: dict[tuple[bytes, float], Record | None] = {}
        self.canary = CanaryJob(link, prefix, name)
        self.sizes = self._with_canary = Sizes()
        self.parts: dict[str, list[Entry]] = {}

    def ask_sizes(self, now: float, last_horizon: int, horizon: int) -> None:
        ask = self._link.ask
        self.canary.ask_again()
        self._sizes = [
            ask("LLEN", self._list, otherwise=0),
            ask("LLEN", self._handed, otherwise=0),
            ask("ZCARD", self._wip, otherwise=0),
            ask("ZCARD", self._scheduled, otherwise=0),
            ask("ZCOUNT", self._scheduled, "-inf", now, otherwise=0),
            ask("ZCARD", self._deferred, otherwise=0),
            ask("ZCARD", self._failed, otherwise=0),
            ask("ZCOUNT", self._finished, last_horizon, "+inf", otherwise=0),
            ask("ZCOUNT", self._finished, horizon, "+inf", otherwise=0),
        ]

    def take_sizes(self) -> None:
        self._with_canary = Sizes(*[reply.value for reply in self._sizes])
        self.sizes = self._with_canary.without(self.canary)

    def ask_ids(self, now: float, size: int, finished: bool) -> None:
        """`size` jobs from each end of the list, and more where they are cheap or few."""
        ask, sizes, many = self._link.ask, self._with_canary, 4 * size
        ids = self._ids = dict[str, Reply]()
        if sizes.listed:
            # Expired jobs leave their ids behind: look further if the front had nothing else.
            front = self.parts.get("front")
            depth = 200 if front and not any(entry.job for entry in front[:size]) else size
            ids["front"] = ask("LRANGE", self._list, 0, depth - 1)
            if sizes.listed > depth:
                ids["back"] = ask("LRANGE", self._list, -min(size, sizes.listed - depth), -1)
        if sizes.handed:
            ids["handed"] = ask("LRANGE", self._handed, 0, size - 1)
        if sizes.running:
            ids["running"] = ask("ZRANGE", self._wip, 0, 2 * many - 1, "WITHSCORES")
        if sizes.overdue:
            ids["overdue"] = self._ask_scheduled("-inf", now, many)
        if sizes.scheduled > sizes.overdue:
            ids["future"] = self._ask_scheduled(f"({now}", "+inf", 2 * many)
        if sizes.dead:
            ids["dead"] = ask("ZREVRANGE", self._failed, 0, size - 1, "WITHSCORES")
        if sizes.dead > size:
            ids["first_dead"] = ask("ZRANGE", self._failed, 0, 0, "WITHSCORES")
        if finished:
            ids["finished"] = ask("ZREVRANGE", self._finished, 0, many - 1, "WITHSCORES")

    def ask_jobs(self) -> None:
        self._members = {part: _members(part, ids.value) for part, ids in self._ids.items()}
        self._hashes: dict[bytes, Reply] = {}
        self._results: dict[bytes, End] = {}
        for part, members in self._members.items():
            for member, score in members:
                if part in _SETTLED and (member, score) in self._settled:
                    continue
                for job_id in _job_ids(part, member):
                    key = b"%b:job:%b" % (self._prefix, job_id)
                    self._hashes[job_id] = self._link.ask("HMGET", key, *FIELDS)
                if part == "dead":
                    key = b"%b:results:%b" % (self._prefix, member)
                    newest = StreamEnd(key, 1, 1, leads=False).between("+", "-", downward=True)
                    self._results[member] = self._link.ask_end(newest)

    def take_jobs(self) -> None:
        jobs = {i: self._records.parse(i, reply.value) for i, reply in self._hashes.items()}
        for job_id, result in self._results.items():
            if job := jobs[job_id]:
                job.error = exception_type(result.entries)
        unread = {job_id for job_id, result in self._results.items() if result.is_unread}
        settled, self._settled, self.parts = self._settled, {}, {}
        for part, members in self._members.items():
            entries = self.parts[part] = []
            for member, score in members:
                if part in _LISTS:
                    job = jobs[member]
                elif part in _SETTLED:
                    job = settled.get((member, score)) or jobs.get(member)
                    if member not in unread:
                        self._settled[member, score] = job
                else:
                    job = next(filter(None, map(jobs.get, _job_ids(part, member))), None)
                entries.append(Entry(member, score, job))

    def jobs(self, *parts: str) -> list[Record]:
        """Those of the parts named, or of all."""
        return [e.job for part in parts or self.parts for e in self.parts.get(part, ()) if e.job]

    def _ask_scheduled(self, low: float | str, high: float | str, count: int) -> Reply:
        key = self._scheduled
        return self._link.ask("ZRANGEBYSCORE", key, low, high, "WITHSCORES", "LIMIT", 0, count)


def _members(part: str, reply: list[bytes]) -> list[tuple[bytes, float]]:
    members = [(member, 0.0) for member in reply] if part in _LISTS else scored(reply)
    return [pair for pair in members if not pair[0].startswith(_CANARY)]


def _job_ids(part: str, member: bytes) -> tuple[bytes, ...]:
    """In RQ 1 a job's own id may end like an execution's, so both are tried."""
    return (member[:-33], member) if part == "running" and _EXECUTION.search(member) else (member,)
