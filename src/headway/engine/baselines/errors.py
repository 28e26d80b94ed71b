"""The kinds of error that a queue is known to have, and how jobs that meet them usually fare."""

from headway.engine import policy
from headway.model.baselines import Baseline, FailurePile, KnownError, Novelty, Rise
from headway.model.drills import DRILL_ERROR
from headway.model.error_text import error_kind
from headway.model.limits import Limits
from headway.model.quarantine import QUARANTINED
from headway.model.readings import Job
from headway.model.samples import ErrorFlow, Sample

MAX_ERRORS = 100


def is_headways_own(error: str | None) -> bool:
    """A quarantine or a drill is never usual, however often it happens."""
    return error is not None and any(name in error for name in (QUARANTINED, DRILL_ERROR))


def each_death_matters(limits: Limits, job: Job | ErrorFlow) -> bool:
    setting = limits.of_task(job.task).dead_jobs or limits.dead_jobs
    return setting == "any" or is_headways_own(job.error)


def kind_of(flow: ErrorFlow) -> str:
    """Where a broker shows retries and no errors, the task is all that tells them apart."""
    return error_kind(flow.error, flow.where) if flow.error else f"in {flow.task}"


def like(baseline: Baseline, error: str | None, task: str | None) -> list[KnownError]:
    """The known errors of that type, wherever they were raised."""
    if not error:
        return [known for known in baseline.errors.values() if known.task == task]
    kind = error_kind(error)
    return [known for known in baseline.errors.values() if error_kind(known.error) == kind]


def is_accepted(baseline: Baseline, error: str | None) -> bool:
    return accept_key(error) in baseline.accepted


def accept_key(error: str | None) -> str:
    return f"error {error_kind(error)}"


def note(baseline: Baseline, flow: ErrorFlow, in_outage: bool, sample: Sample) -> None:
    now, kind = sample.at, kind_of(flow)
    known = baseline.errors.get(kind)
    if known is None:
        if len(baseline.errors) >= MAX_ERRORS:
            del baseline.errors[min(baseline.errors, key=lambda k: baseline.errors[k].seen_at)]
        known = baseline.errors[kind] = KnownError(flow.error, now, now)
    known.seen_at, known.where, known.dependency = now, flow.where, flow.dependency
    known.task = flow.task or known.task
    if first := flow.attempts.get(1):
        known.jobs, known.first_failed_at = known.jobs + first, now
    for attempt, failures in () if in_outage else flow.attempts.items():
        known.attempts[attempt] = known.attempts.get(attempt, 0.0) + failures
    if flow.died:
        _note_deaths(baseline, known, flow, sample)


def _note_deaths(baseline: Baseline, known: KnownError, flow: ErrorFlow, sample: Sample) -> None:
    now = sample.at
    at = now if flow.died_at is None else flow.died_at
    latest = Job(flow.job_id, "dead", at, task=flow.task, error=flow.error)
    if not known.died and not _has_killed_elsewhere(baseline, known):
        is_surprise = expects_no_new_kind(baseline, now)
        known.novelty = Novelty(at, is_surprise, latest, baseline.passed)
        if is_surprise:
            baseline.surprises = [*baseline.surprises[-policy.MOST_SURPRISES :], now]
        else:
            baseline.deaths_since_new, baseline.new_error_at = 0.0, baseline.watched_s
    known.died += flow.died
    baseline.deaths_since_new += flow.died
    if novelty := known.novelty:
        novelty.latest, novelty.jobs = latest, novelty.jobs + flow.died


def _has_killed_elsewhere(baseline: Baseline, new: KnownError) -> bool:
    """A source gives no place, and the SDK no module, so one error may be known by two names."""

    def short(known: KnownError) -> str:
        return error_kind(known.error).rpartition(".")[2]

    return any(
        known.died and None in (known.where, new.where) and new.error and short(known) == short(new)
        for known in baseline.errors.values()
    )


def expects_no_new_kind(baseline: Baseline, now: float) -> bool:
    """So much has happened without a new kind that the usual ones must all be known by now."""
    if sum(now - at < policy.WEEK_S for at in baseline.surprises) >= policy.MOST_SURPRISES:
        return False
    if baseline.watched_s - baseline.new_error_at >= policy.ERRORS_KNOWN_S:
        return True
    if any(known.died for known in baseline.errors.values()):
        return baseline.deaths_since_new >= policy.ERRORS_KNOWN_DEATHS
    return baseline.passed >= policy.ERRORS_KNOWN_PASSES


def age_novelties(baseline: Baseline, horizon: float, now: float) -> None:
    """A surprise stays new while it goes on. Any other kind soon becomes a usual one."""
    for known in baseline.errors.values():
        if novelty := known.novelty:
            if novelty.is_surprise and _may_have_been_missed(baseline, novelty):
                novelty.is_surprise = False
                baseline.deaths_since_new, baseline.new_error_at = 0.0, baseline.watched_s
            at = (novelty.latest.since or 0) if novelty.is_surprise else novelty.since
            if now - at > horizon:
                known.novelty = None


def _may_have_been_missed(baseline: Baseline, novelty: Novelty) -> bool:
    """It recurs so seldom that chance may have kept it out of the little that was seen before."""
    share = novelty.jobs / max(baseline.passed - novelty.passed_before, 1)
    is_rare = novelty.jobs > 1 and share <= policy.RARE_ERROR_SHARE
    return is_rare and share * novelty.passed_before < policy.UNSEEN_DEATHS


def retries_are_usual(baseline: Baseline, job: Job, spread_s: float) -> bool:
    """Job after job has failed in this way about as often, over more than `spread_s`."""
    if is_accepted(baseline, job.error):
        return True
    if job.attempts > policy.MOST_USUAL_ATTEMPTS or is_headways_own(job.error):
        return False
    attempt = max(job.attempts - policy.ATTEMPTS_SLACK, policy.POISON_STRIKES)
    # Until its errors are known, the jobs of one task are taken to be retried alike.
    error = job.error if expects_no_new_kind(baseline, baseline.at) else None
    for known in (*like(baseline, job.error, job.task), *like(baseline, error, job.task)):
        if known.died and known.attempts.get(job.attempts, 0) > 1:
            return True  # Another has got as far, and such jobs do run out of attempts.
        many = max(policy.RECURRING_JOBS, policy.REPEATING_SHARE * known.attempts.get(1, 0))
        is_spread = known.first_failed_at - known.first_at >= spread_s
        if is_spread and known.attempts.get(attempt, 0) >= many:
            return True
    return False


def note_rise(baseline: Baseline, rise: Rise) -> None:
    """A rise in retries has ended."""
    known = baseline.errors.get(max(rise.errors, key=rise.errors.__getitem__))
    if known and not known.novelty and rise.share < policy.MOST_SPELL_SHARE:
        _note_spell(baseline, known.error, rise.confirmed_at - rise.since)


def _note_spell(baseline: Baseline, error: str | None, seconds: float) -> None:
    if len(baseline.spells) < MAX_ERRORS:
        spells = baseline.spells.setdefault(error_kind(error), [])
        spells[:] = sorted([*spells, min(seconds, policy.MOST_SPELL_S)])[-policy.RECURRING :]


def usual_spell_s(baseline: Baseline, error: str | None) -> float:
    """How long a spell of retries with that error may last, going by those that have recurred."""
    spells = baseline.spells.get(error_kind(error), [])
    if len(spells) < policy.RECURRING:
        return 0.0
    return min(policy.SPELL_MARGIN * spells[0], policy.MOST_SPELL_S)


def is_blip(pile: FailurePile) -> bool:
    """Its failures have stopped, or there are more jobs than usual and their retries pass."""
    if pile.later_failures < max(policy.WIDE_JOBS, policy.PILE_RENEWAL * pile.jobs):
        return True
    left = pile.first_failures - (pile.jobs - pile.jobs_before)
    seldom_again = pile.repeats < policy.PILE_REPEATS * pile.first_failures
    return seldom_again and left > policy.PILE_LEAVERS * pile.first_failures


def note_pile(baseline: Baseline, sample: Sample, jobs: int, margin: int, in_outage: bool) -> None:
    """Their number is learned only half an hour later, so that a fault cannot teach itself."""
    now = sample.at
    pile = baseline.pile = baseline.pile or FailurePile(jobs, turned_at=now)
    pile.jobs = jobs
    bar = policy.PILE_RATIO * pile.usual + margin
    # Once past the bar it must fall well below, or it would flap.
    if jobs <= (bar if pile.unusual_since is None else bar * policy.HALF):
        if pile.unusual_since is not None and not sample.facts.dead:
            _note_spell(baseline, None, now - pile.unusual_since)
        pile.unusual_since = None
    elif pile.unusual_since is None:
        pile.unusual_since, pile.ended_at, pile.jobs_before = now, now, jobs
        pile.later_failures = pile.first_failures = pile.repeats = 0
    else:
        first = sum(each.attempts.get(1, 0) for each in sample.flow.errors)
        pile.first_failures += first
        pile.repeats += max(0, sample.flow.failures - first)
        pile.later_failures += sample.flow.failures * (now - pile.unusual_since > policy.BLIP_S)
        pile.ended_at = now
    pile.job_seconds += jobs * sample.span
    if in_outage:
        pile.last_mean, pile.job_seconds, pile.turned_at = 0.0, 0.0, now
    elif now - pile.turned_at >= policy.PILE_LAG_S:
        pile.usual = max(pile.usual, pile.last_mean)
        pile.last_mean = pile.job_seconds / (now - pile.turned_at)
        pile.job_seconds, pile.turned_at = 0.0, now
