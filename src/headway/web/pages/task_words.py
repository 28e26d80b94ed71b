"""The templates' filters for tasks and failures."""

from collections.abc import Callable
from urllib.parse import quote, urlencode

from headway.model.durations import say_duration
from headway.model.task_wording import NO_NAME, changes, say_number, say_time
from headway.model.tasks import TaskSummary


def with_query(path: str, **values: object) -> str:
    """Empty values are left out."""
    query = urlencode({k: v for k, v in values.items() if v}, safe="/", quote_via=quote)
    return f"{path}?{query}" if query else path


def span(seconds: float) -> str:
    """What follows "the last"."""
    return {60.0: "minute", 3600.0: "hour"}.get(seconds) or say_duration(seconds)


def remarks(task: TaskSummary, range_s: float) -> list[str]:
    return list(changes(task, f"the {span(range_s)} before"))


TASK_FILTERS: dict[str, Callable[..., object]] = {
    "number": say_number,
    "remarks": remarks,
    "span": span,
    "time": say_time,
    "task_name": lambda name: name or NO_NAME,
    "with_query": with_query,
}
