"""Follows single jobs that fail, and decides which of their failures are their own fault."""

from collections.abc import Iterable

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.outcomes import Failed, Outcomes, failed_attempts
from headway.engine.observe.streaks import Key, covers, is_wide, passes_like
from headway.engine.observe.view import PollView
from headway.engine.policy import Spans
from headway.model.readings import Job, QueueReading
from headway.model.samples import Facts, Streak, Suspect

MAX_SUSPECTS = 20


def follow_suspects(
    view: PollView, streaks: tuple[Streak, ...], killers: list[Job]
) -> tuple[Suspect, ...]:
    """`killers` were running when their worker died."""
    facts, outcomes, now = view.old, view.outcomes, view.now
    unreported = _failing_unreported(view)
    if not (facts.suspects or outcomes.failed or killers or unreported):
        return ()
    # The streak that ended at this poll still explains this poll's failures.
    outages = [streak for streak in (*facts.streaks, *streaks) if is_wide(streak)]
    suspects = {suspect.job.id: suspect for suspect in facts.suspects}
    for failed in outcomes.failed:
        if failed.job.id:
            known = suspects.get(failed.job.id)
            suspects[failed.job.id] = _after_failure(known, failed, facts, outages, now)
    for job in unreported:
        known = suspects.get(job.id)
        if (count := failed_attempts(job) - (known.job.attempts if known else 0)) > 0:
            job = structs.replace(job, error=known.job.error if known else None)
            failed = Failed(job, job.failed_at or now, count)
            suspects[job.id] = _after_failure(known, failed, facts, outages, now)
    for job in killers:
        known = suspects.get(job.id) or Suspect(job, now, now)
        job = structs.replace(job, attempts=max(job.attempts, known.job.attempts, known.kills + 1))
        suspects[job.id] = structs.replace(known, job=job, seen_at=now, kills=known.kills + 1)
    kept, patience = [], _patience(view.reading, view.spans)
    for suspect in suspects.values():
        seen = view.present.get(suspect.job.id)
        ended = suspect.job.id in outcomes.recovered or (seen or suspect.job).state == "dead"
        if not ended and (seen or now - suspect.seen_at <= patience):
            kept.append(_after_poll(suspect, seen, facts, outcomes, outages, now))
    kept.sort(key=lambda s: (-s.kills, -s.strikes, -s.job.attempts, -s.first_failed_at))
    return tuple(kept[:MAX_SUSPECTS])


def _failing_unreported(view: PollView) -> list[Job]:
    """Jobs that keep failing, perhaps on workers that do not report."""
    if not (view.partly_reported and view.sees.reports):
        return []
    retrying = (job for job in view.reading.jobs if job.state == "retrying")
    return [job for job in retrying if job.attempts >= policy.POISON_STRIKES]


def _after_failure(
    known: Suspect | None, failed: Failed, facts: Facts, outages: list[Streak], now: float
) -> Suspect:
    job = failed.job
    strikes = failed.count
    if known is None:
        known = Suspect(job, min(job.since or failed.at, failed.at), now)
        # Its earlier attempts were not watched. After an outage, they were likely spent in it.
        after_outage = facts.outage_at is not None and now - facts.outage_at < policy.CARRIED_S
        strikes = min(strikes, 1) if after_outage else max(strikes, job.attempts)
        attempts = max(job.attempts, failed.count)
    else:
        # RQ and plain loops may not know the attempt's number, so failures are counted too.
        attempts = max(job.attempts, known.job.attempts + failed.count * (job.attempts <= 1))
    return structs.replace(
        known,
        job=structs.replace(job, attempts=attempts),
        seen_at=now,
        strikes=known.strikes + (0 if _explained(job, outages) else strikes),
        singled_out=known.passes >= policy.CONVINCING_PASSES,
    )


def _after_poll(
    suspect: Suspect,
    seen: Job | None,
    facts: Facts,
    outcomes: Outcomes,
    outages: list[Streak],
    now: float,
) -> Suspect:
    job = suspect.job
    key: Key = ("dependency", job.dependency) if job.dependency else ("task", job.task or "")
    # Jobs that were already under way when it first failed prove nothing.
    later = (outcomes.succeeded_at or now) > suspect.first_failed_at + policy.IN_FLIGHT_S
    passes = passes_like(key, job.task, facts, outcomes) if later else 0
    excused = not suspect.singled_out and _explained(job, outages)
    return structs.replace(
        suspect,
        seen_at=now if seen else suspect.seen_at,
        passes=suspect.passes + passes,
        strikes=0 if excused else suspect.strikes,
    )


def _explained(job: Job, outages: Iterable[Streak]) -> bool:
    return any(covers(streak, job) for streak in outages)


def _patience(reading: QueueReading, spans: Spans) -> float:
    """A job that is not listed may be deep in a backlog, unless all that wait are listed."""
    listed = sum(job.state in ("pending", "retrying") for job in reading.jobs)
    waiting = reading.pending.count, reading.retrying.count
    hidden = None in waiting or sum(filter(None, waiting)) > listed
    return max(spans.horizon if hidden else 0, spans.unlisted)
