"""Applies the rules to a window, and words the result."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from headway.diagnosis import canary, jobs, outages, pace, standstill
from headway.diagnosis.situation import Situation
from headway.diagnosis.trend import rate
from headway.model.durations import say_duration
from headway.model.figures import Quality, percentile
from headway.model.levels import RANK, worst
from headway.model.limits import Limits
from headway.model.readings import Job
from headway.model.samples import Sample, add_counts
from headway.model.status import Cause, Finding, Percentiles, QueueStatus
from headway.model.wording import WORDS, counted, say_rate

_DEPTH = {cause: depth for depth, cause in enumerate(get_args(Cause))}
SKEW_S = 2.0
"""A stamp further ahead than this is a wrong clock, not rounding or a race with the read."""


def diagnose(
    queue_id: str, window: Sequence[Sample], limits: Limits, now: float, reviewed_at: float = 0.0
) -> QueueStatus:
    """The jobs that died before `reviewed_at` have been acknowledged."""
    s = Situation(window, limits, now)
    latest, trend = s.latest, s.trend
    findings = _findings(s)
    if s.facts.dead and (s.facts.dead[0].since or now) <= reviewed_at:
        findings = [finding for finding in findings if finding.cause != "dead_jobs"]
    if findings:
        cause, summary = findings[0].cause, f"{findings[0].summary} {findings[0].advice}"
    else:
        cause, summary = _healthy(s)
        if s.facts.unfollowed:
            summary += " Jobs may be failing unseen, on a worker that the SDK cannot follow."
    arrivals, arrivals_is = _arrivals(s)
    completions_is, completions_of = _completions(s)
    clear_s = None if s.is_blocked else trend.clear_s
    errors = add_counts(sample.flow.dependency_errors for sample in window)
    return QueueStatus(
        id=queue_id,
        status=findings[0].status if findings else "ok",
        cause=cause,
        summary=summary,
        findings=tuple(findings),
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
        unacked=latest.unacked,
        wait_s=_waits(s),
        dependency_errors=errors if errors or s.facts.instrumented else None,
        canary=canary.canary_status(latest.canary, now) if latest.canary else None,
        suspects=_suspects(s) if findings else (),
        limits={"wait": limits.wait, "run": limits.run}
        | ({"retry": limits.retry} if limits.retry else {}),
        malformed=latest.malformed,
        notes=tuple(_notes(s, completions_of)),
        watched_s=round(now - window[0].at, 1),
    )


def unreadable(queue_id: str, error: str) -> QueueStatus:
    summary = f"Headway cannot read this queue: {error.rstrip('.')}"
    summary += "" if summary.endswith("?") else "."
    advice = "Its work may or may not be getting done. Check that hop from Headway's host."
    finding = Finding("unreadable", "unknown", summary, advice, queue_id.partition("/")[0])
    return QueueStatus(
        id=queue_id, status="unknown", cause="unreadable", summary=summary, findings=(finding,)
    )


def _findings(s: Situation) -> list[Finding]:
    """All that is wrong, the leading finding first."""
    causes = list(outages.outages(s))
    if stop := standstill.standstill(s):
        causes.append(stop)
    causes += standstill.stuck_workers(s)
    # Slowness is a finding of its own only as far as no cause above accounts for it.
    explained = RANK[worst(finding.status for finding in causes)]
    slow = [*pace.slow_run(s), *pace.slow_retry(s)]
    if not s.latest.paused and (wait := pace.slow_wait(s)):
        slow.append(wait)
    found = [
        *causes,
        *(finding for finding in slow if RANK[finding.status] > explained),
        *standstill.scheduler_stalled(s),
        *jobs.poison(s),
        *jobs.going_round(s),
        *jobs.orphaned(s),
        *jobs.dead_jobs(s),
        *canary.canary_findings(s),
    ]
    found.sort(key=lambda finding: (-RANK[finding.status], _DEPTH[finding.cause]))
    unique: dict[object, Finding] = {}
    for finding in found:
        # Several rules can name one dependency or worker. Each `late` is about its own limit.
        topic = finding.summary if finding.cause == "late" else (finding.cause, finding.subject)
        unique.setdefault(topic, finding)
    return list(unique.values())


def _healthy(s: Situation) -> tuple[Cause, str]:
    latest, trend = s.latest, s.trend
    if latest.pending.count:
        if latest.paused:
            return "paused", f"The queue is paused. {s.say_wait()}"
        # Every busy queue has a few jobs waiting; only a real backlog is worth the word.
        backlog = s.wait_level != "ok" or (trend.backlog >= 5 and s.wait_s >= s.limits.poll)
        if backlog and pace.is_draining(s) and (trend.clear_s or s.wait_level != "ok"):
            clear = f"should clear in {say_duration(trend.clear_s)}" if trend.clear_s else "is new"
            return "draining", f"{s.say_wait()} The backlog {clear}."
        if latest.pending.oldest_s is None:
            waiting = counted(latest.pending.count, "job")
            return "flowing", f"{WORDS[latest.pending.count_is]}{waiting} waiting, of unknown age."
        return "flowing", f"{s.say_wait()} {_say_within_limit(s)}"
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
        verb = "are acknowledged" if _completions(s)[1] == "acks" else "finish"
        parts.insert(0, f"{say_rate(trend.completions * 60)} jobs {verb} a minute")
    if latest.unacked and not latest.running.count:
        parts.append(f"workers hold {counted(latest.unacked, 'message')}")
    moved_at = max(s.facts.started_at or 0, s.facts.succeeded_at or 0)
    busy = latest.running.count or trend.completions or s.now - moved_at < s.limits.recent
    opening = "Only the SDK sees this queue" if latest.pending.count is None else "Nothing waits"
    return "flowing" if busy else "idle", "; ".join([opening, *parts]) + "."


def _say_within_limit(s: Situation) -> str:
    if s.wait_level != "ok":
        return "Headway is still measuring whether the backlog shrinks."
    within = f"That is within the limit of {say_duration(s.limits.wait.warn)}"
    if s.latest.consumers == 0:
        return f"{within}, but no worker listens."
    if s.facts.started_at is None and s.facts.succeeded_at is None and not s.latest.consumers:
        return f"{within}, but no worker has been seen yet."
    return f"{within}."


def _arrivals(s: Situation) -> tuple[float | None, Quality]:
    arrivals, recent = s.trend.arrivals, s.trend.recent
    whole = all(sample.flow.arrivals is not None for sample in recent if sample.span)
    # A source that sees only a backlog misses the jobs that pass between two polls.
    blind = s.latest.running.count is None and not s.latest.lag_s
    if arrivals is None or (blind and not (whole and arrivals)):
        return None, "unknown"
    exact = whole and not any(sample.flow.derived or sample.lag_s for sample in recent)
    return arrivals, "exact" if exact else "estimate"


def _completions(s: Situation) -> tuple[Quality, Literal["results", "acks"] | None]:
    if s.trend.completions is None:
        return "unknown", None
    acks = any(sample.flow.acks_only for sample in s.trend.recent)
    return ("estimate", "acks") if acks else ("exact", "results")


def _per_minute(rate: float | None) -> float | None:
    return None if rate is None else round(rate * 60, 2)


def _waits(s: Situation) -> Percentiles:
    waits = add_counts(sample.flow.waits for sample in s.trend.recent)
    if sum(waits.values()) < 20:
        waits = add_counts(sample.flow.waits for sample in s.window)
    if not waits:
        return Percentiles()
    found = (percentile(waits, share) for share in (0.5, 0.95, 0.99))
    return Percentiles(*(None if seconds is None else round(seconds, 3) for seconds in found))


def _suspects(s: Situation) -> tuple[Job, ...]:
    facts = s.facts
    stuck_s = min(s.limits.run.warn, s.limits.wait.warn) if s.is_blocked else s.limits.run.warn
    listed = [
        *(suspect.job for suspect in jobs.poisonous(s)),
        *(orphan.job for orphan in facts.orphans[:5]),
        *(job for job in facts.running[:5] if s.age(job) >= stuck_s),
        *facts.dead,
        *(suspect.job for suspect in facts.suspects[:5]),
    ]
    unique: dict[str, Job] = {}
    for job in listed:
        unique.setdefault(job.id, job)
    return tuple(unique.values())[:10]


def _notes(s: Situation, completions_of: str | None) -> Iterator[str]:
    latest = s.latest
    for worker, reason in s.facts.unfollowed.items():
        yield f"The SDK cannot follow the jobs of {worker}: {reason}."
    if latest.malformed:
        yield f"{counted(latest.malformed, 'malformed message')} could not be understood."
    ahead_s = max(sample.ahead_s for sample in s.trend.recent)
    if ahead_s > SKEW_S:
        yield (
            f"A job is stamped {say_duration(ahead_s)} in the future: a clock is ahead of "
            "Headway's, or in another time zone, so ages may read too low."
        )
    if completions_of == "acks":
        yield "Completions are acknowledgements, not results: a job that fails may get one too."
    if latest.lag_s:
        yield f"The broker's figures may be up to {say_duration(latest.lag_s)} old."
    if s.limits.completion == "explicit" and not (s.facts.instrumented or s.facts.unfollowed):
        yield 'completion = "explicit" needs the SDK in the workers, and none is reporting.'
