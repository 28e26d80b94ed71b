"""Takes the starts, beats and finishes of runs. Any server can, as all state is in the store."""

import copy
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from headway.crons import rules, slots
from headway.crons.messages import Beat, Finish, Orders, Start, Terms, storable
from headway.crons.redis_beats import RedisBeats
from headway.crons.settings import CronSettings
from headway.model.cron_runs import HOOK_DUE, Cron, Hearing, Run
from headway.model.durations import say_duration
from headway.store.crons.records import CronRecords, reading, writing
from headway.store.database import Store

MAX_REGISTERED = 20_000
DEFAULTS = CronSettings()


class TooManyCrons(Exception):
    pass


def longest_gap(crons: Mapping[str, CronSettings]) -> float:
    """The longest break in hearing that is no outage, as it cannot make a live run look dead."""
    margin = min(settings.dead_after - settings.beat for settings in [DEFAULTS, *crons.values()])
    return min(max(0.7 * margin, 0.5), 5.0)


class Ledger:
    def __init__(
        self,
        store: Store,
        crons: Mapping[str, CronSettings],
        redis_url: str | None = None,
        hook_due: Callable[[], None] = lambda: None,
    ) -> None:
        self.store = store
        self.crons = crons
        self.longest_gap = longest_gap(crons)
        self.pulse_s = min(self.longest_gap / 5, 1.0)
        self.redis = RedisBeats(redis_url, self.longest_gap) if redis_url else None
        self._hook_due = hook_due

    def on(self, store: Store) -> "Ledger":
        twin = copy.copy(self)
        twin.store = store
        return twin

    def settings(self, name: str) -> CronSettings:
        return self.crons.get(name, DEFAULTS)

    def pulse(self, now: float, *, interrupted: bool = False) -> None:
        """Prove that the monitor can hear. Silence counts only while this is called often."""
        with writing(self.store) as records:
            records.pulse(now, self.longest_gap, interrupted=interrupted)
        if self.redis:
            self.redis.pulse()

    def listen(
        self, records: CronRecords, running: Sequence[Run], now: float
    ) -> tuple[Sequence[Run], Hearing]:
        """The runs with their latest beats, and for how long silence has meant something."""
        span = records.listening()
        since = span[0] if span and abs(now - span[1]) <= self.longest_gap else now
        if not (self.redis and running):
            return running, Hearing(since, since)
        running, redis_since = self.redis.read(running, now)
        return running, Hearing(since, max(since, redis_since))

    def lock(self, records: CronRecords, name: str) -> int:
        """Lock the cron, register it if need be, and return its newest token."""
        found = records.lock(name)
        unlisted = name not in self.crons
        if found and (found[1] or not unlisted):
            return found[0]
        if unlisted and records.count_registered() >= MAX_REGISTERED:
            raise TooManyCrons(
                f"{MAX_REGISTERED:,} crons have registered themselves, which is the limit: "
                f"add [crons.{name}] to the config"
            )
        records.add_crons([name])
        records.change_cron(name, registered=unlisted)
        return self.lock(records, name)

    def start(self, name: str, request: Start, now: float) -> Terms:
        with writing(self.store) as records:
            newest = self.lock(records, name)
            run = _known(records, name, request.id, began=request.started_ago_s is not None)
            if run is None:
                run = self._admit(records, name, request, newest + 1, now)
        if self.redis and run.fence and run.fence > newest:
            self.redis.publish_fences({name: run.fence})
            self.redis.beat(name, run.id)
        if self.settings(name).on_killed:
            self._hook_due()  # This start may have ended a dead run.
        return _terms(run, self.settings(name))

    def _admit(
        self, records: CronRecords, name: str, request: Start, fence: int, now: float
    ) -> Run:
        run = self._new_run(name, request.id, request, now - (request.started_ago_s or 0))
        if request.started_ago_s is None:
            if request.slot is not None and records.slot_taken(name, request.slot):
                return replace(run, state="skipped", reason="another scheduler has this slot")
            exclusive = self.settings(name).overlap == "skip"
            if exclusive and (other := self._holder(records, name, now)):
                where = f" on {other.host}" if other.host else ""
                took = say_duration(max(0.0, now - other.started_at))
                reason = f"a run{where} has been going for {took}"
                run = replace(run, state="skipped", finished_at=now, reason=reason)
        if run.state == "running":
            run = replace(run, fence=fence, last_beat_at=now)
            records.change_cron(name, fence=fence)
        self._enter(records, run)
        return run

    def _holder(self, records: CronRecords, name: str, now: float) -> Run | None:
        """The live run that holds the cron. One past its deadline is ended, ahead of the sweep."""
        settings, holder = self.settings(name), None
        running, hearing = self.listen(records, [r for r in records.running(name) if r.beats], now)
        for run in running:
            if now > rules.deadline(run, settings, hearing):
                records.replace(rules.given_up(run, settings, hearing, now))
            else:
                holder = run
        return holder

    def _new_run(self, name: str, run_id: str, origin: Start | Finish, started_at: float) -> Run:
        dead_after, host = self.settings(name).dead_after, storable(origin.host)
        return Run(
            name, run_id, "running", started_at, dead_after=dead_after, host=host, slot=origin.slot
        )

    def _enter(self, records: CronRecords, run: Run) -> None:
        records.add(run)
        # News of a start may come after its slot was judged.
        records.withdraw_missed(run.cron, *slots.slots_met(self.settings(run.cron), run.started_at))

    def beat(self, name: str, run_id: str, beat: Beat, now: float) -> Orders | None:
        """None if there is no such run."""
        if self.redis and beat.progress is None and self.redis.beat(name, run_id):
            with reading(self.store) as records:
                standing = records.standing(name, run_id)
        else:
            with writing(self.store) as records:
                records.beat(name, run_id, storable(beat.progress), now)
                standing = records.standing(name, run_id)
        if standing is None:
            return None
        state, fence, newest = standing
        # Judged on the run's own word, not by the sweep: progress may just have gone unheard.
        limit = self.settings(name).progress_timeout
        if state == "running" and limit and beat.idle_s > limit:
            stalled = Finish("timed_out", reason=f"no progress for {say_duration(limit)}")
            state = self.finish(name, run_id, stalled, now).state
        return Orders(state, newest, rules.must_stop(state, fence, newest))

    def finish(self, name: str, run_id: str, report: Finish, now: float) -> Run:
        settings = self.settings(name)
        started_at = now - report.finished_ago_s - report.took_s
        with writing(self.store) as records:
            self.lock(records, name)
            known = _known(records, name, run_id, began=report.state != "skipped")
            if known is None:
                run = self._new_run(name, run_id, report, started_at)
                run = rules.reported(run, settings, report, now)
                # A scheduler that stood back has skipped nothing if another took the slot.
                if run.began or run.slot is None or not records.slot_taken(name, run.slot):
                    self._enter(records, run)
            else:
                if self.redis and known.state == "running":
                    (known,), _ = self.redis.read([known], now)
                run = rules.reported(known, settings, report, now)
                records.replace(run)
        if self.redis:
            self.redis.forget([run])
        if run.hook == HOOK_DUE:
            self._hook_due()
        return run

    def history(self, name: str, limit: int, now: float) -> tuple[Cron, list[Run]] | None:
        """The cron and its runs, newest first. None if there is no such cron."""
        with reading(self.store) as records:
            cron, runs = records.cron(name), records.history(name, limit)
            running, _ = self.listen(records, [run for run in runs if run.state == "running"], now)
        if cron is None:
            return (Cron(name), []) if name in self.crons else None
        heard = {run.id: run for run in running}
        return cron, [heard.get(run.id, run) for run in runs]


def _known(records: CronRecords, name: str, run_id: str, *, began: bool) -> Run | None:
    run = records.run(name, run_id)
    if run and run.state == "skipped" and began:
        # Its client never heard that it was skipped, took Headway for unreachable, and ran.
        records.drop(run)
        return None
    return run


def _terms(run: Run, settings: CronSettings) -> Terms:
    return Terms(
        state=run.state,
        reason=run.reason,
        fence=run.fence,
        beat_s=settings.beat,
        dead_after_s=settings.dead_after,
        max_runtime_s=settings.max_runtime,
        progress_timeout_s=settings.progress_timeout,
        overlap=settings.overlap,
        unreachable=settings.unreachable,
    )
