"""Follows where failures outnumber passes: in the queue, a task, a dependency or a worker."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.outcomes import Failed, Outcomes
from headway.engine.observe.view import PollView
from headway.model.error_text import error_kind
from headway.model.readings import Job
from headway.model.samples import NO_RESULT, UNKNOWN_ERROR, Facts, Scope, Streak

MAX_STREAKS = 24
MAX_IDS = 12
MAX_NAMES = 5

Key = tuple[Scope, str]


def follow_streaks(view: PollView) -> tuple[Streak, ...]:
    facts, outcomes, now = view.old, view.outcomes, view.now
    if not (facts.streaks or outcomes.failed):
        return ()
    no_witnesses = {suspect.job.id for suspect in facts.suspects if suspect.singled_out}
    witnesses = [failed for failed in outcomes.failed if failed.job.id not in no_witnesses]
    if view.last is None:
        # A first read lists failures of long ago, and of successes at most the last.
        is_blind = view.previous is None and not view.sees.running
        since = outcomes.succeeded_at or (now - policy.FRESH_S if is_blind else 0.0)
        witnesses = [failed for failed in witnesses if failed.at > since]
    by_key: dict[Key, list[Failed]] = defaultdict(list)
    for failed in witnesses:
        for key in _keys(failed):
            by_key[key].append(failed)
    old = {(streak.scope, streak.name): streak for streak in facts.streaks}
    all_jobs = _jobs(witnesses)
    succeeded_at = outcomes.succeeded_at or now
    streaks = []
    for key in old | by_key:
        streak, failures = old.get(key), by_key.get(key, [])
        task = streak.task if streak else failures[-1].job.task
        passes = passes_like(key, task, facts, outcomes)
        # Passes that are heard of late have ended nothing, unless they outnumber the streak.
        earlier = streak.jobs if streak and succeeded_at < streak.failed_at else 0
        if passes and passes >= _jobs(failures) + earlier:
            # Most passed. Yet an outage may have begun after the last of them.
            streak, passes = None, 0
            failures = [failed for failed in failures if failed.at > succeeded_at]
        if failures:
            streak = _extend(streak or Streak(*key, failures[0].at, failures[0].at), failures)
        if (
            streak
            and now - streak.failed_at < policy.CARRIED_S
            and not _worker_has_gone(streak, view)
        ):
            others_passed = max(0, outcomes.passed - passes) if key in old else 0
            streaks.append(
                structs.replace(
                    streak,
                    passed_at=succeeded_at if passes else streak.passed_at,
                    others_passed=streak.others_passed + others_passed,
                    others_failed=streak.others_failed + round(all_jobs - _jobs(failures)),
                    peers_passed=streak.peers_passed + (key in old and _peers_passed(key, view)),
                )
            )
    streaks.sort(key=lambda streak: (streak.scope != "queue", -streak.jobs))
    return tuple(streaks[:MAX_STREAKS])


def error_of(streak: Streak) -> str:
    return max(streak.errors, key=streak.errors.__getitem__)


def dependency_of(streak: Streak) -> str | None:
    """The service that most of the failures have in common."""
    most = policy.MAJORITY * sum(streak.errors.values())
    return next((name for name, weight in streak.dependencies.items() if weight > most), None)


def is_wide(streak: Streak) -> bool:
    """So many jobs fail that no single one is to blame."""
    if streak.jobs >= policy.WIDE_JOBS:
        return True
    shared = streak.scope != "worker" and (dependency_of(streak) or error_of(streak) == NO_RESULT)
    return bool(shared) and streak.jobs >= policy.WIDE_JOBS_IN_ONE_SERVICE


def covers(streak: Streak, job: Job) -> bool:
    return streak.scope == "queue" or getattr(job, streak.scope) == streak.name


def passes_like(key: Key, task: str | None, facts: Facts, outcomes: Outcomes) -> int:
    """The passes in a scope, or in the next wider one where this one's cannot be seen."""
    scope, name = key
    if scope == "dependency" and name not in facts.dependency_passed_at:
        # A service known only from its errors has no calls to count.
        return outcomes.passes[key] or passes_like(("task", task or ""), task, facts, outcomes)
    seen = any(other == scope for other, _ in outcomes.passes)
    if scope == "dependency" or (seen and name):
        return outcomes.passes[key]
    return outcomes.passed


def _peers_passed(key: Key, view: PollView) -> int:
    scope, name = key
    if scope != "worker":
        return 0
    release = next((p.report.release for p in view.workers.live if p.report.worker == name), None)
    peers = (each for each in view.reports.counted if each.worker != name)
    return sum(each.tally.succeeded for each in peers if release and each.release == release)


def _worker_has_gone(streak: Streak, view: PollView) -> bool:
    """Its successor starts with a clean record, even under the same name."""
    if streak.scope != "worker":
        return False
    if view.reading.workers is not None:
        return streak.name not in view.reading.workers
    return not any(main.report.worker == streak.name for main in view.workers.live) or any(
        main.report.worker == streak.name and main.heard_at >= streak.failed_at
        for main in view.workers.left
    )


def _keys(failed: Failed) -> Iterator[Key]:
    yield "queue", ""
    if failed.job.task:
        yield "task", failed.job.task
    if failed.job.dependency:
        yield "dependency", failed.job.dependency
    if failed.job.worker:
        yield "worker", failed.job.worker


def _jobs(failures: list[Failed], known: Collection[str] = ()) -> float:
    """How many different jobs these are, other than the known ones."""
    named = {failed.job.id: failed.jobs for failed in failures if failed.job.id not in known}
    named.pop("", None)
    return sum(named.values()) + sum(failed.jobs for failed in failures if not failed.job.id)


def _extend(streak: Streak, failures: list[Failed]) -> Streak:
    errors = {name: weight * policy.ERROR_DECAY for name, weight in streak.errors.items()}
    dependencies = {
        name: weight * policy.ERROR_DECAY for name, weight in streak.dependencies.items()
    }
    # An error is shown as it first came.
    shapes = {error_kind(name): name for name in errors}
    for failed in failures:
        error = failed.job.error or UNKNOWN_ERROR
        error = shapes.setdefault(error_kind(error), error)
        errors[error] = errors.get(error, 0) + failed.jobs
        if name := failed.job.dependency:
            dependencies[name] = dependencies.get(name, 0) + failed.jobs
    ids = dict.fromkeys([*streak.ids, *(failed.job.id for failed in failures if failed.job.id)])
    # Once the list of ids is full, a retry can no longer be told from a new job except by its
    # number of attempts.
    full = len(streak.ids) >= MAX_IDS
    fresh = [failed for failed in failures if not full or failed.job.attempts <= failed.count]
    tasks = {streak.task, *(failed.job.task for failed in failures)} - {None}
    return structs.replace(
        streak,
        failed_at=max(streak.failed_at, failures[-1].at),
        jobs=streak.jobs + round(_jobs(fresh, streak.ids)),
        ids=tuple(ids)[:MAX_IDS],
        errors=_heaviest(errors),
        dependencies=_heaviest(dependencies),
        task=failures[-1].job.task,
        has_other_tasks=streak.has_other_tasks or len(tasks) > 1,
        where=failures[-1].where,
    )


def _heaviest(weights: dict[str, float]) -> dict[str, float]:
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:MAX_NAMES])
