"""A process's next report, built up by events.

An event is a tuple of plain values: a method's name, an instant, and the method's arguments.
Replaying the events on a snapshot gives the same draft, which is how a report outlives its
process. Nothing here reads a clock.
"""

from itertools import islice
from typing import Any

from headway.sdk import wire
from headway.sdk.wire import Json

Event = tuple[Any, ...]
Encoded = tuple[float, bytes]
"""A report's `at`, and its JSON."""

MAX_FAILURES = 50
_COUNTS = ("enqueued", "started", "first_starts", "succeeded", "done", "failed", "dead")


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
            "queues": {queue: _sent_form(tally) for queue, tally in self.tallies.items()},
            "running": list(islice(self.running.values(), wire.MAX_RUNNING)),
            **({"canaries": self.canaries} if self.canaries else {}),
        }

    def begin_next(self, date: float) -> None:
        """Begin the report after this one."""
        self.header.update(seq=self.header["seq"] + 1, since=self.at)
        self.date, self.tallies, self.canaries = date, {}, {}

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
            _add(tally["waits"], wire.bucket(wait))

    def observe(self, number: int, fields: Json) -> None:
        if job := self.running.get(number):
            job.update(fields)

    def call(self, queue: str, dependency: str, passed: bool) -> None:
        _add_outcomes(self._tally(queue)["dependencies"], dependency, int(passed), int(not passed))

    def succeed(self, number: int, recovered: bool) -> None:
        job, self.moved_at = self.running.pop(number), self.at
        tally = self._tally(job["queue"])
        tally["succeeded"] += 1
        tally["succeeded_at"] = self.at
        bucket = wire.bucket(self.at - job["started_at"])
        _add(tally["runs"], bucket)
        if task := job["task"]:
            _add_outcomes(tally["tasks"], task, 1, 0)
            _add_task_run(tally, task, bucket)
        if recovered:
            _add_recovered(tally, job["id"])

    def fail(self, number: int | None, queue: str, failure: Json) -> None:
        """`number` is None where the job ran in a child that could not tell of it."""
        if number is not None:
            self.forget(number)
        tally = self._tally(queue)
        tally["failed"] += 1
        tally["dead"] += failure["final"]
        if failure["task"]:
            _add_outcomes(tally["tasks"], failure["task"], 0, 1)
        _add_failure(tally["failures"], {**failure, "count": 1, "at": self.at})

    def canary(self, queue: str, canary_id: str, progress: Json) -> None:
        if len(self.canaries) < wire.MAX_NAMES:
            self.canaries[queue] = canary_id, progress

    def forget(self, number: int) -> None:
        self.running.pop(number, None)
        self.moved_at = self.at

    def absorb(self, tallies: dict[str, Json], moved_at: float | None) -> None:
        """Take over the counts of a child that ended before its first report."""
        self.moved_at = max(filter(None, (self.moved_at, moved_at)), default=None)
        for queue, other in tallies.items():
            _merge(self._tally(queue), other)

    def _tally(self, queue: str) -> Json:
        tally = self.tallies.get(queue)
        if tally is None:
            tally = dict.fromkeys((*_COUNTS, "succeeded_at"), 0)
            tally.update(waits={}, runs={}, tasks={}, dependencies={}, failures={}, recovered=[])
            if len(self.tallies) < wire.MAX_QUEUES:
                self.tallies[queue] = tally
        return tally


def _add(buckets: dict[int, int], bucket: int, count: int = 1) -> None:
    buckets[bucket] = buckets.get(bucket, 0) + count


def _add_outcomes(outcomes: dict[str, list[int]], name: str, passes: int, failures: int) -> None:
    if pair := outcomes.get(name):
        pair[0] += passes
        pair[1] += failures
    elif len(outcomes) < wire.MAX_NAMES:
        outcomes[name] = [passes, failures]


def _add_task_run(tally: Json, task: str, bucket: int, count: int = 1) -> None:
    if task in tally["tasks"]:  # Which bounds their number.
        runs = tally.setdefault("task_runs", {}).setdefault(task, {})
        runs[bucket] = runs.get(bucket, 0) + count


def _add_recovered(tally: Json, job_id: str) -> None:
    if len(tally["recovered"]) < wire.MAX_NAMES:
        tally["recovered"].append(job_id)


def _add_failure(failures: dict[str, Json], failure: Json) -> None:
    if earlier := failures.get(failure["id"]):
        count = earlier["count"] + failure["count"]
        failure = {**max(failure, earlier, key=lambda one: one["at"]), "count": count}
    failures[failure["id"]] = failure
    if len(failures) > MAX_FAILURES:
        del failures[min(failures.values(), key=_weight)["id"]]


def _weight(failure: Json) -> tuple[int, bool]:
    return max(failure["attempt"], failure["count"]), failure["final"]


def _merge(tally: Json, other: Json) -> None:
    for counter in _COUNTS:
        tally[counter] += other[counter]
    tally["succeeded_at"] = max(tally["succeeded_at"], other["succeeded_at"])
    for key in ("waits", "runs"):
        for bucket, count in other[key].items():
            _add(tally[key], bucket, count)
    for key in ("tasks", "dependencies"):
        for name, pair in other[key].items():
            _add_outcomes(tally[key], name, *pair)
    for task, runs in other.get("task_runs", {}).items():
        for bucket, count in runs.items():
            _add_task_run(tally, task, bucket, count)
    for failure in other["failures"].values():
        _add_failure(tally["failures"], failure)
    for job_id in other["recovered"]:
        _add_recovered(tally, job_id)


def _sent_form(tally: Json) -> Json:
    listed = {**tally, "failures": list(tally["failures"].values())}
    if list(tally.get("task_runs", {}).values()) == [tally["runs"]]:
        del listed["task_runs"]  # All are of one task, so `runs` has said it.
    return {key: value for key, value in listed.items() if value}
