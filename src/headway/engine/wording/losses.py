"""The words for work that is lost or done twice, and for a broker's own troubles."""

from headway.engine.features import Features
from headway.engine.rules import losses
from headway.engine.wording.phrases import Words, words_of
from headway.model.durations import say_duration
from headway.model.losses import DropReason
from headway.model.status import Evidence
from headway.model.wording import PERCENT, counted, say_share

_FREE_MEMORY = "Give it more memory, or delete what it need not keep, such as old results."
_FREE_DISK = "Free some space on its disk."
_BROKER = {
    ("memory", True): ("is out of memory{}, and refuses new jobs", _FREE_MEMORY),
    ("memory", False): ("is nearly out of memory{}, and will soon refuse new jobs", _FREE_MEMORY),
    ("eviction", True): (
        "is out of memory, and evicts keys that may hold jobs{}",
        "Set its maxmemory-policy to noeviction, and give it more memory.",
    ),
    ("eviction", False): (
        "is nearly out of memory, and will soon evict keys that may hold jobs{}",
        "Set its maxmemory-policy to noeviction, and give it more memory.",
    ),
    ("saves", True): (
        "cannot save to its disk{}, and refuses new jobs",
        "Look at its log, and at the space and permissions of its disk.",
    ),
    ("saves", False): (
        "cannot save to its disk{}, so a restart would lose jobs",
        "Look at its log, and at the space and permissions of its disk.",
    ),
    ("disk", True): ("is out of disk space{}, and refuses new jobs", _FREE_DISK),
    ("disk", False): ("is nearly out of disk space{}, and will soon refuse new jobs", _FREE_DISK),
    ("read_only", True): (
        "takes no writes{}, so it refuses new jobs",
        "Look at its replication, and check that the URL leads to the primary.",
    ),
    ("read_only", False): (
        "may soon take no writes{}",
        "Look at its replication, and check that the URL leads to the primary.",
    ),
}

_KEEP_UP = "Find out why jobs wait so long, or add workers."
_DROPS: dict[DropReason, tuple[str, str]] = {
    "unknown_task": (
        "the workers do not know the task",
        "Deploy workers that have this task, or stop sending it. Then enqueue the jobs again.",
    ),
    "unreadable": (
        "the workers could not read the message",
        "Compare the serializer of the producers with what the workers accept.",
    ),
    "expired": (
        "the time allowed for waiting had run out",
        f"{_KEEP_UP} Or allow the jobs more time.",
    ),
    "revoked": ("of a cancellation", "Find out what cancels them."),
    "rejected": ("a worker rejected the message", "Look at the workers' logs for the reason."),
    "length_cap": ("the queue was at its maximum length", f"{_KEEP_UP} Or raise that length."),
    "evicted": (
        "the broker was out of memory",
        "Set its maxmemory-policy to noeviction, and give it more memory.",
    ),
    "deleted": (
        "something removed the message",
        "Unless they were purged on purpose, enqueue them again and find out why they went.",
    ),
}


def _bracketed(detail: str | None) -> str:
    return f" ({detail})" if detail else ""


def _job(job_id: str | None, task: str | None) -> str:
    return f"Job {job_id}{_bracketed(task)}" if job_id else f"A job{f' of {task}' if task else ''}"


@words_of.register
def _broker_full(found: losses.BrokerFull, f: Features) -> Words:
    trouble = found.trouble
    what, advice = _BROKER[trouble.kind, trouble.is_acute]
    summary = f"The broker of the source {found.source} {what.format(_bracketed(trouble.detail))}."
    return Words(summary, advice, {"condition": trouble.kind})


@words_of.register
def _dropped(found: losses.Dropped, f: Features) -> Words:
    drop, jobs = found.latest, found.jobs
    why, advice = _DROPS[drop.reason]
    tasks = {each.task for s in f.window for each in s.flow.drops if each.reason == drop.reason}
    which = counted(jobs, "job") + (f" of {drop.task}" if drop.task and len(tasks) == 1 else "")
    span = say_duration(max(f.now - found.since, f.limits.poll))
    summary = (
        f"{which} {'was' if jobs == 1 else 'were'} dropped in the last {span}, "
        f"because {why}{_bracketed(drop.detail)}."
    )
    if drop.task and len(tasks) > 1:
        summary += f" The latest was of {drop.task}."
    if f.latest.consumers == 0 and drop.reason in ("expired", "length_cap"):
        summary, advice = f"{summary} No worker listens.", "Start a worker."
    elif found.share and found.share < 1 < jobs:
        summary += f" That is {say_share(found.share)} of the jobs."
    figures: Evidence = {
        "dropped": jobs,
        "dropped_percent": found.share and found.share * PERCENT,
        "reason": drop.reason,
        "task": drop.task,
        "job_id": drop.job_id,
    }
    return Words(summary, advice, figures)


@words_of.register
def _ran_twice(found: losses.RanTwice, f: Features) -> Words:
    worst = found.worst
    summary = f"{_job(worst.job_id, worst.task)} has succeeded {worst.times} times."
    if found.repeats >= worst.times:
        summary += f" In all, {found.repeats:,} runs were repeats."
    advice = (
        "Make the broker's timeout (in Celery, visibility_timeout) longer than any countdown or "
        "run, and check what the repeats have done."
    )
    return Words(summary, advice, {"times": worst.times, "task": worst.task})


@words_of.register
def _will_run_twice(found: losses.WillRunTwice, f: Features) -> Words:
    hazard = found.hazard
    held, timeout = say_duration(hazard.held_s), say_duration(hazard.timeout_s)
    state = f"has been held for {held}" if hazard.is_running else f"will be held for {held}"
    if hazard.timeout == "visibility":
        setting, result = "visibility_timeout", "delivers it again, and it runs more than once"
    else:
        setting, result = "consumer_timeout", "closes the worker's channel and delivers it again"
    summary = (
        f"{_job(hazard.job_id, hazard.task)} {state} without an acknowledgement. "
        f"After {timeout} the broker {result}."
    )
    figures: Evidence = {"held_s": hazard.held_s, "timeout_s": hazard.timeout_s}
    return Words(summary, f"Make {setting} longer than any countdown or run.", figures)
