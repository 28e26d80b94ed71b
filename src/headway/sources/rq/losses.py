"""Counts the jobs that leave an RQ queue without running."""

from collections import Counter
from collections.abc import Iterator

from headway.model.drills import DRILL_ID_PREFIX
from headway.model.durations import say_duration
from headway.model.losses import Drop, DropReason
from headway.sources.redis.link import text
from headway.sources.redis.vanished import Vanished
from headway.sources.rq.jobs import Record
from headway.sources.rq.keys import WAITING, Keys, Sizes
from headway.sources.rq.workers import Worker

BLIND_SPOT = (
    "Redis does not show a job that is deleted while workers are busy, or one that runs twice."
)
UNTRACED = "These jobs keep no result, so one that passes its ttl may look as if it had run."


class Losses:
    def __init__(self, keys: Keys) -> None:
        self._keys, self._vanished = keys, Vanished()
        self.notes: tuple[str, ...] = (BLIND_SPOT,)
        self._keeps_results = True

    def take(
        self, before: Sizes, workers: list[Worker], last: float | None, now: float, evicts: bool
    ) -> tuple[Drop, ...]:
        """`before` are the sizes at the `last` read."""
        keys = self._keys
        # A worker's default for result_ttl is in no job's hash.
        if keys.sizes.kept or any(worker.succeeded for worker in workers):
            self._keeps_results = keys.sizes.kept > 0
        if any(job.ttl and not self._would_stay(job, 1) for job in keys.jobs("front")):
            self.notes = (BLIND_SPOT, UNTRACED)
        gone = {i: j for i, j in keys.gone.items() if last and self._would_stay(j, now - last + 5)}
        # A drill takes its own jobs away when it ends.
        gone = {i: job for i, job in gone.items() if not job.id.startswith(DRILL_ID_PREFIX)}
        expired = {i: job for i, job in gone.items() if job.expires_at and job.expires_at <= now}
        drops = list(_expired([expired[i] for i in self._vanished.uncounted(expired)]))
        missing = {e.member for part in WAITING for e in keys.parts.get(part, ()) if not e.job}
        # To delete a job takes its id out too, so one that is left behind has expired.
        reason: DropReason = "evicted" if evicts else "expired"
        if ids := self._vanished.among(missing):
            drops.append(Drop(reason, len(ids), job_id=text(ids[-1])))
        others = gone.keys() - expired.keys() - missing
        is_still = keys.sizes.kept_since_last <= before.kept and not any(
            worker.succeeded or worker.failed for worker in workers
        )
        if is_still and (ids := self._vanished.uncounted(sorted(others))):
            # Where all that was seen has gone, the list was emptied.
            fall = before.listed - keys.sizes.listed if len(gone) == keys.followed else 0
            reason = "evicted" if evicts else "deleted"
            drops.append(Drop(reason, max(len(ids), fall), job_id=text(ids[-1])))
        if last and (canceled := keys.sizes.canceled - before.canceled) > 0:
            drops.append(Drop("revoked", canceled))
        return tuple(drops)

    def _would_stay(self, job: Record, seconds: float) -> bool:
        """Had it run, its hash would be there for so long afterwards."""
        return self._keeps_results and job.kept_s >= seconds


def _expired(jobs: list[Record]) -> Iterator[Drop]:
    last = {job.task: job for job in jobs}
    for task, count in Counter(job.task for job in jobs).items():
        detail = f"its ttl is {say_duration(last[task].ttl or 0)}"
        yield Drop("expired", count, task, last[task].id, detail)
