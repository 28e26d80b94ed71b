"""A task's figures in words, and what stands out among them."""

from collections.abc import Iterator

from headway.model.durations import say_duration
from headway.model.figures import Quality
from headway.model.status import Percentiles
from headway.model.tasks import TaskSummary
from headway.model.wording import MARKS, say_share

NO_NAME = "(unnamed)"

# These only decide which rows of a table get a remark. No alert depends on them.
FEWEST_JOBS, FEWEST_DEATHS = 20, 3
SLOWER, MORE = 1.5, 3.0
LEAST_SLOWER_S = 0.02


def say_number(count: int | None, quality: Quality = "exact") -> str:
    return "?" if count is None else f"{MARKS[quality] if count else ''}{count:,}"


def say_time(seconds: float | None) -> str:
    """Finer than in a sentence, so that two columns can be compared."""
    if seconds is None:
        return "-"
    return (
        f"{round(1000 * seconds, -1):.0f} ms" if 0.095 <= seconds < 0.995 else say_duration(seconds)
    )


def slowdown(task: TaskSummary) -> float:
    """How many times longer it runs than usual or than before, whichever is more."""
    return max(_slowdowns(task))


def changes(task: TaskSummary, earlier: str) -> Iterator[str]:
    """`earlier` names the range before, such as "the hour before"."""
    than_usual, than_before = _slowdowns(task)
    if than_usual >= SLOWER:
        yield f"runs {_times(than_usual)} as long as usual"
    elif than_before >= SLOWER:
        yield f"runs {_times(than_before)} as long as in {earlier}"
    usual, died = task.usual, (task.died or 0) - task.died_as_expected
    share = (task.died_share or 0) * died / (task.died or 1)
    if (
        usual
        and usual.died_share is not None
        and died >= FEWEST_DEATHS
        and share > max(usual.highest_died_share or 0, SLOWER * usual.died_share)
    ):
        how = "fail for good with an unexpected error" if task.died_as_expected else "fail for good"
        yield f"{say_share(share)} {how}, where {say_share(usual.died_share)} is usual"
    before, now = (task.before.succeeded if task.before else 0) or 0, task.succeeded or 0
    if before >= FEWEST_JOBS and now >= MORE * before:
        yield f"{_times(now / before)} as many as in {earlier}"


def _slowdowns(task: TaskSummary) -> tuple[float, float]:
    def against(other: Percentiles, jobs: int | None) -> float:
        now, then = task.run_s.p50, other.p50
        if not now or not then or min(jobs or 0, task.succeeded or 0) < FEWEST_JOBS:
            return 0.0
        return now / then if now - then >= LEAST_SLOWER_S else 0.0

    return (
        against(task.usual.run_s, task.usual.runs) if task.usual else 0.0,
        against(task.before.run_s, task.before.succeeded) if task.before else 0.0,
    )


def _times(ratio: float) -> str:
    times = f"{ratio:,.0f}" if ratio >= 10 else f"{round(ratio, 1):g}"
    return "twice" if times == "2" else f"{times} times"
