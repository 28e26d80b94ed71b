"""The words for single jobs and canaries."""

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.rules import canary, jobs
from headway.engine.wording.phrases import LAST_DEPLOY, Words, check_advice, named, words_of
from headway.model.canary import Stage
from headway.model.durations import say_duration
from headway.model.quarantine import QUARANTINED
from headway.model.samples import UNKNOWN_ERROR
from headway.model.status import Evidence
from headway.model.wording import counted


@words_of.register
def _poison(found: jobs.Poison, f: Features) -> Words:
    job, kills = found.suspect.job, found.suspect.kills
    figures: Evidence = {
        "attempts": job.attempts,
        "max_attempts": f.limits.most_attempts,
        "workers_killed": kills or None,
        "error": job.error,
        "task": job.task,
        "dependency": job.dependency,
    }
    if kills >= policy.POISON_KILLS:
        what = f"has killed its worker {counted(kills, 'time')}"
    else:
        what = f"keeps failing: {counted(job.attempts, 'attempt')}"
        what += f", the last with {job.error}" if job.error else ""
    if found.blames_service:
        summary = f"Job {named(job)} {what}, in a call to {job.dependency}."
        return Words(summary, check_advice(job.dependency), figures)
    summary = f"Job {named(job)} {what}." + (" Other jobs succeed." if found.others_pass else "")
    if found.status == "critical":
        summary += (
            f" The oldest job, which may be this one, has waited {say_duration(f.recent_wait_s)}."
        )
    return Words(summary, "Take this job out of the queue, and limit its attempts.", figures)


@words_of.register
def _epidemic(found: jobs.Epidemic, f: Features) -> Words:
    job = found.example
    error = job.error or UNKNOWN_ERROR
    figures: Evidence = {"failed_jobs": found.jobs, "error": error, "attempts": job.attempts}
    summary = f"At least {found.jobs} different jobs keep failing with {error}"
    if job.dependency:
        return Words(
            f"{summary} in calls to {job.dependency}.", check_advice(job.dependency), figures
        )
    return Words(f"{summary}.", LAST_DEPLOY, figures)


@words_of.register
def _going_round(found: jobs.GoingRound, f: Features) -> Words:
    return Words(
        f"Workers keep handing messages back: {found.redeliveries:,} redeliveries against "
        f"{counted(found.acks, 'acknowledgement')} in {say_duration(found.span_s)}.",
        "Find the message in the workers' log. Reject it without requeueing, or give the "
        "queue a delivery limit.",
        {"redeliveries": found.redeliveries, "acks": found.acks},
    )


@words_of.register
def _orphaned(found: jobs.Orphaned, f: Features) -> Words:
    first, job, orphans = found.first, found.first.job, found.orphans
    worker = f"its worker {job.worker}" if job.worker else "its worker"
    if first.lost:
        summary = (
            f"Job {named(job)} is lost: {worker} went away {say_duration(f.now - first.since)} "
            "ago while running it, and the broker has no copy."
        )
        advice = "Enqueue it again if it is still needed, and find out why the worker died."
    else:
        state = "marked as running" if job.state == "running" else "reserved"
        summary = (
            f"Job {named(job)} has been {state} for {say_duration(f.age(job))}, "
            f"but {worker} is gone."
        )
        advice = "Requeue it if it is safe to run twice, and find out why the worker died."
    if len(orphans) > 1:
        summary += f" {counted(len(orphans) - 1, 'more job')} went the same way."
    figures: Evidence = {
        "orphans": len(orphans),
        "lost": sum(orphan.lost for orphan in orphans),
        "age_s": f.age(job),
        "worker": job.worker,
    }
    return Words(summary, advice, figures)


@words_of.register
def _dead_jobs(found: jobs.DeadJobs, f: Features) -> Words:
    job, count = found.latest, found.count
    when = f"{say_duration(f.age(job))} ago" + (f", with {job.error}" if job.error else "")
    if count == 1 and job.error == QUARANTINED:
        summary = f"Job {named(job)} was quarantined {say_duration(f.age(job))} ago."
    elif count == 1:
        summary = f"Job {named(job)} ran out of attempts {when}."
    else:
        summary = f"{count:,} jobs ran out of attempts. The latest was {named(job)}, {when}."
    if found.is_new_error:
        summary += " No job of this queue has died of that before."
    they, them = ("It", "it") if count == 1 else ("They", "them")
    advice = (
        f"{they} will not run again unless you release {them}. Fix the cause, and see how with "
        "`headway dead list`. When you are done, acknowledge the incident."
    )
    figures: Evidence = {
        "died": count,
        "latest_s": f.age(job),
        "error": job.error,
        "task": job.task,
    }
    return Words(summary, advice, figures)


_STAGES: dict[Stage, tuple[str, str]] = {
    "sending": ("It cannot be enqueued", "Check that Headway may write to this queue."),
    "waiting": ("No worker has picked it up", "Check that workers run and serve this queue."),
    "running": ("A worker took it and has not finished it", "Look at that worker's log."),
    "checking": ("It has not got through its checks", "Look at the canary checks."),
    "writing": ("It ran, but its result has not come back", "Look at the workers' logs."),
    "calling": ("Its URL has given no good answer", "Look at what serves that URL."),
    "done": ("The next has not been sent", "Look at Headway's log."),
}


@words_of.register
def _canary(found: canary.CanaryStuck, f: Features) -> Words:
    stage, error = found.canary.stage, found.canary.error
    delay = f"No canary has succeeded for {say_duration(found.without_s)}."
    figures: Evidence = {"since_canary_s": found.without_s, "stage": stage, "error": error}
    if isinstance(found, canary.CanaryCheckFails):
        fails = f"Its check of {found.check} fails with {found.canary.failed_checks[found.check]}."
        return Words(f"{delay} {fails}", check_advice(found.check), figures)
    what, advice = _STAGES[stage]
    return Words(f"{delay} {what}{f' ({error})' if error else ''}.", advice, figures)
