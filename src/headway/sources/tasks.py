"""What all sources do with the names of tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from headway.model.figures import histogram
from headway.model.readings import TaskFlow
from headway.model.redaction import redact

MAX_NAME = 200
MAX_WAITING = 100


def task_name(text: str | None) -> str | None:
    return redact(text)[:MAX_NAME] if text else None


def waiting_since(pending: Iterable[tuple[str | None, float | None]]) -> dict[str, float]:
    """From each job's task and since when it has waited. Of many tasks, the oldest are kept."""
    oldest: dict[str, float] = {}
    for task, since in pending:
        if task and since and since <= oldest.get(task, since):
            oldest[task] = since
    return dict(sorted(oldest.items(), key=lambda item: item[1])[:MAX_WAITING])


def pending_tasks(tasks: Iterable[str | None]) -> dict[str, int]:
    """From the task of each pending job that was read. Of many, the commonest are kept."""
    return dict(Counter(filter(None, tasks)).most_common(MAX_WAITING))


def task_flows(done: Iterable[tuple[str | None, float | None]]) -> dict[str, TaskFlow]:
    """From each completion's task, if it has one, and its run time, if that is known."""
    runs: dict[str, list[float | None]] = defaultdict(list)
    for task, run_s in done:
        if task:
            runs[task].append(run_s)
    return {
        task: TaskFlow(len(each), histogram(run_s for run_s in each if run_s is not None))
        for task, each in runs.items()
    }
