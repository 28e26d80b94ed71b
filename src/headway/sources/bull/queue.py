"""Follows one queue from read to read, and counts what has passed through it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from headway.model.figures import histogram
from headway.model.readings import Job, QueueReading
from headway.sources.bull.events import News
from headway.sources.bull.jobs import Eligibility, Record
from headway.sources.bull.keys import Keys, Sizes
from headway.sources.bull.losses import Losses
from headway.sources.bull.states import READY, States
from headway.sources.sampling import CLOCK_SLACK_S, Latest, ahead, listed
from headway.sources.tasks import pending_tasks, task_flows, waiting_since

WAKING_S = 2.0
"""How long a worker may take to start the next job once a rate limit lets it."""
UNNAMED_S = 60.0
"""How long a worker that CLIENT LIST does not show is believed in after its last sign."""


class Before(NamedTuple):
    sizes: Sizes
    added: int
    counted: int | None
    scheduled: int | None
    """None if it cannot be told from the retrying jobs."""
    next_id: bytes | None
    active: set[bytes]


class Flow(NamedTuple):
    arrivals: int | None = None
    starts: int | None = None
    completions: int | None = None


class BullQueue:
    def __init__(self, name: str, keys: Keys) -> None:
        self.name, self.keys = name, keys
        self._eligibility, self._losses = Eligibility(), Losses(keys)
        self._started, self._succeeded = Latest(), Latest()
        self._before: Before | None = None
        self._unlocked: set[str] = set()
        self._newest_start = self._newest_death = 0.0
        self._throttled_until = self._unnamed_until = 0.0
        self._names_show = self._counter_rises = False
        self._is_untraced = False
        """Jobs leave with no sign of how they ended, so that to see none proves nothing."""

    def read(
        self, now: float, last: float | None, workers: list[str] | None, evicts: bool
    ) -> QueueReading:
        """`last` is the time of the previous read, if that worked. Redis `evicts` jobs."""
        keys = self.keys
        news = keys.events.take(self._eligibility, keys.jobs(*keys.parts))
        started, finished = self._newly_started(), keys.jobs("completed")
        waits = [self._wait(job) for job in started if job.tries <= bool(job.finished_at)]
        states = States(keys, self._eligibility, self._unlocked, now)
        before, self._before = self._before, _snapshot(keys, states)
        self._unlocked = keys.unlocked
        deaths = self._new_deaths()
        flow = self._flow(before, news, bool(started), deaths) if before and last else Flow()
        self._note_times(started, finished, news, flow, last or now, now)
        known, jobs = {job.id for job in states.jobs}, keys.jobs(*keys.parts)
        kept = [(job.task, job.run_s) for job in finished]
        runs = [run_s for _, run_s in news.done if run_s is not None]
        runs = runs or [run_s for _, run_s in kept if run_s is not None]
        done = news.done if news.is_whole and news.names_all else kept
        return QueueReading(
            self.name,
            pending=states.pending,
            running=states.running,
            retrying=states.retrying,
            scheduled=states.scheduled,
            dead=states.dead,
            jobs=listed([*states.jobs, *self._removed(news, known)]),
            arrivals=flow.arrivals,
            starts=flow.starts,
            completions=flow.completions,
            waits=histogram((waits or news.waits) if flow.starts else ()),
            runs=histogram(runs if flow.completions else ()),
            completions_by_worker=_by_worker(finished, flow.completions or 0),
            tasks=task_flows(done if len(done) == flow.completions else ()),
            drops=self._losses.take(news, bool(before and last), evicts),
            notes=self._losses.notes,
            redeliveries=news.counts[b"stalled"] if before and last and news.is_whole else None,
            pending_tasks=pending_tasks(job.task for job, _ in states.waiting),
            waiting_since=waiting_since((job.task, min(at, now)) for job, at in states.waiting),
            front=states.front(),
            started_at=self._started.at,
            succeeded_at=self._succeeded.at,
            workers=self._workers(workers, now),
            paused=keys.paused,
            throttled=self._is_throttled(now),
            malformed=len({job.id for job in jobs if job.added_at is None}),
            ahead_s=ahead([at for job in jobs for at in (job.added_at, job.started_at)], now),
        )

    def _newly_started(self) -> list[Record]:
        jobs = self.keys.jobs(*self.keys.parts)
        new = {job.id: job for job in jobs if (job.started_at or 0) > self._newest_start}
        self._newest_start = max([self._newest_start, *(j.started_at or 0 for j in new.values())])
        return list(new.values())

    def _new_deaths(self) -> int:
        ends = [end for _, end in self.keys.ids.get("failed", ()) if end > self._newest_death]
        self._newest_death = max([self._newest_death, *ends])
        return len(ends)

    def _wait(self, job: Record) -> float:
        return (job.started_at or 0) - (job.first_due_at or job.started_at or 0)

    def _flow(self, before: Before, news: News, seen_start: bool, deaths: int) -> Flow:
        after = self._before
        assert after
        if after.added < before.added:
            return Flow()  # The queue has been obliterated.
        growth = after.sizes.unfinished - before.sizes.unfinished
        if news.is_whole:
            added, starts = news.counts[b"added"], news.counts[b"active"]
            completions: int | None = news.counts[b"completed"]
        else:
            # A duplicate uses up an id, and would look like a job that came and went.
            still = not seen_start and self._stood_still(before, after)
            added = max(0, growth) if still else after.added - before.added
            left = 0 if still else max(0, added - growth)
            starts = max(int(seen_start), left + after.sizes.active - before.sizes.active)
            deaths = max(deaths, after.sizes.failed - before.sizes.failed)
            completions = self._completions(before, news, left, deaths)
        if before.scheduled is None or after.scheduled is None:
            return Flow(None, starts, completions)
        arrivals = max(0, added - (after.scheduled - before.scheduled))
        return Flow(arrivals, starts, completions)

    def _stood_still(self, before: Before, after: Before) -> bool:
        ready = {i for part in READY for i, _ in self.keys.ids.get(part, ())}
        return before.next_id in ready and after.active <= before.active

    def _completions(self, before: Before, news: News, left: int, deaths: int) -> int | None:
        """Unknown unless a success would leave a trace, also in a read that finds no job gone."""
        keys, kept = self.keys, self.keys.newly_kept
        if keys.counted is not None and before.counted is not None:
            # The counter stays behind when the `metrics` option is taken away.
            self._counter_rises |= keys.counted > before.counted
            if self._counter_rises:
                return max(0, keys.counted - before.counted)
        if ended := news.counts[b"completed"] + news.counts[b"failed"]:
            return round(left * news.counts[b"completed"] / ended)
        if any(job.leaves_no_record for job in keys.jobs(*keys.parts)):
            self._is_untraced = True
        elif kept or left > deaths:
            # A duplicate uses up an id, so more may seem to leave although every job is kept.
            self._is_untraced = left > kept + deaths and not 0 < kept < keys.sizes.completed
        return kept if keys.sizes.completed and not self._is_untraced else None

    def _note_times(
        self,
        started: list[Record],
        finished: list[Record],
        news: News,
        flow: Flow,
        last: float,
        now: float,
    ) -> None:
        for latest, stamps, event, count in (
            (self._started, [job.started_at for job in started], b"active", flow.starts),
            (self._succeeded, [j.finished_at for j in finished], b"completed", flow.completions),
        ):
            latest.note(stamps, now)
            # A hash has the worker's own stamp, which an event only repeats by another clock.
            if (at := news.latest.get(event, 0)) > (latest.at or 0) + CLOCK_SLACK_S:
                latest.note([at], now)
            latest.note([last] if count else [], now)

    def _removed(self, news: News, known: set[str]) -> list[Job]:
        """Failed jobs that the application has removed at once."""
        keeps = self.keys.sizes.failed >= len(news.dead)
        return [] if keeps else [job for job in news.dead if job.id not in known]

    def _is_throttled(self, now: float) -> bool:
        keys, sizes = self.keys, self.keys.sizes
        if keys.throttled_s:
            self._throttled_until = now + keys.throttled_s + WAKING_S
        else:
            self._throttled_until = min(self._throttled_until, now + WAKING_S)
        # Jobs that Bull has put off, and that fall due in vain, are held up by something else.
        is_put_off = sizes.put_off and sizes.delayed and not sizes.overdue
        return now < self._throttled_until or bool(is_put_off)

    def _workers(self, names: Sequence[str] | None, now: float) -> tuple[str, ...] | None:
        """A replica or a proxy lists none of the workers, which must not read as their absence."""
        self._names_show |= bool(names)
        if self.keys.lately_served and not self._names_show:
            self._unnamed_until = now + UNNAMED_S
        unseen = not self._names_show and now < self._unnamed_until
        return None if names is None or unseen else tuple(names)


def _snapshot(keys: Keys, states: States) -> Before:
    mixed = states.retrying.count and states.retrying.count_is != "exact"
    next_ids = keys.ids.get("front") or keys.ids.get("prioritized")
    return Before(
        keys.sizes,
        keys.added,
        keys.counted,
        None if mixed else states.scheduled.count,
        next_ids[0][0] if next_ids else None,
        {i for i, _ in keys.ids.get("active", ())},
    )


def _by_worker(finished: list[Record], completions: int) -> dict[str, int]:
    seen = Counter(job.worker for job in finished if job.worker)
    return {name: round(completions * count / len(finished)) for name, count in seen.items()}
