"""The figures of tasks as the API gives them. None is a figure that cannot be known."""

from datetime import datetime

from msgspec import Struct

from headway.model.figures import Quality
from headway.model.status import Percentiles


class UsualTask(Struct, frozen=True):
    """From the queue's baseline."""

    runs: int
    """How many run times it rests on."""
    run_s: Percentiles
    died_share: float | None
    highest_died_share: float | None


class TaskPeriod(Struct, frozen=True, kw_only=True):
    succeeded: int | None
    failed: int | None
    """Failed attempts, the last ones included."""
    died: int | None
    """Jobs that failed for good."""
    died_share: float | None
    """Of the jobs that succeeded or died."""
    died_as_expected: int
    """The part of `died` whose error is an expected one. What is usual leaves these out."""
    dropped: int
    counts_is: Quality
    busy_s: float | None
    run_s: Percentiles
    """Of the jobs that succeeded."""
    wait_s: Percentiles


class TaskSummary(TaskPeriod, frozen=True, kw_only=True):
    name: str | None
    """None stands for the jobs whose task cannot be told."""
    queue: str
    pending: int | None
    pending_is: Quality
    busy_share: float | None
    pending_share: float | None
    """These two are shares of all the tasks of the queue, or of the estate if none was named."""
    usual: UsualTask | None
    before: TaskPeriod | None
    """The same figures for the range of the same length before this one."""


class TaskList(Struct, frozen=True):
    since: datetime
    """The start of the range, moved back to that of a stored period."""
    until: datetime
    tasks: list[TaskSummary]
    """Those that took most of the workers' time come first."""
