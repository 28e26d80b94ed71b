"""More jobs fail than usual, or in a new way, although others pass."""

from collections import Counter
from collections.abc import Iterator, Sequence

from headway.engine import policy
from headway.engine.baselines import errors
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.streaks import dependency_of, error_of
from headway.engine.rules.failures import blamed_workers
from headway.engine.trend import rate
from headway.model.baselines import OTHER_TASKS, KnownError, Rise, SetAside, Share
from headway.model.error_text import error_kind
from headway.model.levels import Status, worst
from headway.model.limits import ShareLimit
from headway.model.samples import UNKNOWN_ERROR, ErrorFlow, Sample
from headway.model.status import Basis


class ManyFail(TypedFinding, frozen=True):
    cause = "failing"
    role = "cause"
    error: str | None
    where: str | None
    dependency: str | None

    @property
    def named_cause(self) -> str:
        return "dependency" if self.dependency else "failing"

    @property
    def subject(self) -> str:
        return self.dependency or self.error or UNKNOWN_ERROR

    def set_aside(self, aside: SetAside, f: Features) -> None:
        aside.keys.add(errors.accept_key(self.error))


class ShareRose(ManyFail, frozen=True):
    task: str | None
    share: float
    jobs: int
    for_good: bool
    is_only_error: bool
    since: float
    usual: float | None = None
    limit_share: float | None = None

    @property
    def basis(self) -> Basis:
        return Basis(task=self.task, is_over_failures=self.limit_share is not None)

    def began(self, f: Features) -> float:
        return self.since


def rises(f: Features) -> Iterator[ShareRose]:
    """Chance is ruled out already. It remains to wait for a blip to pass, or a worker's blame."""
    for name, task in f.baseline.tasks.items():
        for share, for_good in ((task.died, True), (task.troubled, False)):
            if share and (rise := share.rise) and rise.sure_at is not None:
                is_set = f.limits.failures or f.limits.of_task(name).failures
                if not (for_good and is_set) and not blamed_workers(f):
                    yield _rise(f, name, share, rise, for_good)


def _rise(f: Features, name: str, share: Share, rise: Rise, for_good: bool) -> ShareRose:
    kind = max(rise.errors, key=rise.errors.__getitem__)
    known = f.baseline.errors.get(kind) or KnownError(None, 0, 0)
    lasted_s, part = rise.confirmed_at - (rise.sure_at or 0), rise.share
    status: Status = "warning"
    if for_good:
        is_quiet = f.now - rise.since < policy.BLAME_S
        is_grave = part >= policy.CRITICAL_SHARE and lasted_s >= f.limits.wait.critical
        status = "critical" if is_grave else status
    else:
        is_quiet = lasted_s < policy.LASTING_S
        is_usual = rise.confirmed_at - rise.since < errors.usual_spell_s(f.baseline, known.error)
        status = "ok" if is_usual or lasted_s < policy.BLIP_S else status
    return ShareRose(
        status,
        known.error,
        known.where,
        known.dependency,
        task=None if name in ("", OTHER_TASKS) else name,
        share=part,
        jobs=round(rise.failed),
        for_good=for_good,
        since=rise.since,
        is_only_error=rise.errors[kind] >= policy.NAMED_ERROR_SHARE * sum(rise.errors.values()),
        usual=share.failed / share.jobs if share.jobs >= policy.SET_SHARE_JOBS else None,
        quiet=is_quiet and status == "warning",
    )


def over_set_share(f: Features) -> Iterator[ShareRose]:
    if (
        not (f.facts.dead and (f.limits.failures or f.limits.tasks))
        or f.sees.successes != "counted"
    ):
        return
    died = [each for sample in f.window for each in sample.flow.errors if _counts(each)]
    own = {each.task for each in died if f.limits.of_task(each.task).failures}
    for task in sorted(filter(None, own)) if f.baseline.by_task else ():
        if limit := f.limits.of_task(task).failures:
            yield from _over(f, limit, task, ())
    if limit := f.limits.failures:
        yield from _over(f, limit, None, [*filter(None, own)] if f.baseline.by_task else ())


def _counts(flow: ErrorFlow) -> bool:
    return bool(flow.died) and not flow.expected


def _over(
    f: Features, limit: ShareLimit, task: str | None, others: Sequence[str]
) -> Iterator[ShareRose]:
    """Over the latest samples that hold enough jobs. `others` have limits of their own."""
    enough = max(policy.SET_SHARE_JOBS, policy.SET_SHARE_DEATHS / limit.warn)
    jobs, died = 0, list[ErrorFlow]()
    for sample in reversed(f.window):
        if jobs >= enough and f.now - sample.at >= f.spans.sustained:
            break
        ours = [e for e in sample.flow.errors if e.task not in others and task in (None, e.task)]
        died += filter(_counts, ours) if sample.span else ()
        jobs += _passed(sample, task, others) + sum(each.died for each in ours if sample.span)
    kinds = Counter[str]()
    for each in died:
        kinds[errors.kind_of(each)] += each.died
    # A few jobs are no sample of a share, unless chance could not have made so many fail.
    total, least = kinds.total(), max(policy.SET_SHARE_DEATHS, policy.WIDE_JOBS * (jobs < enough))
    if total >= least and (status := limit.level(total / jobs)) != "ok":
        [(kind, most)] = kinds.most_common(1)
        example = next(each for each in died if errors.kind_of(each) == kind)
        yield ShareRose(
            status,
            example.error,
            example.where,
            example.dependency,
            task=task,
            share=total / jobs,
            jobs=total,
            for_good=True,
            since=min(each.died_at or f.now for each in died if errors.kind_of(each) == kind),
            is_only_error=most >= policy.NAMED_ERROR_SHARE * total,
            limit_share=limit.critical if status == "critical" else limit.warn,
        )


def _passed(sample: Sample, task: str | None, others: Sequence[str]) -> int:
    tasks = sample.flow.tasks
    if task:
        return tasks[task].succeeded if task in tasks else 0
    return (sample.flow.completions or 0) - sum(tasks[n].succeeded for n in others if n in tasks)


class NewError(ManyFail, frozen=True):
    task: str | None
    jobs: int
    since: float

    @property
    def basis(self) -> Basis:
        return Basis(task=self.task)

    def began(self, f: Features) -> float:
        return self.since


def new_errors(f: Features) -> Iterator[NewError]:
    """Several jobs have died of an error that this queue has never had."""
    for known in f.baseline.errors.values():
        new = known.novelty
        if not (new and new.is_surprise and new.jobs >= policy.WIDE_JOBS):
            continue
        if f.limits.failures or f.limits.of_task(new.latest.task).failures:
            continue
        if error_kind(known.error) not in {error_kind(error_of(s)) for s in blamed_workers(f)}:
            how = known.error, known.where, known.dependency
            is_quiet = f.now - new.since < policy.BLAME_S
            yield NewError("warning", *how, new.latest.task, new.jobs, new.since, quiet=is_quiet)


class FailuresPileUp(ManyFail, frozen=True):
    jobs: int
    usual: float
    lasted_s: float

    def began(self, f: Features) -> float:
        return f.now - self.lasted_s


def pile_up(f: Features) -> Iterator[FailuresPileUp]:
    """Where successes cannot be counted there is no share, but failed jobs can be."""
    pile, wait = f.baseline.pile, f.limits.wait
    if f.sees.successes == "counted" or pile is None or pile.unusual_since is None:
        return
    streak = next((each for each in f.facts.streaks if each.scope == "queue"), None)
    lasted_s = f.silent_since(pile.unusual_since)
    status = wait.level(lasted_s)
    is_usual = lasted_s < errors.usual_spell_s(f.baseline, None) and not f.facts.dead
    if wait.default and (is_usual or errors.is_blip(pile)):
        return
    # Behind a backlog, starts can be counted.
    starts, failures = rate(f.trend.recent, "starts"), rate(f.trend.recent, "failures")
    if starts and (failures or 0) < policy.LEAST_RISE_OF_RETRIES * starts:
        return
    if f.limits.retry:
        status = worst([status, f.limits.retry.level(f.latest.retrying.oldest_s)])
    latest = f.facts.dead[0] if f.facts.dead else None
    error = error_of(streak) if streak else latest.error if latest else None
    yield FailuresPileUp(
        worst([status, f.wait_level]) if status != "ok" else status,
        None if error == UNKNOWN_ERROR else error,
        None,
        dependency_of(streak) if streak else None,
        pile.jobs,
        pile.usual,
        lasted_s,
        quiet=wait.default and status == "warning" and lasted_s < policy.LASTING_S,
    )
