"""What the jobs of each task did in some period. Figures are stored by position, so fields are
only ever added at the end."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from headway.model.figures import Histogram
from headway.model.work import NO_TASK, Work

OTHER = "other"
"""Stands for the tasks that there is no room for, here as in the SDK's reports."""
MAX_TASKS = 100
"""Of one queue."""


class Figures(Struct, array_like=True, omit_defaults=True, gc=False):
    succeeded: int = 0
    busy_ms: int = 0
    runs: Histogram = {}
    waits: Histogram = {}
    failed: int = 0
    died: int = 0
    dropped: int = 0
    pending: int = 0
    """The highest backlog that was noted."""
    is_estimate: bool = False
    died_as_expected: int = 0

    def add(self, other: "Figures") -> None:
        self.succeeded += other.succeeded
        self.busy_ms += other.busy_ms
        for mine, theirs in ((self.runs, other.runs), (self.waits, other.waits)):
            for bucket, count in theirs.items():
                mine[bucket] = mine.get(bucket, 0) + count
        self.failed += other.failed
        self.died += other.died
        self.died_as_expected += other.died_as_expected
        self.dropped += other.dropped
        self.pending = max(self.pending, other.pending)
        self.is_estimate |= other.is_estimate


ByTask = dict[str, Figures]
ByQueue = dict[str, ByTask]


def figures_of(work: Work, *, with_backlog: bool) -> ByTask:
    """They share their histograms with `work`."""
    found = {
        name: Figures(
            task.succeeded,
            round(1000 * task.busy_s),
            task.runs,
            task.waits,
            task.failed,
            task.died,
            task.dropped,
            is_estimate=work.is_estimate,
        )
        for name, task in work.tasks.items()
    }
    # In a flood the failures are a sample, so their share is taken and not their number.
    deaths = Counter((job.task or NO_TASK, job.expected) for job in work.failures if job.final)
    for name, figures in found.items():
        if expected := deaths[name, True]:
            share = expected / (expected + deaths[name, False])
            figures.died_as_expected = round(figures.died * share)
    for name, pending in work.pending.items() if with_backlog else ():
        found.setdefault(name, Figures()).pending = pending
    return folded(found)


def add_queues(total: ByQueue, more: Mapping[str, ByTask]) -> None:
    """`total` takes over parts of `more`, which must not be used again."""
    for queue_id, tasks in more.items():
        known = total.setdefault(queue_id, {})
        for name, figures in tasks.items():
            if name in known:
                known[name].add(figures)
            else:
                known[name] = figures


def folded(tasks: ByTask) -> ByTask:
    """With the rarest of too many tasks added up as OTHER."""
    if len(tasks) <= MAX_TASKS:
        return tasks
    names = sorted(tasks, key=lambda name: (name == OTHER, -_jobs(tasks[name]), name))
    rest = [tasks[name] for name in names[MAX_TASKS - 1 :]]
    other = Figures(pending=sum(each.pending for each in rest))
    for each in rest:
        other.add(each)
    return {name: tasks[name] for name in names[: MAX_TASKS - 1]} | {OTHER: other}


def _jobs(figures: Figures) -> int:
    return figures.succeeded + figures.failed + figures.dropped + figures.pending
