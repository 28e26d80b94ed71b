"""What the wordings of several findings share."""

from collections import Counter
from functools import singledispatch
from typing import NamedTuple

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.states import MAX_RUNNING
from headway.model.durations import say_duration
from headway.model.readings import Job
from headway.model.status import Evidence
from headway.model.wording import WORDS, say_share


class Words(NamedTuple):
    summary: str
    advice: str
    figures: Evidence = {}  # noqa: RUF012


def say_wait(f: Features) -> str:
    """The sentence that most summaries open with."""
    pending = f.latest.pending
    waited = WORDS[pending.oldest_is] + say_duration(f.wait_s or pending.oldest_s or 0)
    if pending.count == 1:
        return f"One job has waited {waited}."
    return f"The oldest of {WORDS[pending.count_is]}{pending.count:,} jobs has waited {waited}."


def say_tasks(f: Features) -> str:
    """The task that floods the queue, and another that holds its workers. It may be empty."""
    said, (flood, share) = "", f.facts.flood or (None, 0.0)
    if flood and share < 1:
        said += f" About {say_share(share)} of the waiting jobs are of {flood}."
    elif flood:
        said += f" The waiting jobs are of {flood}."
    running = f.latest.running.count or 0
    for task, jobs in Counter(job.task for job in f.facts.running).most_common(1):
        # Only the oldest running jobs are listed.
        is_most = jobs > policy.MAJORITY * min(running, MAX_RUNNING)
        if task and task != flood and is_most:
            said += f" Long jobs of {task} hold most of the slots."
    return said.strip()


def say_throttled(f: Features) -> str:
    if not (tasks := f.facts.throttled_tasks):
        return "A rate limit or a lock holds the jobs back."
    return f"A rate limit holds {f'jobs of {tasks[0]}' if len(tasks) == 1 else 'the jobs'} back."


@singledispatch
def words_of(found: TypedFinding, f: Features) -> Words:
    raise NotImplementedError(f"{type(found).__name__} has no wording")


def after_wait(f: Features, sentence: str) -> str:
    return sentence if f.wait_level == "ok" else f"{say_wait(f)} {sentence}"


def check_advice(dependency: str | None) -> str:
    return f"Check {dependency}. Restarting or adding workers will not help."


def named(job: Job) -> str:
    return f"{job.id} ({job.task})" if job.task else job.id


def are(count: int) -> str:
    return "is" if count == 1 else "are"


LAST_DEPLOY = "Look at the last deploy."
