"""The counters and histograms by task. They are many, so their text is written directly."""

from collections.abc import Collection, Iterator
from itertools import accumulate

from headway.model.targets import Target
from headway.model.task_totals import BOUNDS_S, Durations, Totals

HELP = {
    "jobs_total": "Attempts that succeeded or failed, and jobs that were dropped.",
    "jobs_died_total": "Jobs that failed for good.",
    "job_busy_seconds_total": "The time that workers spent on attempts that have ended.",
    "job_run_seconds": "The run times of the jobs that succeeded.",
    "job_wait_seconds": "How long jobs waited to start.",
}

_BOUNDS = [*(str(float(bound)) for bound in BOUNDS_S), "+Inf"]
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def exposition(totals: Totals, queue_ids: Collection[str]) -> bytes:
    lines: dict[str, list[str]] = {name: [] for name in HELP}
    for queue_id in sorted(totals.keys() & queue_ids):
        source, queue = (each.translate(_ESCAPES) for each in Target.parse(queue_id))
        for task, total in totals[queue_id].items():
            labels = f'source="{source}",queue="{queue}",task="{task.translate(_ESCAPES)}"'
            # All from the start, or rate() would miss a task's first failure.
            lines["jobs_total"] += (
                f'{{{labels},outcome="{outcome}"}} {getattr(total, outcome)}'
                for outcome in ("succeeded", "failed", "dropped")
            )
            lines["jobs_died_total"].append(f"{{{labels}}} {total.died}")
            lines["job_busy_seconds_total"].append(f"{{{labels}}} {total.busy_ms / 1000}")
            lines["job_run_seconds"] += _histogram(labels, total.runs)
            lines["job_wait_seconds"] += _histogram(labels, total.waits)
    return "".join(_family(name, rest) for name, rest in lines.items() if rest).encode()


def _histogram(labels: str, durations: Durations) -> Iterator[str]:
    if count := sum(durations.counts):
        for bound, under in zip(_BOUNDS, accumulate(durations.counts), strict=True):
            yield f'_bucket{{{labels},le="{bound}"}} {under}'
        yield f"_count{{{labels}}} {count}"
        yield f"_sum{{{labels}}} {durations.seconds:.3f}"


def _family(name: str, rests: list[str]) -> str:
    full, kind = f"headway_{name}", "counter" if name.endswith("_total") else "histogram"
    head = f"# HELP {full} {HELP[name]}\n# TYPE {full} {kind}\n"
    return head + "".join(f"{full}{rest}\n" for rest in rests)
