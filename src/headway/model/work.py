"""What the jobs of one queue did between two polls, for the task tables and the failure log."""

from fnmatch import fnmatchcase

from msgspec import Struct

from headway.model.figures import Histogram
from headway.model.readings import Job

NO_TASK = ""
"""In place of a task's name, for the jobs whose task cannot be told."""


class TaskWork(Struct, frozen=True, omit_defaults=True):
    succeeded: int = 0
    failed: int = 0
    """Failed attempts, the last ones included."""
    died: int = 0
    """The failures that were final."""
    dropped: int = 0
    busy_s: float = 0.0
    """The time that workers spent on the attempts that ended."""
    runs: Histogram = {}
    """The run times of those that succeeded."""
    waits: Histogram = {}


class FailedJob(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The latest failure of one job. It never holds arguments or an exception's message."""

    job_id: str
    at: float
    attempts: int
    final: bool
    count: int = 1
    """How many failed attempts it stands for."""
    expected: bool = False
    ref: str | None = None
    task: str | None = None
    error: str | None = None
    where: str | None = None
    dependency: str | None = None
    worker: str | None = None
    release: str | None = None


class Work(Struct, frozen=True, omit_defaults=True):
    """Unlike a sample's flow, it includes what workers reported while Headway was away."""

    tasks: dict[str, TaskWork] = {}
    is_estimate: bool = False
    """`tasks` is what a source shows, or only some of the workers report."""
    failures: tuple[FailedJob, ...] = ()
    pending: dict[str, int] = {}
    """The backlog by task, at the later poll."""
    pending_is_estimate: bool = False
    """It is scaled up from the messages that were read."""
    running: tuple[Job, ...] = ()


class Deploy(Struct, frozen=True):
    label: str
    at: float
    by_workers: bool = False
    """It was marked because workers started with this label as their release."""
    queue: str | None = None
    """The id or glob of the queues that it was marked for."""
    spared: frozenset[str] = frozenset()
    """The names of the queues whose workers get the releases of another service."""

    def concerns(self, queue_id: str) -> bool:
        if self.queue:
            return self.queue == queue_id or fnmatchcase(queue_id, self.queue)
        return queue_id.partition("/")[2] not in self.spared
