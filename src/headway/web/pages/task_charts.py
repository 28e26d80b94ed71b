"""The two charts of tasks that the server draws: the workers' time, and the spread of run times."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Raw, Struct

from headway.model.figures import bucket_seconds
from headway.model.tasks import TaskSummary
from headway.store.database import Store
from headway.store.work import deploys, task_history
from headway.web.api.task_history import Grid

COLOURED = 6
COLUMNS = 72
FEWEST_BARS = 16
LABEL_WIDTH, CROWD_WIDTH = 25, 8


class _Time(Struct, array_like=True, gc=False):
    """The start of stored `Figures`."""

    succeeded: int = 0
    busy_ms: int = 0
    runs: Raw = Raw()
    waits: Raw = Raw()
    failed: int = 0


class Block(NamedTuple):
    """Places and sizes are percentages of the chart."""

    x: float
    y: float
    width: float
    height: float
    colour: int
    """The task's place among the coloured ones, or COLOURED for all the rest."""
    slots: float


class Line(NamedTuple):
    x: float
    label: str
    caption: str


class TimeChart(NamedTuple):
    since: float
    top: float
    """How many slots were busy in the fullest period."""
    tasks: Sequence[TaskSummary]
    blocks: list[Block]
    deploys: list[Line]


def time_chart(
    store: Store, queue_id: str | None, tasks: Sequence[TaskSummary], since: float, now: float
) -> TimeChart | None:
    coloured = [task for task in tasks if task.busy_s][:COLOURED]
    if not coloured:
        return None
    colours = {(task.queue, task.name or ""): n for n, task in enumerate(coloured)}
    grid = Grid.over(store, since, now, now, COLUMNS)
    busy_ms: dict[int, list[int]] = defaultdict(lambda: [0] * (COLOURED + 1))
    for at, queues in task_history.periods(
        store, _Time, queue_id, grid.start, None, grid.stored_step
    ):
        last = grid.place(at)
        for each, times in queues.items():
            for name, time in times.items():
                colour = colours.get((each, name), COLOURED)
                # A job counts when it ends, but a long one has run in the periods before too.
                run_s = time.busy_ms / 1000 / max(1, time.succeeded + time.failed)
                periods = math.ceil(run_s / grid.width)
                for place in range(max(0, last + 1 - periods), last + 1):
                    busy_ms[place][colour] += time.busy_ms // periods
    bounds = {place: grid.bounds(place, now) for place in busy_ms}
    slots = {
        place: [ms / 1000 / max(1, end - start) for ms in busy_ms[place]]
        for place, (start, end) in bounds.items()
    }
    top, scale = max(map(sum, slots.values()), default=0), 100 / max(1, now - grid.start)
    blocks = []
    for place, (start, end) in sorted(bounds.items()):
        y = 100.0
        for colour, busy in enumerate(slots[place]):
            if busy:
                y -= (height := 100 * busy / top)
                shape = (start - grid.start) * scale, y, 0.88 * (end - start) * scale, height
                x, top_y, width, height = (round(each, 2) for each in shape)
                blocks.append(Block(x, top_y, width, height, colour, busy))
    with store.read() as db:
        marks = deploys.between(db, grid.start, now, queue_id)
    places = [(round((mark.at - grid.start) * scale, 2), mark.label) for mark in marks]
    return TimeChart(grid.start, top, coloured, blocks, _lines(places))


def _lines(places: Sequence[tuple[float, str]]) -> list[Line]:
    """A crowd is counted, since the name of one of them could be taken for the one at fault."""
    lines = []
    for n, (x, label) in enumerate(places, 1):
        if n < len(places) and places[n][0] - x <= LABEL_WIDTH:
            lines.append(Line(x, label, ""))
        else:
            crowd = sum(x - other <= CROWD_WIDTH for other, _ in places[:n])
            lines.append(Line(x, label, label if crowd == 1 else f"{crowd} deploys"))
    return lines


class Bar(NamedTuple):
    seconds: float
    share: float
    usual_share: float


def spread(runs: Mapping[int, float], usual: Mapping[int, float]) -> list[Bar]:
    """A bar for each bucket of run times, from the shortest to the longest."""
    if not runs:
        return []
    jobs, usual_jobs = sum(runs.values()), sum(usual.values()) or 1
    buckets = [*runs, *(bucket for bucket, n in usual.items() if n > usual_jobs / 1000)]
    margin = max(1, (FEWEST_BARS - max(buckets) + min(buckets)) // 2)
    return [
        Bar(bucket_seconds(each), runs.get(each, 0) / jobs, usual.get(each, 0) / usual_jobs)
        for each in range(max(0, min(buckets) - margin), max(buckets) + margin + 1)
    ]
