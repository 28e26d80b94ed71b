"""A process's next report, built up by events.

An event is a tuple of plain values: a method's name, an instant, and the method's arguments.
Replaying the events on a snapshot gives the same draft, which is how a report outlives its
process. Nothing here reads a clock.
"""

from itertools import islice
from typing import Any

from headway.sdk import failure_sample, tallies, wire
from headway.sdk.wire import Json

Event = tuple[Any, ...]
Encoded = tuple[float, bytes]
"""A report's `at`, and its JSON."""

REF_AFTER = 1.0
MAX_SCHEDULED = 2000


class Draft:
    def __init__(self, header: Json, at: float, date: float) -> None:
        self.header = header
        """The report's own fields: process, seq, since, worker, holds and so on."""
        self.at = at
        """The instant of the latest event."""
        self.date = date
        """When this report began, in seconds since the epoch."""
        self.moved_at: float | None = None
        """When a job last started or ended."""
        self.held_since: dict[str, float] = {}
        """Since when each job in `holds` has waited there with no excuse."""
        self.tallies: dict[str, Json] = {}
        self.running: dict[int, Json] = {}
        """By the number that the process gave each run, oldest first."""
        self.canaries: dict[str, tuple[str, Json]] = {}
        self.scheduled: dict[str, Json] = {}
        """By run, the latest news of each job that a scheduler sent."""
        self.unsent: list[Encoded] = []
        """The latest of the earlier reports that the server has not acknowledged."""

    def snapshot(self) -> Json:
        return vars(self)

    @classmethod
    def restore(cls, snapshot: Json) -> "Draft":
        draft = cls({}, 0.0, 0.0)
        vars(draft).update(snapshot)
        return draft

    def apply(self, event: Event) -> None:
        self.at = event[1]
        getattr(self, event[0])(*event[2:])

    def report(self) -> Json:
        return {
            **self.header,
            "at": self.at,
            "queues": {queue: tallies.sent_form(tally) for queue, tally in self.tallies.items()},
            "running": list(map(self._shown, islice(self.running.values(), wire.MAX_RUNNING))),
            **({"canaries": self.canaries} if self.canaries else {}),
            **({"scheduled": list(self.scheduled.values())} if self.scheduled else {}),
        }

    def begin_next(self, date: float) -> None:
        """Begin the report after this one."""
        self.header.update(seq=self.header["seq"] + 1, since=self.at)
        self.date, self.tallies, self.canaries = date, {}, {}
        self.scheduled = {id: it for id, it in self.scheduled.items() if it["event"] == "started"}

    # The events.

    def describe(self, fields: Json) -> None:
        self.header.update(fields)
        if fields.get("excused"):
            # The wait begins anew, or a worker would seem stuck just as its broker came back.
            self.held_since = {}
        elif "holds" in fields:
            # Too many to list is still work in hand.
            ids = fields["holds"] if fields["holds"] is not None else self.held_since or [""]
            self.held_since = {key: self.held_since.get(key, self.at) for key in ids}

    def delivered(self) -> None:
        self.unsent = []

    def count(self, queue: str, counter: str) -> None:
        self._tally(queue)[counter] += 1

    def start(self, number: int, job: Json, wait: float | None) -> None:
        self.running[number] = job
        self.moved_at = job["started_at"] = self.at
        tally = self._tally(job["queue"])
        tally["started"] += 1
        if job["attempt"] == 1:
            tally["first_starts"] += 1
        if wait is not None:
            bucket = wire.bucket(wait)
            tallies.add(tally["waits"], bucket)
            if task := job["task"]:
                tallies.add(tallies.of_task(tally, task)["waits"], bucket)

    def observe(self, number: int, fields: Json) -> None:
        if job := self.running.get(number):
            job.update(fields)

    def call(self, queue: str, dependency: str, passed: bool) -> None:
        tallies.add_calls(self._tally(queue), dependency, int(passed), int(not passed))

    def succeed(self, number: int, recovered: bool, repeatable: bool) -> None:
        job, self.moved_at = self.running.pop(number), self.at
        tally, seconds = self._tally(job["queue"]), self.at - job["started_at"]
        tally["succeeded"] += 1
        tally["succeeded_at"] = self.at
        bucket = wire.bucket(seconds)
        tallies.add(tally["runs"], bucket)
        if task := job["task"]:
            figures = tallies.of_task(tally, task)
            figures["succeeded"] += 1
            figures["seconds"] += seconds
            tallies.add(figures["runs"], bucket)
        if recovered:
            tallies.add_listed(tally, "recovered", job["id"])
        if repeatable:
            tallies.add_listed(tally, "repeatable", (job["id"], task))

    def fail(self, number: int | None, queue: str, failure: Json, seen: Json | None = None) -> None:
        """`number` is None where the job ran in a child that could not tell of it.

        `seen` is then what the child last wrote about the job.
        """
        job = seen or {}
        if number is not None:
            job = self.running.get(number, {})
            self.forget(number)
        tally = self._tally(queue)
        tally["failed"] += 1
        tally["dead"] += failure["final"]
        if failure["task"]:
            figures = tallies.of_task(tally, failure["task"])
            figures["failed"] += 1
            figures["dead"] += failure["final"]
            figures["seconds"] += job.get("ended_at", self.at) - job.get("started_at", self.at)
        ref = {"ref": job["ref"]} if job.get("ref") else {}
        failure_sample.add(tally["failures"], {**failure, **ref, "count": 1, "at": self.at})

    def drop(self, queue: str, reason: str, task: str | None, job_id: str | None) -> None:
        drop = {"reason": reason, "task": task, "id": job_id, "count": 1}
        tallies.add_dropped(self._tally(queue), drop)

    def canary(self, queue: str, canary_id: str, progress: Json) -> None:
        if len(self.canaries) < wire.MAX_NAMES:
            self.canaries[queue] = canary_id, progress

    def schedule(self, news: Json) -> None:
        if len(self.scheduled) < MAX_SCHEDULED or news["id"] in self.scheduled:
            self.scheduled[news["id"]] = {"at": self.at, **news}

    def forget(self, number: int) -> None:
        self.running.pop(number, None)
        self.moved_at = self.at

    def absorb(self, others: dict[str, Json], moved_at: float | None) -> None:
        """Take over the counts of a child that ended before its first report."""
        self.moved_at = max(filter(None, (self.moved_at, moved_at)), default=None)
        for queue, other in others.items():
            tallies.merge(self._tally(queue), other)

    def _tally(self, queue: str) -> Json:
        tally = self.tallies.get(queue)
        if tally is None:
            tally = tallies.new()
            if len(self.tallies) < wire.MAX_QUEUES:
                self.tallies[queue] = tally
        return tally

    def _shown(self, job: Json) -> Json:
        """The ref of a quick job leaves the process only if the job fails or is cut short."""
        if "ref" in job and "end" not in self.header and self.at - job["started_at"] < REF_AFTER:
            return {**job, "ref": None}
        return job
