"""How a run moves through sent, started and finished. All pure."""

from msgspec.structs import replace

from headway.crons import outside_text, rules
from headway.crons.messages import Finish
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Run, State, Steps
from headway.model.scheduler_news import RunNews

CLOCKS_S = 2.0
"""How far the times of one event may differ, between the reports of two processes."""
DEATH_S = 15.0
"""How long a worker's main process gets to say that the job of a dead child is tried again."""

_ENDS: dict[str, State] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "lost": "killed",
    "skipped": "skipped",
    "unsent": "missed",
    "expired": "missed",
    "dropped": "missed",
}


def first(cron: str, news: RunNews, steps: Steps) -> Run:
    """The run as it was when it was sent, whichever news of it comes first."""
    sent_at = news.at if news.started_at is None else news.started_at
    sent_at -= news.waited_s or 0
    steps = replace(steps, stage="waiting", attempt=0, changed_at=sent_at, ready_at=sent_at)
    return Run(cron, news.id, "running", sent_at, waiting_since=sent_at, steps=steps)


def advance(run: Run, news: RunNews, settings: CronSettings, period_s: float | None) -> Run:
    """`period_s` is the time between the cron's runs."""
    assert run.steps
    steps = replace(
        run.steps, job_id=run.steps.job_id or news.job_id, due_at=run.steps.due_at or news.due_at
    )
    if news.event == "sent":
        if steps.attempt == 0:
            steps = replace(steps, ready_at=news.at + news.delay_s)
        return replace(run, waiting_since=min(news.at, run.started_at), steps=steps)
    run = replace(run, steps=steps)
    if _is_stale(run, steps, news):
        return run
    if run.state == "timed_out":  # Which stays, like that of any run.
        if (end := _ENDS.get(news.event)) in ("succeeded", "failed"):
            return replace(run, late_state=run.late_state or end, late_at=run.late_at or news.at)
        return run
    is_new_attempt = steps.stage != "started" or news.attempt != steps.attempt
    if news.started_at is not None and (is_new_attempt or _is_afresh(steps, news)):
        run, steps = _began(run, steps, news, news.started_at)
    steps = replace(steps, attempt=news.attempt)
    run = replace(run, host=outside_text.start_of(news.host) or run.host)
    why = outside_text.start_of(news.reason)
    if news.event in ("started", "interrupted"):
        return _going(run, steps, news, settings)
    if news.event == "retrying":
        ready_at = news.at + news.delay_s
        steps = replace(
            steps, stage="retrying", changed_at=news.at, ready_at=ready_at, error=why, late=False
        )
        return replace(_reopened(run), dead_after=None, steps=steps)
    run = replace(_reopened(run), steps=replace(steps, stage="ended", changed_at=news.at))
    state, reason = _ending(steps, news, why, period_s)
    if steps.stage == "waiting" and news.started_at is None and state in ("succeeded", "failed"):
        run = replace(run, started_at=max(run.started_at, news.at))  # Its start was not seen.
    return replace(rules.end(run, settings, state, reason, news.at), ended_itself=True)


def _is_afresh(steps: Steps, news: RunNews) -> bool:
    """A redelivered job may not know that it has been tried before."""
    return news.started_at is not None and news.started_at > steps.changed_at + CLOCKS_S


def _is_stale(run: Run, steps: Steps, news: RunNews) -> bool:
    if run.state == "succeeded":
        return True
    if news.attempt > steps.attempt or _is_afresh(steps, news):
        return False
    if news.attempt < steps.attempt:
        return True
    return steps.stage != "started" or (steps.died and news.event == "started")


def _began(run: Run, steps: Steps, news: RunNews, at: float) -> tuple[Run, Steps]:
    late = steps.late or at - steps.ready_at > steps.wait_limit_s
    steps = replace(steps, stage="started", changed_at=at, late=late, died=False)
    return replace(run, started_at=at, waiting_since=min(run.asked_at, at)), steps


def _going(run: Run, steps: Steps, news: RunNews, settings: CronSettings) -> Run:
    died = news.event == "interrupted"
    if died and run.state == "killed":
        return replace(run, reason=rules.DIED, steps=replace(steps, died=True))
    dead_after = min(settings.dead_after, DEATH_S) if died else settings.dead_after
    return replace(
        _reopened(run),
        last_beat_at=max(news.at, run.last_beat_at or 0),
        # A source that cannot be read says nothing of the job.
        dead_after=None if steps.is_read and not died else dead_after,
        steps=replace(steps, died=died),
    )


def _reopened(run: Run) -> Run:
    """A job that was given up may be delivered again, and is still the same run."""
    return replace(run, state="running", finished_at=None, reason=None, ended_itself=False)


def _ending(
    steps: Steps, news: RunNews, why: str | None, period_s: float | None
) -> tuple[State, str | None]:
    where = f" in {steps.queue_id}" if steps.queue_id else ""
    if news.event == "expired":
        # A frequent task is given an expiry so that its runs do not pile up.
        is_frequent = period_s is not None and period_s <= steps.wait_limit_s
        return "skipped" if is_frequent else "missed", why or f"it expired while it waited{where}"
    if news.event == "lost":
        return "killed", rules.DIED
    if news.event == "failed" and news.attempt > 1:
        why = f"{why or 'it failed'}, after {news.attempt} attempts"
    return _ENDS[news.event], why


def awaiting_retry(run: Run, report: Finish, steps: Steps, at: float) -> Run:
    """The run of a `headway.cron` block whose task is to be tried again. It frees the cron."""
    steps = replace(
        steps,
        stage="retrying",
        attempt=run.steps.attempt if run.steps else 1,
        changed_at=at,
        ready_at=at + (report.retry.delay_s if report.retry else 0),
        error=report.reason,
        job_id=report.retry.job_id if report.retry else None,
        late=False,
    )
    return replace(run, dead_after=None, steps=steps)
