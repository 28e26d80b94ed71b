"""What the SDK sends to POST /api/v1/reports.

Instants are seconds on any steady clock of the sending host: the server uses only their
distance from `sent_at`, so a worker's clock may be wrong. Unknown fields are ignored.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.figures import TOP_BUCKET
from headway.model.losses import DropReason
from headway.model.redaction import redact, redact_fields
from headway.model.scheduler_news import RunNews

MAX_BODY = 1_000_000
MAX_NAME = 255
MAX_COUNT = 2**40

Name = Annotated[str, Meta(max_length=MAX_NAME, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Instant = Annotated[float, Meta(ge=-1e11, le=1e11)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
Buckets = dict[Annotated[int, Meta(ge=0, le=TOP_BUCKET)], Count]
Outcomes = Annotated[dict[Name, tuple[Count, Count]], Meta(max_length=100)]
"""Passes and failures, by name."""


class Failure(Struct, omit_defaults=True):
    """The failed attempts of one job. The details are those of the last."""

    id: Name
    error: Name
    """The exception's type. Its message may quote arguments, so it stays in the worker."""
    count: Count = 1
    attempt: Count = 1
    task: Name | None = None
    dependency: Name | None = None
    where: Name | None = None
    """The innermost line of the application that the exception passed through."""
    final: bool = False
    """It will not be tried again."""
    expected: bool = False
    """The task declares this error to be ordinary, as Celery's `throws` does."""
    at: Instant | None = None
    ref: Name | None = None

    def __post_init__(self) -> None:
        redact_fields(self, "error", "dependency", "where", "ref", limit=MAX_NAME)


class Dropped(Struct, omit_defaults=True):
    """Jobs of one task that the worker discarded for one reason."""

    reason: DropReason
    count: Count = 1
    task: Name | None = None
    id: Name | None = None
    """That of the last."""


class Overheld(Struct, omit_defaults=True):
    """A job that the worker will hold for longer than its broker waits. See `Hazard`."""

    queue: Name
    timeout: Literal["visibility", "acknowledgement"]
    timeout_s: Seconds
    held_s: Seconds
    is_running: bool = False
    task: Name | None = None
    id: Name | None = None


class Tally(Struct, omit_defaults=True):
    """What one process did on one queue since its previous report."""

    enqueued: Count = 0
    started: Count = 0
    first_starts: Count = 0
    """The starts that were a job's first attempt."""
    succeeded: Count = 0
    """Jobs that returned without an exception."""
    succeeded_at: Instant | None = None
    """When the last of them did. It tells whether the failures came before or after."""
    done: Count = 0
    """Jobs that called headway.done()."""
    failed: Count = 0
    dead: Count = 0
    """The failures that were final."""
    waits: Buckets = {}
    runs: Buckets = {}
    """Run times of the jobs that succeeded."""
    tasks: Outcomes = {}
    """Here and in the other figures by task, "other" has the tasks for which there is no room."""
    task_runs: Annotated[dict[Name, Buckets], Meta(max_length=100)] = {}
    """The same run times, by task."""
    task_waits: Annotated[dict[Name, Buckets], Meta(max_length=100)] = {}
    task_deaths: Annotated[dict[Name, Count], Meta(max_length=100)] = {}
    """Like `dead`, by task."""
    task_seconds: Annotated[dict[Name, Seconds], Meta(max_length=100)] = {}
    """The time spent on the attempts that ended, whether they succeeded or failed."""
    dependencies: Outcomes = {}
    """Calls through `headway.dependency`, and failures whose exception named a service."""
    failures: Annotated[list[Failure], Meta(max_length=1000)] = []
    """The final ones that have a `ref`, and a sample of the rest that favours rare kinds of error
    and the jobs with most attempts."""
    recovered: Annotated[list[Name], Meta(max_length=100)] = []
    """Jobs that succeeded on a retry or a redelivery."""
    repeatable: Annotated[list[tuple[Name, Name | None]], Meta(max_length=100)] = []
    """The id and task of each success of a job of which the broker may have made a copy."""
    dropped: Annotated[list[Dropped], Meta(max_length=100)] = []

    def __post_init__(self) -> None:
        # A dependency may be named by its URL.
        masked: dict[str, tuple[int, int]] = {}
        for name, (passes, failures) in self.dependencies.items():
            before = masked.get(key := redact(name)[:MAX_NAME], (0, 0))
            masked[key] = min(before[0] + passes, MAX_COUNT), min(before[1] + failures, MAX_COUNT)
        self.dependencies = masked


class RunningJob(Struct, omit_defaults=True):
    queue: Name
    id: Name
    """Made up by the SDK, with a leading "~", where the application gave none."""
    started_at: Instant
    attempt: Count = 1
    task: Name | None = None
    dependency: Name | None = None
    stack: Annotated[list[Name], Meta(max_length=30)] = []
    ref: Name | None = None

    def __post_init__(self) -> None:
        redact_fields(self, "dependency", "ref", limit=MAX_NAME)


class Progress(Struct, omit_defaults=True):
    """How far a worker with the SDK has got with a canary."""

    stage: Literal["checking", "writing"]
    picked_up_at: Instant
    """Epoch seconds where it travels through a broker."""
    limit_s: Annotated[float, Meta(ge=0, le=3600)] = 0.0
    """The longest that the checks may take."""
    run_s: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    failed_checks: Annotated[dict[Name, Name], Meta(max_length=100)] = {}
    error: Name | None = None
    """Why it could not write its result."""

    def __post_init__(self) -> None:
        redact_fields(self, "error", limit=MAX_NAME)
        self.failed_checks = {
            check: redact(error)[:MAX_NAME] for check, error in self.failed_checks.items()
        }


class Report(Struct, omit_defaults=True):
    """One process's account of about a second. `process` and `seq` identify it for good."""

    process: Name
    seq: Count
    since: Instant
    at: Instant
    system: Name = ""
    """The kind of source that holds its queues, such as "celery"; empty for `headway.job`."""
    source: Name | None = None
    worker: Name = ""
    """The worker's name; empty in a process that only enqueues."""
    parent: Name | None = None
    """In a pool child or work horse, the `process` of its worker's main process."""
    serves: Annotated[list[Name], Meta(max_length=1000)] | None = None
    """The queues that it listens to, from a worker's main process. `headway.job` cannot know."""
    slots: Count | None = None
    """How many jobs the worker can run at once, from its main process."""
    holds: Annotated[list[Name], Meta(max_length=200)] | None = None
    """Every job that the worker has prefetched or runs; None if not known or too many."""
    excused: bool = False
    """A rate limit or its broker keeps it from starting what it holds."""
    throttled: Annotated[list[Name], Meta(max_length=100)] = []
    """The tasks of which it holds jobs that wait for a rate limit."""
    overheld: Annotated[list[Overheld], Meta(max_length=100)] = []
    """From a worker's main process, for as long as it holds them."""
    release: Name | None = None
    """Its HEADWAY_RELEASE."""
    unfollowed: Name | None = None
    """Why the SDK cannot follow this worker's jobs, whose outcomes may then be in no report."""
    drills: bool = False
    """It has HEADWAY_DRILLS=1."""
    end: Literal["goodbye", "died"] | None = None
    """Set in the last report. One that says "died" is sent by another process of its host."""
    queues: Annotated[dict[Name, Tally], Meta(max_length=1000)] = {}
    running: Annotated[list[RunningJob], Meta(max_length=1000)] = []
    canaries: Annotated[dict[Name, tuple[Name, Progress]], Meta(max_length=1000)] = {}
    """By queue, the id and progress of a canary that `headway.job` has run."""
    scheduled: Annotated[list[RunNews], Meta(max_length=2000)] = []
    """The jobs that a scheduler sent, and that are running or have just ended."""


class Envelope(Struct):
    sent_at: Instant
    reports: Annotated[list[Report], Meta(max_length=1000)]
