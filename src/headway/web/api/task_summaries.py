"""Joins the stored figures of a queue's tasks with its status and baseline. All pure."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import asdict, replace

from headway.engine.baselines.shares import highest_usual
from headway.model.baselines import Baseline
from headway.model.figures import Quality, percentile
from headway.model.status import Percentiles, QueueStatus
from headway.model.task_figures import ByTask, Figures, folded
from headway.model.tasks import TaskPeriod, TaskSummary, UsualTask
from headway.model.work import NO_TASK
from headway.store.work.present import Present

DIGITS = 4
_SHARES = (0.5, 0.95, 0.99)


class Known(NamedTuple):
    """Which counts of a queue are zero where nothing is stored, and not unknown."""

    successes: bool
    successes_by_task: bool
    failures: bool

    @classmethod
    def of(cls, tasks: ByTask, queue: QueueStatus | None) -> "Known":
        passed = {name for name, each in tasks.items() if each.succeeded}
        reported = bool(queue and queue.reported)
        successes = bool(passed or reported or (queue and queue.completions_of == "results"))
        failures = successes or any(each.failed for each in tasks.values())
        return cls(successes, successes and (reported or passed != {NO_TASK}), failures)

    def has_successes(self, name: str) -> bool:
        return self.successes_by_task or (self.successes and name == NO_TASK)


def summaries(
    queue_id: str,
    queue: QueueStatus | None,
    tasks: ByTask,
    before: ByTask | None,
    present: Present,
    baseline: Baseline,
) -> Iterator[TaskSummary]:
    """Without their shares. It changes `tasks`."""
    for figures in tasks.values():
        figures.pending = 0
    backlog = queue.pending.count if queue else None
    for name, pending in present.pending.items() if backlog else ():
        tasks.setdefault(name, Figures()).pending = pending
    # A task that has only waited for a moment in this range gets no row.
    running = {job.task or NO_TASK for job in present.running} if queue else set()
    tasks = {name: Figures() for name in running} | {
        name: figures for name, figures in tasks.items() if figures != Figures()
    }
    pending_is: Quality = "estimate" if backlog and present.pending_is_estimate else "exact"
    if backlog is None or (backlog and not present.pending):
        pending_is = "unknown"
    known, known_before = Known.of(tasks, queue), Known.of(before or {}, queue)
    for name, figures in folded(tasks).items():
        earlier = None if before is None else before.get(name, Figures())
        # Unnamed jobs in the backlog may be of any task.
        is_hidden = backlog and NO_TASK in present.pending and not figures.pending
        own_is: Quality = "unknown" if is_hidden else pending_is
        yield TaskSummary(
            name=name or None,
            queue=queue_id,
            **asdict(_period(name, figures, known)),
            pending=None if own_is == "unknown" else figures.pending,
            pending_is=own_is,
            busy_share=None,
            pending_share=None,
            usual=usual_of(baseline, name),
            before=_period(name, earlier, known_before) if earlier else None,
        )


def with_shares(tasks: list[TaskSummary]) -> list[TaskSummary]:
    """The busiest first."""
    busy_s, pending = sum(t.busy_s or 0 for t in tasks), sum(t.pending or 0 for t in tasks)
    shared = [
        replace(t, busy_share=_share(t.busy_s, busy_s), pending_share=_share(t.pending, pending))
        for t in tasks
    ]
    return sorted(
        shared,
        key=lambda t: (-(t.busy_s or 0), -(t.succeeded or 0), -(t.pending or 0), t.name or ""),
    )


def percentiles(counts: Mapping[int, float]) -> Percentiles:
    found = (percentile(counts, share) for share in _SHARES)
    return Percentiles(*(seconds and round(seconds, DIGITS) for seconds in found))


def _period(name: str, figures: Figures, known: Known) -> TaskPeriod:
    succeeded = figures.succeeded if known.has_successes(name) else None
    ended = figures.succeeded + figures.died
    counts_is: Quality = "estimate" if figures.is_estimate else "exact"
    is_timed = figures.busy_ms or figures.runs or (succeeded == 0 and not figures.failed)
    return TaskPeriod(
        succeeded=succeeded,
        failed=figures.failed if known.failures else None,
        died=figures.died if known.failures else None,
        died_share=None if succeeded is None else _share(figures.died, ended),
        died_as_expected=figures.died_as_expected,
        dropped=figures.dropped,
        counts_is=counts_is if known.failures else "unknown",
        busy_s=figures.busy_ms / 1000 if is_timed else None,
        run_s=percentiles(figures.runs),
        wait_s=percentiles(figures.waits),
    )


def usual_of(baseline: Baseline, name: str) -> UsualTask | None:
    task = baseline.tasks.get(name)
    if task is None or (name == NO_TASK and baseline.by_task):
        return None
    died = task.died if task.died and task.died.jobs >= 1 else None
    return UsualTask(
        round(sum(task.runs.values())),
        percentiles(task.runs),
        _share(died.failed, died.jobs) if died else None,
        round(highest_usual(died), DIGITS) if died else None,
    )


def _share(part: float | None, whole: float) -> float | None:
    return None if part is None or not whole else round(part / whole, 6)
