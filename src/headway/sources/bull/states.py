"""The figures and jobs of each state, from one queue's sample."""

from collections.abc import Collection

from headway.model.figures import EMPTY, Figure, Quality, combine, figure
from headway.model.readings import Job
from headway.sources.bull.jobs import Eligibility, Record
from headway.sources.bull.keys import Keys
from headway.sources.sampling import CLOCK_SLACK_S, aged, estimate, front_of

READY = ("front", "back", "prioritized", "heads")


class States:
    def __init__(
        self, keys: Keys, eligibility: Eligibility, unlocked: Collection[str], now: float
    ) -> None:
        """`unlocked` are the running jobs that had no lock at the last read."""
        self._keys, self._eligibility, self._now = keys, eligibility, now
        self.jobs: list[Job] = []
        self.waiting: list[tuple[Record, float]] = []
        """The pending jobs that were read, the next to run first, and since when they wait."""
        self._is_head_undated = False
        put_off, self.retrying, self.scheduled = self._future()
        # Workers promote due jobs themselves, so these too wait for nothing but a worker.
        self.pending = combine(self._ready(), self._overdue(), put_off)
        self.running = self._running(unlocked)
        self.dead = self._dead()

    def front(self) -> str | None:
        """A job that was only just seen may be older than any of those behind it."""
        candidates = self.waiting[:1] if self._is_head_undated else self.waiting
        job, _ = min(candidates, key=lambda pair: pair[1], default=(None, 0))
        return front_of(self.pending, job and (job.id, job.tries))

    def _ready(self) -> Figure:
        keys, now = self._keys, self._now
        # Up to BullMQ 4, an id such as 0:0 is only there to wake a worker.
        markers = {i for p in ("front", "back") for i, _ in keys.ids.get(p, ()) if i[:2] == b"0:"}
        count = keys.sizes.listed + keys.sizes.prioritized - len(markers)
        times: list[tuple[float, Quality]] = []
        for job in {job.id: job for job in keys.jobs(*READY)}.values():
            since, quality = self._eligibility.of(job, now, job.id in keys.parents)
            if since:
                self._is_head_undated |= not times and quality == "at_least"
                times.append((since, quality))
                self.waiting.append((job, since))
            if job.tries and not job.finished_at:
                self.jobs.append(job.as_job("pending", since))
        since, quality = min(times, default=(None, "exact"))
        doubtful = (
            keys.has_unread or not keys.has_all_bands or any(each != "exact" for _, each in times)
        )
        if quality == "exact" and doubtful:
            quality = "at_least"
        return aged(max(0, count), [since], now, oldest_is=quality) if count else EMPTY

    def _overdue(self) -> Figure:
        since = []
        for job, due_at in self._keys.parts.get("overdue", ()):
            since.append(job.first_due_at if self._is_put_off(job, due_at) else due_at)
            self.waiting.append((job, since[-1] or due_at))
            if job.tries:
                self.jobs.append(job.as_job("pending", due_at))
        return aged(self._keys.sizes.overdue, since, self._now)

    def _future(self) -> tuple[Figure, Figure, Figure]:
        sizes, now = self._keys.sizes, self._now
        kinds, since = [], dict[str, list[float | None]](put_off=[], retrying=[], scheduled=[])
        for job, due_at in self._keys.parts.get("future", ()):
            if self._is_put_off(job, due_at):
                kind, at = "put_off", job.first_due_at
                self.waiting.append((job, at or now))
            elif job.tries:
                kind, at = "retrying", job.started_at if job.tries == 1 else job.first_due_at
                self.jobs.append(job.as_job("retrying", at))
            else:
                kind, at = "scheduled", job.added_at
            kinds.append(kind)
            since[kind].append(at)
        read = self._keys.parts if self._keys.has_unread else self._keys.ids
        unread = sizes.delayed - sizes.overdue - len(read.get("future", ()))
        more = estimate(max(0, unread), kinds or ["scheduled"])

        def part(kind: str, oldest_is: Quality = "exact") -> Figure:
            count = len(since[kind]) + more[kind]
            if unread > 0 and (count or kind != "put_off"):
                return aged(count, since[kind], now, "estimate", "at_least")
            return aged(count, since[kind], now, oldest_is=oldest_is)

        # Each attempt overwrites the start of the one before.
        repeated = any(job.state == "retrying" and job.attempts > 1 for job in self.jobs)
        scheduled = combine(part("scheduled"), figure(sizes.blocked, None))
        return part("put_off"), part("retrying", "estimate" if repeated else "exact"), scheduled

    def _is_put_off(self, job: Record, due_at: float) -> bool:
        """By Bull's rate limiter. If not, remember when it is due: promotion erases that."""
        late = due_at > (job.first_due_at or due_at) + CLOCK_SLACK_S / 10
        if self._keys.sizes.put_off and late and not job.started_at:
            return True
        self._eligibility.note(job.id, due_at)
        return False

    def _running(self, unlocked: Collection[str]) -> Figure:
        keys, now, jobs = self._keys, self._now, []
        for job in keys.jobs("active"):
            # For a moment, a job that is being taken or has just ended has no lock either.
            if job.id in keys.unlocked and job.id not in unlocked and job.finished_at:
                continue
            since = job.started_at and min(job.started_at, now)
            gone = job.id in keys.unlocked and job.id in unlocked
            attempts = max(job.starts, job.tries + 1)
            jobs.append(
                Job(job.id, "running", since, attempts, job.task, job.worker, orphaned=gone)
            )
            if not keys.events.exist:
                self._eligibility.note(job.id, now + job.backoff_s, "estimate")
        self.jobs += jobs
        return aged(keys.sizes.active, (job.since for job in jobs), now)

    def _dead(self) -> Figure:
        keys = self._keys
        self.jobs += [job.as_job("dead", job.finished_at) for job in keys.jobs("failed")]
        ends = [end / 1000 for p in ("failed", "first_failed") for _, end in keys.ids.get(p, ())]
        return aged(keys.sizes.failed, ends, self._now)
