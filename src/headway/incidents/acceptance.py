"""Whether an incident can be accepted as normal, and what that would do. Pure."""

from typing import NamedTuple

from headway.engine import policy
from headway.model.baselines import SetAside
from headway.model.causes import row_of
from headway.model.durations import DAY_S
from headway.model.incidents import Problem
from headway.model.limits import Limits
from headway.model.targets import Target

_MARGIN = f"{policy.ACCEPTED_MARGIN:g} times"
_WAITS = f"waits of up to {_MARGIN} the longest one in this incident"
_RUNS = f"runs of this task that take up to {_MARGIN} the longest one in this incident"
_LESSONS = {
    "bad_worker": "the way that this one worker behaves",
    "dead_jobs": "this kind of error",
    "dependency": "the errors, share of failures, run times and waits of this incident",
    "dropped": "drops for this reason, of this task's jobs or of this share of all jobs",
    "duplicated": "jobs of this task that run more than once",
    "failing": "this kind of error and this share of failures",
    "hung": _RUNS,
    "no_consumer": f"{_WAITS}, or times when no worker is running",
    "orphaned": "jobs that a worker leaves behind, until they are critically late",
    "poison": "many retries with this kind of error",
    "silent": "this lack of work",
}
_NEVER_USUAL = {
    "unreadable": "Headway cannot read it, so there is nothing to learn. Restore its access",
    "broker_full": "a broker must have room for new jobs. Give it more, or set a silence",
    "canary_failing": "a canary must always get through. Mend it, or turn `canary` off",
    "scheduler_stalled": "jobs that are due must always be moved on. Start the scheduler",
    "paused": "work never gets done in a paused queue. Resume it, or set a silence",
    "no_result": "a job must call headway.done(). Add the call, or change `completion`",
}


class Candidate(NamedTuple):
    """An incident, with all that decides whether it can be accepted."""

    target: str
    problem: Problem
    resolved_at: float | None
    is_drill: bool
    is_latest: bool
    set_aside: SetAside | None
    """What its queue's baseline would learn, as last stored."""


def effect(problem: Problem) -> str:
    lesson = _RUNS if problem.basis.limit == "run" else _LESSONS.get(problem.cause, _WAITS)
    return (
        f"Headway will treat this as usual for the queue: {lesson}. It also learns from anything "
        "else that it found in the queue at that time. Anything worse is still sent."
    )


def obstacle(candidate: Candidate, limits: Limits, now: float) -> str | None:
    """Why it cannot be accepted, as the rest of a sentence."""
    if reason := _never_usual(candidate):
        return reason
    if setting := _setting(candidate, limits):
        return f"a setting always wins over what is usual. Change {setting}"
    if candidate.resolved_at is None:
        return None
    if not candidate.is_latest:
        return "the queue has had another incident since, and only its latest can be learned"
    if now - candidate.resolved_at > DAY_S:
        return "it ended over a day ago. Accept it the next time that it happens"
    aside = candidate.set_aside
    if aside is None or aside.at - candidate.resolved_at > policy.spans_of(limits).horizon:
        return "its figures are no longer kept. Accept it the next time that it happens"
    return None


def _never_usual(candidate: Candidate) -> str | None:
    problem = candidate.problem
    if problem.cause in _NEVER_USUAL:
        return _NEVER_USUAL[problem.cause]
    if Target.parse(candidate.target).kind != "queue":
        return "only queues have a baseline. A cron goes by its schedule and its settings"
    if candidate.is_drill:
        return "it is a drill, and a drill's faults are never learned"
    if problem.basis.kills >= policy.POISON_KILLS:
        return "a job that kills its worker is never usual. Mend the job, or remove it"
    if problem.cause == "poison" and problem.subject is None:
        return "the broker does not say which message goes round, or why. Find it, and remove it"
    if problem.cause == "orphaned" and problem.status == "critical":
        return "a job that has been left behind for this long is never usual. Requeue it"
    return None


def _setting(candidate: Candidate, limits: Limits) -> str | None:
    """The setting that the finding was measured against, if the user has chosen it."""
    problem, aside = candidate.problem, candidate.set_aside or SetAside()
    if (key := _key(problem)) is None:
        return None
    tasks = {"run": [*aside.runs_s], "expect": [*aside.silent_tasks]}.get(key, [])
    if problem.basis.task:
        tasks = [problem.basis.task]
    for task in sorted(tasks):
        own = getattr(limits.of_task(task), key, None)
        if own == "unusual":
            return None
        if own:
            return f'`{key}` in the [tasks] table that fits "{task}"'
    is_set = {
        "wait": not limits.wait.default,
        "run": not limits.run.default,
        "retry": limits.retry is not None,
        "failures": limits.failures is not None,
        "dead_jobs": limits.dead_jobs == "any",
        "max_attempts": limits.max_attempts is not None,
        "expect": bool(limits.expect) and not aside.silent_tasks,
    }
    return f'`{key}` under [queues."{candidate.target}"]' if is_set[key] else None


def _key(problem: Problem) -> str | None:
    if problem.basis.limit:
        return problem.basis.limit
    if problem.basis.attempts:
        return "max_attempts"
    if row_of(problem.cause).is_outage:
        return "failures" if problem.basis.is_over_failures else None
    keys = {
        "hung": "run",
        "dead_jobs": "dead_jobs",
        "poison": "max_attempts",
        "silent": "expect",
        "bad_worker": None,
        "orphaned": None,
        "dropped": None,
        "duplicated": None,
    }
    return keys.get(problem.cause, "wait")
