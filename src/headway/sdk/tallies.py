"""What one process did on one queue, in plain values that a state file can hold."""

from headway.sdk import failure_sample, wire
from headway.sdk.wire import Json

OTHER = "other"
"""The task that takes the counts of those for which a report has no room."""

_COUNTS = ("enqueued", "started", "first_starts", "succeeded", "done", "failed", "dead")
_TASK_COUNTS = ("succeeded", "failed", "dead", "seconds")
_HISTOGRAMS = ("waits", "runs")


def new() -> Json:
    tally: Json = dict.fromkeys((*_COUNTS, "succeeded_at"), 0)
    tally.update(waits={}, runs={}, tasks={}, dependencies={}, recovered=[])
    tally.update(repeatable=[], dropped={}, failures=failure_sample.new())
    return tally


def of_task(tally: Json, task: str) -> Json:
    tasks: dict[str, Json] = tally["tasks"]
    if task not in tasks:
        task = task if len(tasks) < wire.MAX_NAMES - 1 else OTHER
        tasks.setdefault(task, {**dict.fromkeys(_TASK_COUNTS, 0), "waits": {}, "runs": {}})
    return tasks[task]


def add(buckets: dict[int, int], bucket: int, count: int = 1) -> None:
    buckets[bucket] = buckets.get(bucket, 0) + count


def add_calls(tally: Json, dependency: str, passes: int, failures: int) -> None:
    outcomes = tally["dependencies"]
    if pair := outcomes.get(dependency):
        pair[0] += passes
        pair[1] += failures
    elif len(outcomes) < wire.MAX_NAMES:
        outcomes[dependency] = [passes, failures]


def add_listed(tally: Json, field: str, entry: object) -> None:
    if len(tally[field]) < wire.MAX_NAMES:
        tally[field].append(entry)


def add_dropped(tally: Json, drop: Json) -> None:
    dropped, key = tally["dropped"], (drop["reason"], drop["task"])
    if key not in dropped and len(dropped) >= wire.MAX_NAMES - wire.DROP_REASONS:
        key = drop["reason"], OTHER
    before = dropped[key]["count"] if key in dropped else 0
    dropped[key] = {**drop, "task": key[1], "count": before + drop["count"]}


def merge(tally: Json, other: Json) -> None:
    _add_figures(tally, other, _COUNTS)
    tally["succeeded_at"] = max(tally["succeeded_at"], other["succeeded_at"])
    for task, figures in other["tasks"].items():
        _add_figures(of_task(tally, task), figures, _TASK_COUNTS)
    for dependency, pair in other["dependencies"].items():
        add_calls(tally, dependency, *pair)
    for failure in failure_sample.listed(other["failures"]):
        failure_sample.add(tally["failures"], failure)
    for field in ("recovered", "repeatable"):
        for entry in other[field]:
            add_listed(tally, field, entry)
    for drop in other["dropped"].values():
        add_dropped(tally, drop)


def _add_figures(figures: Json, other: Json, counters: tuple[str, ...]) -> None:
    for counter in counters:
        figures[counter] += other[counter]
    for histogram in _HISTOGRAMS:
        for bucket, count in other[histogram].items():
            add(figures[histogram], bucket, count)


def sent_form(tally: Json) -> Json:
    tasks = tally["tasks"]

    def by_task(figure: str) -> Json:
        return {task: each[figure] for task, each in tasks.items() if each[figure]}

    ended = {
        task: (each["succeeded"], each["failed"])
        for task, each in tasks.items()
        if each["succeeded"] or each["failed"]
    }
    sent = {
        **tally,
        "tasks": ended,
        "task_runs": by_task("runs"),
        "task_waits": by_task("waits"),
        "task_deaths": by_task("dead"),
        "task_seconds": {task: round(spent, 6) for task, spent in by_task("seconds").items()},
        "failures": failure_sample.listed(tally["failures"]),
        "dropped": list(tally["dropped"].values()),
    }
    # Where all are of one task, `runs` and `waits` have said it.
    if list(sent["task_runs"].values()) == [tally["runs"]]:
        del sent["task_runs"]
    if len(tasks) == len(ended) == 1 and list(sent["task_waits"].values()) == [tally["waits"]]:
        del sent["task_waits"]
    return {key: value for key, value in sent.items() if value}
