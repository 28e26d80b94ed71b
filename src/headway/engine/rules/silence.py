"""Work that should come does not: `silent`."""

from collections.abc import Iterator

from headway.engine import policy
from headway.engine.baselines import gaps
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.baselines import OTHER_TASKS, WHOLE_QUEUE, SetAside


class Silent(TypedFinding, frozen=True):
    cause = "silent"
    role = "symptom"
    answers = "why nothing is done"
    silent_s: float
    usual_s: float
    """The limit if `is_expected`, and otherwise the longest usual gap."""
    is_expected: bool = False
    tasks: tuple[str, ...] = ()

    @property
    def subject(self) -> str | None:
        return self.tasks[0] if len(self.tasks) == 1 else None

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.silent_tasks.update(self.tasks)
        if not self.tasks:
            aside.gap = f.now - f.baseline.idle_s, f.now


def missed_expectation(f: Features) -> Iterator[Silent]:
    """The user has said how often a job must succeed."""
    baseline = f.baseline
    if (expect := f.limits.expect) and f.sees.successes != "unseen":
        whole = baseline.tasks.get(WHOLE_QUEUE)
        silent_s = baseline.watched_s - (whole.succeeded_at if whole else 0.0)
        if (at := f.facts.succeeded_at) is not None:
            silent_s = min(silent_s, f.silent_since(at)) if f.facts.gap_s else f.now - at
        if silent_s > expect + f.latest.lag_s:
            yield Silent("critical", silent_s, expect, True)
    overdue = []
    for name, task in baseline.tasks.items() if f.limits.tasks and f.sees.traffic else ():
        silent_s = baseline.watched_s - task.succeeded_at
        if (expect := f.limits.of_task(name).expect) and silent_s > expect:
            overdue.append((silent_s, expect, name))
    if overdue:
        silent_s, expect, _ = max(overdue)
        yield Silent("critical", silent_s, expect, True, tuple(name for *_, name in overdue))


def unexplained_gap(f: Features) -> Iterator[Silent]:
    baseline = f.baseline
    if f.limits.expect is not None or not f.sees.traffic:
        return
    if (usual_s := gaps.unexplained(baseline, f.now)) is not None:
        yield Silent("warning", baseline.idle_s, usual_s)
    # Tasks are missed one by one only while the queue as a whole gets on.
    if baseline.watched_s < policy.WEEK_S or baseline.dormant or f.wait_level != "ok":
        return
    if f.facts.partly_reported:
        return
    silent = {
        name: task
        for name, task in baseline.tasks.items()
        if gaps.task_is_silent(baseline, task)
        and name not in (WHOLE_QUEUE, OTHER_TASKS)
        and f.limits.of_task(name).expect is None
        and not any(streak.name == name for streak in f.facts.streaks)
    }
    if silent:
        task = min(silent.values(), key=lambda each: each.succeeded_at)
        silent_s = baseline.watched_s - task.succeeded_at
        yield Silent("warning", silent_s, task.longest_gap_s, tasks=tuple(silent))
