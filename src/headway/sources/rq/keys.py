"""Fetches one RQ queue's sizes, then the ids at the ends of its collections, then those jobs."""

import re

from msgspec import Struct, structs

from headway.model.canary import ID_PREFIX
from headway.sources.redis.budget import BudgetedLink, Field
from headway.sources.redis.ends import End, StreamEnd
from headway.sources.redis.link import Reply, scored
from headway.sources.rq.canary import CanaryJob
from headway.sources.rq.jobs import DESCRIPTION, FIELDS, Record, Records, exception_type, task_in

# Since RQ 2 a running job's id is followed by that of its execution.
_EXECUTION = re.compile(rb":[0-9a-f]{32}$")
# In these a job's hash stays as it is for as long as its score does.
_SETTLED = ("overdue", "future", "dead", "first_dead", "finished")
_LISTS = ("front", "back", "handed")
WAITING = ("front", "back", "overdue", "future")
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
    canceled: int = 0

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
        self._canceled = f"{prefix}:canceled:{name}".encode()
        self._sizes: list[Reply] = []
        self._tasks: dict[bytes, tuple[float | None, str | None]] = {}
        """With the job's time of creation, since an id may be used again."""
        self._queued: dict[bytes, Record] = {}
        self.followed = 0
        """How many jobs were seen in the list at the last read."""
        self.gone: dict[bytes, Record] = {}
        """Those of them that no longer exist."""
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
            ask("ZCARD", self._canceled, otherwise=0),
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
        self._calls: dict[bytes, Field] = {}
        for part, members in self._members.items():
            for member, score in members:
                if part in _SETTLED and (member, score) in self._settled:
                    continue
                for job_id in _job_ids(part, member):
                    key = self._job_key(job_id)
                    self._hashes[job_id] = self._link.ask("HMGET", key, *FIELDS)
                    if job_id not in self._tasks:
                        self._calls[job_id] = self._link.ask_field(key, DESCRIPTION)
                if part == "dead":
                    key = b"%b:results:%b" % (self._prefix, member)
                    newest = StreamEnd(key, 1, 1, leads=False).between("+", "-", downward=True)
                    self._results[member] = self._link.ask_end(newest)
        self._exist = {
            job_id: self._link.ask("EXISTS", self._job_key(job_id))
            for job_id in self._queued.keys() - self._hashes.keys()
        }

    def take_jobs(self) -> None:
        jobs = {i: self._records.parse(i, reply.value) for i, reply in self._hashes.items()}
        self._name_tasks(jobs)
        for job_id, result in self._results.items():
            if job := jobs[job_id]:
                job.error = exception_type(result.entries)
        unread = {job_id for job_id, result in self._results.items() if result.is_unread}
        unread |= {job_id for job_id, call in self._calls.items() if call.is_unread}
        self._calls = {}
        settled, self._settled, self.parts = self._settled, {}, {}
        for part, members in self._members.items():
            entries = self.parts[part] = []
            for member, score in members:
                if part in _LISTS:
                    job = jobs[member]
                elif part in _SETTLED:
                    job = settled.get((member, score)) or jobs.get(member)
                    may_expire = job and job.ttl and part in WAITING
                    if member not in unread and not may_expire:
                        self._settled[member, score] = job
                else:
                    job = next(filter(None, map(jobs.get, _job_ids(part, member))), None)
                entries.append(Entry(member, score, job))
        self._follow_queued(jobs)

    def jobs(self, *parts: str) -> list[Record]:
        """Those of the parts named, or of all."""
        return [e.job for part in parts or self.parts for e in self.parts.get(part, ()) if e.job]

    def _job_key(self, job_id: bytes) -> bytes:
        return b"%b:job:%b" % (self._prefix, job_id)

    def _name_tasks(self, jobs: dict[bytes, Record | None]) -> None:
        known, self._tasks = self._tasks, {}
        for job_id, job in jobs.items():
            if job and (call := self._calls.get(job_id)) and not call.is_unread:
                known[job_id] = job.created_at, task_in(call.value)
            if job and job_id in known and known[job_id][0] == job.created_at:
                _, job.task = self._tasks[job_id] = known[job_id]

    def _follow_queued(self, jobs: dict[bytes, Record | None]) -> None:
        self.followed = len(self._queued)
        self.gone = {
            job_id: job
            for job_id, job in self._queued.items()
            if not (jobs[job_id] if job_id in jobs else self._exist[job_id].value)
        }
        listed = (entry for part in ("front", "back") for entry in self.parts.get(part, ()))
        self._queued = {e.member: e.job for e in listed if e.job and e.job.status == b"queued"}

    def _ask_scheduled(self, low: float | str, high: float | str, count: int) -> Reply:
        key = self._scheduled
        return self._link.ask("ZRANGEBYSCORE", key, low, high, "WITHSCORES", "LIMIT", 0, count)


def _members(part: str, reply: list[bytes]) -> list[tuple[bytes, float]]:
    members = [(member, 0.0) for member in reply] if part in _LISTS else scored(reply)
    return [pair for pair in members if not pair[0].startswith(_CANARY)]


def _job_ids(part: str, member: bytes) -> tuple[bytes, ...]:
    """In RQ 1 a job's own id may end like an execution's, so both are tried."""
    return (member[:-33], member) if part == "running" and _EXECUTION.search(member) else (member,)


def unfinished_keys(prefix: str, name: str) -> list[str]:
    """A queue with a job that has yet to end has one of these."""
    return [f"{prefix}:{kind}:{name}" for kind in ("queue", "wip", "scheduled")]
