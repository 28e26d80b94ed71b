"""The words for many jobs failing."""

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.observe.streaks import dependency_of, error_of
from headway.engine.rules import failures, shares
from headway.engine.wording.phrases import LAST_DEPLOY, Words, after_wait, check_advice, words_of
from headway.model.durations import say_duration
from headway.model.samples import NO_RESULT
from headway.model.status import Evidence
from headway.model.wording import PERCENT, counted, say_share


@words_of.register
def _outage(found: failures.Outage, f: Features) -> Words:
    streak, without_s, error = found.streak, found.without_success_s, error_of(found.streak)
    what = f"{streak.name} job" if streak.scope == "task" else "job"
    task = streak.only_task
    if streak.passed_at and without_s < f.limits.wait.warn:
        delay = f"Most {what}s have been failing for {say_duration(f.now - streak.since)}."
    elif streak.scope == "dependency":
        delay = f"No job that needs {streak.name} has succeeded for {say_duration(without_s)}."
    else:
        delay = f"No {what} has succeeded for {say_duration(without_s)}."
    delay, failed = after_wait(f, delay), counted(streak.jobs, "different job")
    failed += f" of {task} failed" if task and streak.scope != "task" else " failed"
    figures: Evidence = {
        "failed_jobs": streak.jobs,
        "without_success_s": without_s,
        "retrying": f.latest.retrying.count,
        "error": error,
        "task": task,
        "where": streak.where,
    }
    if name := dependency_of(streak):
        how = "and gave no result" if error == NO_RESULT else f"({error})"
        return Words(f"{delay} {failed} in calls to {name} {how}.", check_advice(name), figures)
    if found.named_cause == "no_result":
        summary = f"{delay} {counted(streak.jobs, 'job')} returned without calling done()."
        advice = "Look for an early return or a swallowed error, starting with the last deploy."
        return Words(summary, advice, figures)
    where = f" at {streak.where}" if streak.where else ""
    is_only = streak.errors[error] >= policy.NAMED_ERROR_SHARE * sum(streak.errors.values())
    how = f" with {error}{where}" if is_only else f", most often with {error}"
    return Words(f"{delay} {failed}{how}.", LAST_DEPLOY, figures)


@words_of.register
def _worker_fails(found: failures.WorkerFails, f: Features) -> Words:
    streak = found.streak
    error, dependency = error_of(streak), dependency_of(streak)
    how = f"{error} in {dependency}" if dependency else error
    return Words(
        f"Worker {streak.name} has failed {counted(streak.jobs, 'different job')} in "
        f"{say_duration(f.now - streak.since)} ({how}), while the other workers finished "
        f"{streak.others_passed:,}.",
        f"Restart {streak.name}, and compare its code and settings with the others.",
        {
            "failed_jobs": streak.jobs,
            "error": error,
            "others_succeeded": streak.others_passed,
            "others_failed": streak.others_failed,
        },
    )


@words_of.register
def _release_fails(found: failures.ReleaseFails, f: Features) -> Words:
    streak, error = found.streak, error_of(found.streak)
    task = streak.only_task
    which = counted(streak.jobs, "different job") + (f" of {task}" if task else "")
    where = f" at {streak.where}" if streak.where else ""
    figures: Evidence = {"failed_jobs": streak.jobs, "error": error, "task": task}
    return Words(f"{which} failed on {streak.name} with {error}{where}.", LAST_DEPLOY, figures)


def _how_they_fail(found: shares.ManyFail, is_only: bool = True) -> tuple[str, str]:
    """The end of a clause, and the advice."""
    mostly = "" if is_only else ", most often"
    if found.dependency:
        return f"{mostly} in calls to {found.dependency} ({found.error})", check_advice(
            found.dependency
        )
    if found.error is None:
        return "", "Look at the workers' logs for the error, and at the last deploy."
    return f"{mostly} with {found.error}{f' at {found.where}' if found.where else ''}", LAST_DEPLOY


@words_of.register
def _share_rose(found: shares.ShareRose, f: Features) -> Words:
    how, advice = _how_they_fail(found, found.is_only_error)
    which = f"{say_share(found.share)} of {f'{found.task} ' if found.task else ''}jobs"
    summary = f"{which} {'fail' if found.for_good else 'need a retry after failing'}{how}"
    if found.limit_share is not None:
        summary += f", over the limit of {say_share(found.limit_share)}"
    elif found.usual is not None:
        summary += f", where {say_share(found.usual)} is usual"
    figures: Evidence = {
        "failed_jobs": found.jobs,
        "failing_percent": found.share * PERCENT,
        "usual_percent": found.usual and found.usual * PERCENT,
        "error": found.error,
        "task": found.task,
        "where": found.where,
    }
    return Words(after_wait(f, f"{summary}."), advice, figures)


@words_of.register
def _new_error(found: shares.NewError, f: Features) -> Words:
    how, advice = _how_they_fail(found)
    summary = (
        f"{found.jobs:,} jobs have failed for good{how} in {say_duration(f.now - found.since)}"
        f"{f', the latest a job of {found.task}' if found.task else ''}. No job of this queue had "
        "died of that before."
    )
    figures: Evidence = {
        "failed_jobs": found.jobs,
        "error": found.error,
        "task": found.task,
        "where": found.where,
    }
    return Words(summary, advice, figures)


@words_of.register
def _failures_pile_up(found: shares.FailuresPileUp, f: Features) -> Words:
    how, advice = _how_they_fail(found)
    usual = f"about {round(found.usual):,}" if round(found.usual) else "none"
    summary = (
        f"Failed jobs have been piling up for {say_duration(found.lasted_s)}{how}: there are "
        f"{found.jobs:,}, where {usual} is usual. Headway cannot count how many succeed."
    )
    figures: Evidence = {"failed_jobs": found.jobs, "retrying": f.latest.retrying.count}
    return Words(after_wait(f, summary), advice, figures)
