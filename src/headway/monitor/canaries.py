"""Keeps one canary going round one queue, and says how it fares."""

from msgspec.structs import replace

from headway.engine.policy import spans_of
from headway.model.canary import Canary
from headway.model.limits import Limits
from headway.model.reports import Progress
from headway.writers.base import LIFETIME_S, LOST, CanaryPosition, NoRoom, Writer

FIRST_LOOK_S = 0.1
SHALLOW_RUNS = 5
"""After so many canaries in a row that ran no checks, a failed check is taken to be gone."""


class CanaryCycle:
    """One thread calls `step`. Another may read `canary` and `next_at`, and call `hear`."""

    def __init__(self, writer: Writer, queue: str, limits: Limits, now: float) -> None:
        assert limits.canary
        self._writer, self._queue, self._limits = writer, queue, limits
        self._interval = limits.canary
        self._patience = spans_of(limits).canary_patience
        self.canary = Canary("sending")
        self.next_at = self._send_at = now
        self._sent_at: float | None = None
        self._is_clear = False
        """It is known that no canary is out."""
        self._taken_at: float | None = None
        self._done: tuple[CanaryPosition, float] | None = None
        self._heard: tuple[str, Progress] | None = None
        self._shallow = 0

    def hear(self, canary_id: str, progress: Progress) -> None:
        """Take the SDK's report, its time turned to our clock."""
        self._heard = canary_id, progress

    def step(self, now: float) -> None:
        """Raises Unreadable."""
        if not self._is_clear:
            self._look(now)
        if self._is_clear and now >= self._send_at:
            self._send(now)
        if self._is_clear:
            self.next_at = self._send_at
        else:
            age = now - (self._sent_at or now)
            self.next_at = now + min(max(FIRST_LOOK_S, age / 4), self._limits.poll, 1.0)

    def refused(self, error: str, now: float) -> None:
        self.canary = self.unsent(error, now)
        self.next_at = now + min(self._interval, self._patience, self._limits.poll)

    def unsent(self, error: str, since: float) -> Canary:
        canary = self.canary
        return replace(canary, stage="sending", error=error, due_at=canary.due_at or since)

    def _send(self, now: float) -> None:
        self._is_clear = False  # A send that seems to fail may have got through.
        try:
            self._writer.send_canary(self._queue, now)
        except NoRoom as error:
            self.canary = replace(self.canary, stage="sending", error=str(error), due_at=None)
            self._is_clear, self._send_at = True, now + self._limits.poll
            return
        self._sent_at, self._taken_at = now, None
        self._follow(CanaryPosition("", now, "waiting"), now)

    def _look(self, now: float) -> None:
        seen = self._done[0] if self._done else None
        seen = seen or self._writer.find_canary(self._queue, now, self._patience)
        if seen is None and self._sent_at is not None:
            seen = CanaryPosition("", self._sent_at, "running", failed=True, error=LOST)
        if seen is not None:
            self._sent_at = min(seen.sent_at, now)
            seen = self._expired(self._with_report(seen), now)
            if not (seen.failed or seen.stage == "done"):
                self._follow(seen, now)
                return
            if self._awaits_report(seen, now):
                return
        self._writer.remove_canary(self._queue, ended=True)
        if seen is not None:
            self._end(seen, self._done[1] if self._done else now)
        self._is_clear, self._sent_at, self._done, self._heard = True, None, None, None

    def _with_report(self, seen: CanaryPosition) -> CanaryPosition:
        heard = self._heard
        # SQLite gives the same id again and again, so the time must fit too.
        if not heard or heard[0] != seen.id or heard[1].picked_up_at < seen.sent_at:
            return seen
        is_over = seen.failed or seen.stage == "done"
        return replace(seen, progress=heard[1], stage=seen.stage if is_over else heard[1].stage)

    def _expired(self, seen: CanaryPosition, now: float) -> CanaryPosition:
        """One that waits keeps its place: replacing it would put it behind the backlog again."""
        if seen.failed or seen.stage == "done":
            return seen
        if seen.stage == "waiting":
            return replace(seen, failed=now - seen.sent_at > LIFETIME_S)
        self._taken_at = self._taken_at or now
        allowed = 2 * self._patience + (seen.progress.limit_s if seen.progress else 0)
        return replace(seen, failed=now - self._taken_at > allowed)

    def _awaits_report(self, seen: CanaryPosition, now: float) -> bool:
        """A row can finish before the report that says how its checks went has been read."""
        is_told = seen.progress and seen.progress.stage == "writing"
        is_expected = seen.progress or self._shallow < SHALLOW_RUNS
        if seen.failed or is_told or not (self._writer.progress_is_reported and is_expected):
            return False
        self._done = self._done or (seen, now)
        if self.canary.due_at == seen.sent_at:
            self.canary = replace(self.canary, stage="writing", due_at=None)
        return now - self._done[1] < self._limits.poll + 1.5

    def _follow(self, seen: CanaryPosition, now: float) -> None:
        canary = self.canary
        is_retry = canary.stage != "sending" and (canary.due_at or now) < seen.sent_at
        # Where the last one failed says more than the first moments of the next.
        if not is_retry or now - seen.sent_at > self._patience:
            canary = replace(canary, stage=seen.stage, error=seen.error)
        self.canary = replace(canary, due_at=canary.due_at or seen.sent_at)

    def _end(self, seen: CanaryPosition, now: float) -> None:
        canary, progress = self.canary, seen.progress
        is_deep = progress is not None and progress.stage == "writing"
        if is_deep or not seen.failed:
            self._shallow = 0 if is_deep else self._shallow + 1
        # Where only some workers have the SDK, the others' success says nothing of the checks.
        failed_checks = canary.failed_checks if self._shallow < SHALLOW_RUNS else {}
        failed_checks = progress.failed_checks if progress and is_deep else failed_checks
        error = (progress and progress.error) or seen.error
        canary = replace(canary, error=error, failed_checks=failed_checks)
        if not seen.failed:
            canary = replace(canary, stages_s=_stages(seen, now))
        if seen.failed or error or failed_checks:
            stage = seen.stage if seen.failed else "writing" if error else "checking"
            self.canary = replace(canary, stage=stage, due_at=canary.due_at or seen.sent_at)
            self._send_at = seen.sent_at + min(self._interval, self._patience)
            return
        at = min(now, seen.sent_at + max(canary.stages_s.values(), default=now - seen.sent_at))
        depth = "result" if is_deep else "pickup"
        self.canary = replace(canary, stage="done", due_at=None, succeeded_at=at, depth=depth)
        self._send_at = seen.sent_at + self._interval


def _stages(seen: CanaryPosition, now: float) -> dict[str, float]:
    """A worker's clock may be wrong, so no step is put before the last or after the present."""
    progress = seen.progress
    if progress and progress.run_s is not None:
        run_at = progress.picked_up_at + progress.run_s
        instants = {"picked_up": progress.picked_up_at, "run": run_at}
        instants["written"] = seen.ended_at or now
    else:
        instants = {"picked_up": seen.started_at} if seen.started_at else {}
        instants["run"] = seen.ended_at or now
    stages, last = {}, seen.sent_at
    for name, instant in instants.items():
        last = max(last, min(instant, now))
        stages[name] = round(last - seen.sent_at, 3)
    return stages
