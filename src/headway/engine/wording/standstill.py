"""The words for a queue or a worker that stands still."""

from headway.engine.baselines import runs
from headway.engine.features import Features
from headway.engine.rules import standstill
from headway.engine.wording.phrases import (
    Words,
    after_wait,
    are,
    check_advice,
    named,
    say_wait,
    words_of,
)
from headway.model.durations import say_duration
from headway.model.readings import Job
from headway.model.status import Evidence
from headway.model.wording import counted

_START_A_WORKER = "Start a worker on this queue."


@words_of.register
def _paused(found: standstill.Paused, f: Features) -> Words:
    return Words(f"{say_wait(f)} The queue is paused.", "Resume it when ready.")


@words_of.register
def _no_consumer(found: standstill.NoConsumer, f: Features) -> Words:
    known = f.latest.consumers == 0
    who = "No worker listens to this queue." if known else "No worker has been seen to serve it."
    return Words(f"{say_wait(f)} {who}", _START_A_WORKER, {"consumers": f.latest.consumers})


@words_of.register
def _vanished(found: standstill.Vanished, f: Features) -> Words:
    ago_s = f.now - found.at
    return Words(
        f"The last worker, {found.worker}, vanished {say_duration(ago_s)} ago without a goodbye.",
        _START_A_WORKER,
        {"consumers": 0, "worker": found.worker, "silent_s": ago_s},
    )


@words_of.register
def _stalled(found: standstill.Stalled, f: Features) -> Words:
    consumers, other = f.latest.consumers, found.busy_with
    summary = f"{say_wait(f)} Nothing has started for {say_duration(f.quiet_s)}"
    advice = "Restart the workers. A job that they hold may run twice."
    if other:
        summary += f", as its workers are busy with the queue {other}."
        advice = f"Look at {other}, or give this queue a worker of its own."
    elif consumers:
        summary += f", although {counted(consumers, 'worker')} {are(consumers)} alive."
    else:
        summary += "."
        advice = "Check that the workers run, and restart them. A job that they hold may run twice."
    figures: Evidence = {"no_progress_s": f.quiet_s, "consumers": consumers, "busy_with": other}
    return Words(summary, advice, figures)


@words_of.register
def _hung(found: standstill.Hung, f: Features) -> Words:
    oldest, count = found.oldest, f.latest.running.count or len(f.facts.running)
    is_alone = count == 1 or found.others_finish
    subject = f"Job {named(oldest)}" if is_alone else f"The oldest of {count:,} running jobs"
    if not is_alone and oldest is not f.facts.running[0]:
        subject = f"Job {named(oldest)}, one of {count:,} running,"
    summary = f"{subject} has run for {say_duration(f.age(oldest))}"
    if usual := runs.median_s(f.baseline, oldest.task):
        summary += f", where {say_duration(usual)} is usual"
    summary += "." if is_alone else ", and none is finishing."
    if oldest.stack:
        summary += f" It is at {oldest.stack[-1]}."
    if f.is_blocked:
        summary = f"{say_wait(f)} {summary}"
    where = f"the call to {oldest.dependency}" if oldest.dependency else "what it is stuck in"
    advice = f"Add a timeout to {where}. A restart frees the worker, but the job may run twice."
    return Words(summary, advice, _run_figures(f, oldest))


@words_of.register
def _held_in_calls(found: standstill.HeldInCalls, f: Features) -> Words:
    count = found.calls
    if count == f.latest.slots:
        held = "The only slot is" if count == 1 else f"All {count:,} slots are"
    else:
        held = f"{counted(count, 'job')} {are(count)}"
    summary = (
        f"{held} held in {'a call' if count == 1 else 'calls'} to {found.dependency}, "
        f"for up to {say_duration(f.age(found.longest))}."
    )
    figures = _run_figures(f, found.longest) | {"held": count}
    return Words(after_wait(f, summary), check_advice(found.dependency), figures)


def _run_figures(f: Features, job: Job) -> Evidence:
    return {
        "running": f.latest.running.count,
        "oldest_running_s": f.age(job),
        "usual_run_s": runs.median_s(f.baseline, job.task),
        "slots": f.latest.slots,
        "worker": job.worker,
        "stack": list(job.stack),
    }


@words_of.register
def _unacknowledged(found: standstill.Unacknowledged, f: Features) -> Words:
    return Words(
        f"Workers hold {counted(found.messages, 'message')}, the oldest for at least "
        f"{say_duration(found.oldest_s)}, and acknowledge none.",
        "Find where they are stuck, and add a timeout. After a restart a job may run twice.",
        {
            "unacked": found.messages,
            "oldest_running_s": found.oldest_s,
            "consumers": f.latest.consumers,
        },
    )


@words_of.register
def _worker_stands_still(found: standstill.WorkerStandsStill, f: Features) -> Words:
    return Words(
        f"Worker {found.worker} holds jobs and has started or finished none for "
        f"{say_duration(found.still_s)}, while other workers get on.",
        f"Restart {found.worker}. A job that it holds may run twice.",
        {"silent_s": found.still_s},
    )


@words_of.register
def _worker_is_deaf(found: standstill.WorkerIsDeaf, f: Features) -> Words:
    summary = (
        f"Worker {found.worker} is alive and has taken no job for {say_duration(found.idle_s)}, "
        f"while the others started {found.missed:,}."
    )
    advice = (
        f"Restart {found.worker}, which holds no job, and look at its connection to the broker."
    )
    figures: Evidence = {"silent_s": found.idle_s, "others_started": found.missed}
    return Words(after_wait(f, summary), advice, figures)


@words_of.register
def _scheduler_stalled(found: standstill.SchedulerStalled, f: Features) -> Words:
    return Words(
        f"A scheduled job fell due {say_duration(found.overdue_s)} ago, and nothing has moved it "
        "to the queue.",
        "Start the scheduler, which most systems run in a worker. RQ needs --with-scheduler.",
        {"overdue_s": found.overdue_s},
    )
