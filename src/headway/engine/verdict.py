"""Applies the rules to a queue's features, and fills in its entry of the status document."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.arbitrate import arbitrate
from headway.engine.demand import slots_needed
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.rules import RULES
from headway.engine.rules.jobs import poisonous
from headway.engine.trend import rate
from headway.engine.wording import word
from headway.engine.wording.phrases import say_tasks, say_throttled, say_wait
from headway.model.canary import Canary, CanaryStatus
from headway.model.causes import Cause
from headway.model.durations import MINUTE_S, say_duration
from headway.model.figures import Quality, percentile
from headway.model.readings import Job
from headway.model.samples import add_counts, add_drops
from headway.model.status import Finding, Percentiles, QueueStatus, SourceStatus, Verdicts
from headway.model.targets import Target
from headway.model.wording import WORDS, counted, say_rate

MAX_SUSPECTS, MAX_SUSPECTS_OF_A_KIND = 10, 5
CHECK_THE_HOP = "Its work may or may not be getting done. Check that hop from Headway's host."


def findings_of(f: Features) -> list[TypedFinding]:
    found = [each for rule in RULES for each in rule(f)]
    return arbitrate(found) if found else []


def verdict_of(queue_id: str, f: Features, found: Sequence[TypedFinding]) -> QueueStatus:
    latest, trend, limits = f.latest, f.trend, f.limits
    findings = tuple(word(each, f) for each in found)
    completions_is, completions_of = _completions(f)
    if findings:
        cause, summary = findings[0].cause, f"{findings[0].summary} {findings[0].advice}"
    else:
        cause, summary = _healthy(f, completions_of)
        if f.facts.unfollowed:
            summary += " Jobs may be failing unseen, on a worker that the SDK cannot follow."
    arrivals, arrivals_is = _arrivals(f)
    clear_s = None if f.is_blocked else trend.clear_s
    errors = add_counts(sample.flow.dependency_errors for sample in f.window)
    return QueueStatus(
        id=queue_id,
        status=findings[0].status if findings else "ok",
        cause=cause,
        summary=summary,
        findings=findings,
        pending=latest.pending,
        running=latest.running,
        retrying=latest.retrying,
        scheduled=latest.scheduled,
        dead=latest.dead,
        arrivals_per_min=_per_minute(arrivals),
        arrivals_is=arrivals_is,
        completions_per_min=_per_minute(trend.completions),
        completions_is=completions_is,
        completions_of=completions_of,
        redeliveries_per_min=_per_minute(rate(trend.recent, "redeliveries")),
        drain_s=None if clear_s is None else round(clear_s, 1),
        max_attempts=latest.max_attempts,
        consumers=latest.consumers,
        slots=0 if latest.consumers == 0 else latest.slots,
        slots_needed=slots_needed(f),
        unacked=latest.unacked,
        wait_s=_waits(f),
        dependency_errors=errors if errors or f.sees.reports else None,
        canary=_canary(latest.canary, f.now) if latest.canary else None,
        suspects=_suspects(f) if findings else (),
        limits={"wait": limits.wait, "run": limits.run}
        | ({"retry": limits.retry} if limits.retry else {}),
        malformed=latest.malformed,
        notes=tuple(_notes(f, completions_of)),
        watched_s=round(f.now - f.window[0].at, 1),
        reported=f.sees.reports,
    )


def unreadable(queue_id: str, error: str) -> QueueStatus:
    summary = f"Headway cannot read this queue: {error.rstrip('.')}"
    summary += "" if summary.endswith("?") else "."
    source = Target.parse(queue_id).source
    finding = Finding("unreadable", "unknown", summary, CHECK_THE_HOP, source)
    return QueueStatus(
        id=queue_id, status="unknown", cause="unreadable", summary=summary, findings=(finding,)
    )


def unknown_verdicts(
    name: str, kind: str, queue_ids: Iterable[str], error: str, good_until: float
) -> Verdicts:
    """With no queue known yet, "source/*" stands in for them, so that the fault is seen."""
    queues = tuple(unreadable(each, error) for each in list(queue_ids) or [str(Target(name))])
    return Verdicts(SourceStatus(name, kind, "unknown", error), queues, good_until)


def _healthy(f: Features, completions_of: str | None) -> tuple[Cause, str]:
    latest, trend = f.latest, f.trend
    if latest.pending.count:
        if latest.paused:
            return "paused", f"The queue is paused. {say_wait(f)}"
        is_late = f.wait_level != "ok"
        is_real = trend.backlog >= policy.REAL_BACKLOG_JOBS and f.wait_s >= f.limits.poll
        if (is_late or is_real) and f.is_draining and (trend.clear_s or is_late):
            clear = f"should clear in {say_duration(trend.clear_s)}" if trend.clear_s else "is new"
            if latest.throttled:
                return "throttled", f"{say_wait(f)} {say_throttled(f)} The backlog {clear}."
            return "draining", f"{say_wait(f)} The backlog {clear}. {say_tasks(f)}".strip()
        if latest.pending.oldest_s is None:
            waiting = counted(latest.pending.count, "job")
            return "flowing", f"{WORDS[latest.pending.count_is]}{waiting} waiting, of unknown age."
        return "flowing", f"{say_wait(f)} {_say_within_limit(f)}"
    parts = [
        f"{counted(figure.count, 'job')} {state}"
        for state, figure in (
            ("running", latest.running),
            ("retrying", latest.retrying),
            ("scheduled for later", latest.scheduled),
        )
        if figure.count
    ]
    if trend.completions:
        verb = "are acknowledged" if completions_of == "acks" else "finish"
        parts.insert(0, f"{say_rate(trend.completions * MINUTE_S)} jobs {verb} a minute")
    if latest.unacked and not latest.running.count:
        parts.append(f"workers hold {counted(latest.unacked, 'message')}")
    moved_at = max(f.facts.started_at or 0, f.facts.succeeded_at or 0)
    busy = latest.running.count or trend.completions or f.now - moved_at < f.spans.sustained
    opening = "Only the SDK sees this queue" if latest.pending.count is None else "Nothing waits"
    summary = "; ".join([opening, *parts]) + "."
    idle_s = f.baseline.idle_s
    if idle_s >= policy.YOUNG_GAP_S and f.baseline.watched_s - idle_s < policy.WEEK_S:
        summary += (
            f" No job has arrived for {say_duration(idle_s)}, and Headway has too little history "
            "to tell whether that is usual."
        )
    return "flowing" if busy else "idle", summary


def _say_within_limit(f: Features) -> str:
    if f.wait_level != "ok":
        return "A backlog like this has come and cleared by itself before."
    within = f"That is within the limit of {say_duration(f.limits.wait.warn)}"
    if f.wait_s >= f.limits.wait.warn:
        within = f"Up to {say_duration(f.wait_limit.warn)} is usual here"
    if f.latest.consumers == 0:
        return f"{within}, but no worker listens."
    if f.facts.started_at is None and f.facts.succeeded_at is None and not f.latest.consumers:
        return f"{within}, but no worker has been seen yet."
    return f"{within}."


def _arrivals(f: Features) -> tuple[float | None, Quality]:
    arrivals, recent = f.trend.arrivals, f.trend.recent
    if arrivals is None:
        return None, "unknown"
    whole = all(sample.flow.arrivals is not None for sample in recent if sample.span)
    # A source that sees only a backlog misses the jobs that pass between two polls.
    if not (f.sees.running or f.latest.lag_s or (whole and arrivals)):
        return None, "unknown"
    exact = whole and not any(sample.flow.derived or sample.lag_s for sample in recent)
    if _is_undercounted(f) and any(sample.flow.derived for sample in recent):
        return arrivals, "at_least"
    return arrivals, "exact" if exact else "estimate"


def _completions(f: Features) -> tuple[Quality, Literal["results", "acks"] | None]:
    if f.trend.completions is None:
        return "unknown", None
    acks = any(sample.flow.acks_only for sample in f.trend.recent)
    if acks:
        return "estimate", "acks"
    if _is_undercounted(f):
        return "at_least", "results"
    whole = all(sample.flow.completions is not None for sample in f.trend.recent if sample.span)
    return "exact" if whole else "estimate", "results"


def _is_undercounted(f: Features) -> bool:
    return f.facts.partly_reported and f.sees.reports


def _per_minute(rate: float | None) -> float | None:
    return None if rate is None else round(rate * MINUTE_S, 2)


def _waits(f: Features) -> Percentiles:
    waits = add_counts(sample.flow.waits for sample in f.trend.recent)
    if sum(waits.values()) < policy.PERCENTILE_JOBS:
        waits = add_counts(sample.flow.waits for sample in f.window)
    if not waits:
        return Percentiles()
    found = (percentile(waits, share) for share in (0.5, 0.95, 0.99))
    return Percentiles(*(None if seconds is None else round(seconds, 3) for seconds in found))


def _canary(canary: Canary, now: float) -> CanaryStatus:
    at = canary.succeeded_at
    return CanaryStatus(
        None if at is None else round(max(0.0, now - at), 3),
        canary.stage,
        canary.depth,
        canary.stages_s,
        canary.error,
        canary.failed_checks,
    )


def _suspects(f: Features) -> tuple[Job, ...]:
    facts, some = f.facts, MAX_SUSPECTS_OF_A_KIND
    stuck_s = min(f.limits.run.warn, f.limits.wait.warn) if f.is_blocked else f.limits.run.warn
    listed = [
        *(suspect.job for suspect in poisonous(f)),
        *(orphan.job for orphan in facts.orphans[:some]),
        *(job for job in facts.running[:some] if f.age(job) >= stuck_s),
        *facts.dead,
        *(suspect.job for suspect in facts.suspects[:some]),
    ]
    unique: dict[str, Job] = {}
    for job in listed:
        unique.setdefault(job.id, job)
    return tuple(unique.values())[:MAX_SUSPECTS]


def _notes(f: Features, completions_of: str | None) -> Iterator[str]:
    latest = f.latest
    for worker, reason in f.facts.unfollowed.items():
        yield f"The SDK cannot follow the jobs of {worker}: {reason}."
    if f.facts.partly_reported:
        yield "Some workers of this queue do not report, so their failures may go unseen."
    if f.limits.expect and f.sees.successes == "unseen":
        yield "`expect` needs the SDK in the workers, as this source cannot see successes."
    if f.limits.failures and latest.span and f.sees.successes != "counted":
        yield "`failures` needs the SDK in the workers, as this source cannot count successes."
    if f.baseline.losses:
        yield from _drop_notes(f)
    if latest.malformed:
        yield f"{counted(latest.malformed, 'malformed message')} could not be understood."
    ahead_s = max(sample.ahead_s for sample in f.trend.recent)
    if ahead_s > policy.STAMP_SLACK_S:
        yield (
            f"A job is stamped {say_duration(ahead_s)} in the future: a clock is ahead of "
            "Headway's, or in another time zone, so ages may read too low."
        )
    if completions_of == "acks":
        yield "Completions are acknowledgements, not results: a job that fails may get one too."
    if latest.lag_s:
        yield f"The broker's figures may be up to {say_duration(latest.lag_s)} old."
    if f.limits.completion == "explicit" and not (f.sees.reports or f.facts.unfollowed):
        yield 'completion = "explicit" needs the SDK in the workers, and none is reporting.'


def _drop_notes(f: Features) -> Iterator[str]:
    """So that those which are usual, and no finding, are still named."""
    for drop in add_drops(
        replace(each, task=None) for sample in f.window for each in sample.flow.drops
    ):
        span = say_duration(max(f.now - f.window[0].at, f.limits.poll))
        reason = drop.reason.replace("_", " ")
        yield f"Dropped in the last {span}: {counted(drop.count, 'job')} ({reason})."
