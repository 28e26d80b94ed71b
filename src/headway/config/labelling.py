"""Adds up the `runbook` and `labels` of all the tables that fit a target."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from headway.config.load import Config
from headway.config.queues import entries_for, task_globs
from headway.model.labels import Labelled


def labelling_of(
    config: Config, target: str, task: str | None = None, cron: Labelled | None = None
) -> Labelled:
    """A cron's own table wins over a task's, and that over a queue's, label by label."""
    globs = task_globs(config.tasks) if task else []
    of_task = [
        config.tasks[glob] for glob in globs if glob == task or fnmatchcase(task or "", glob)
    ]
    return _merged([*filter(None, [cron]), *of_task, *entries_for(target, config.queues)])


def _merged(most_specific_first: Iterable[Labelled]) -> Labelled:
    runbook, labels = None, dict[str, str]()
    for table in most_specific_first:
        runbook, labels = runbook or table.runbook, (table.labels or {}) | labels
    return Labelled(runbook=runbook, labels=dict(sorted(labels.items())))
