"""Takes the starts, beats and finishes of runs. Any server can, as all state is in the store."""

import copy
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from headway.crons import admission, declared, outside_text, rules, slots
from headway.crons.messages import Beat, Finish, Orders, Start, Terms
from headway.crons.redis_beats import RedisBeats
from headway.crons.scheduled import queues, steps
from headway.crons.settings import CronSettings
from headway.crons.tables import CronTables
from headway.model.cron_runs import BeatReception, Cron, Host, Run, State, Steps
from headway.model.durations import say_duration
from headway.store.crons.records import CronRecords, reading, writing
from headway.store.database import Store

MAX_REGISTERED = 20_000


class TooManyCrons(Exception):
    pass


def longest_gap(crons: CronTables) -> float:
    """The longest break in hearing that is no outage, as it cannot make a live run look dead."""
    margin = min(settings.dead_after - settings.beat for settings in crons.extremes())
    return min(max(0.7 * margin, 0.5), 5.0)


class Ledger:
    def __init__(
        self,
        store: Store,
        crons: Mapping[str, CronSettings],
        redis_url: str | None = None,
        on_killed_due: Callable[[], None] = lambda: None,
        find_queue: queues.FindQueue = queues.unwatched,
    ) -> None:
        self.store = store
        self.crons = CronTables.of(crons)
        self.find_queue = find_queue
        self.longest_gap = longest_gap(self.crons)
        self.pulse_s = min(self.longest_gap / 5, 1.0)
        self.redis = RedisBeats(redis_url, self.longest_gap) if redis_url else None
        self._on_killed_due = on_killed_due

    def on(self, store: Store) -> "Ledger":
        twin = copy.copy(self)
        twin.store = store
        return twin

    def settings(self, name: str, cron: Cron | None = None) -> CronSettings:
        """Without the cron's record, a schedule that its job has declared is left out."""
        return self.crons.settings(name, cron)

    def planned(self, records: CronRecords, name: str) -> CronSettings:
        """The settings, with a declared schedule."""
        return self.settings(name, Cron(name, declared=records.declared(name)))

    def steps_in(self, name: str, system: str, source: str | None, queue: str | None) -> Steps:
        """A run may wait in its queue as long as any job there, unless `grace` is set."""
        view = self.find_queue(system, source, queue) if queue else queues.QueueView("")
        limit = self.settings(name).grace if self.crons.sets(name, "grace") else view.wait_limit_s
        found = Steps(system=system, source=source, queue=queue, wait_limit_s=limit)
        return replace(found, queue_id=view.id or None)

    def pulse(self, now: float, *, interrupted: bool = False) -> None:
        """Prove that the monitor can hear. Silence counts only while this is called often."""
        with writing(self.store, durable=False) as records:
            records.pulse(now, self.longest_gap, interrupted=interrupted)
        if self.redis:
            self.redis.pulse()

    def listen(
        self, records: CronRecords, running: Sequence[Run], now: float
    ) -> tuple[Sequence[Run], BeatReception]:
        """The runs with their latest beats, and for how long silence has meant something."""
        span = records.listening()
        since = span[0] if span and abs(now - span[1]) <= self.longest_gap else now
        if not (self.redis and running):
            return running, BeatReception(since, since)
        running, redis_since = self.redis.read(running, now)
        return running, BeatReception(since, max(since, redis_since))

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
        # If a scheduler once had it, it has moved out of there.
        records.change_cron(name, registered=unlisted, scheduler=None, entry_key=None, entry=None)
        return self.lock(records, name)

    def start(self, name: str, request: Start, now: float) -> Terms:
        settings = self.settings(name)
        with writing(self.store) as records:
            newest = self.lock(records, name)
            declared.take(records, name, request.declared)
            run = _known(records, name, request.id, began=request.started_ago_s is not None)
            run = run or self._admit(records, name, request, newest, now)
        if run and self.redis and run.fence and run.fence > newest:
            self.redis.publish_fences({name: run.fence})
            self.redis.beat(name, run.id)
        if settings.on_killed:
            self._on_killed_due()  # This start may have ended a dead run.
        return Terms(
            state=run.state if run else "waiting",
            reason=run.reason if run else "another run has the cron, and may be dead",
            fence=run.fence if run else None,
            beat_s=settings.beat,
            dead_after_s=settings.dead_after,
            max_runtime_s=settings.max_runtime,
            progress_timeout_s=settings.progress_timeout,
            overlap="allow" if request.may_overlap else settings.overlap,
            per_host=request.per_host or settings.per_host,
            unreachable=settings.unreachable,
            output=settings.output,
            waiting_since=None if run else request.waiting_since or now,
        )

    def _admit(
        self, records: CronRecords, name: str, request: Start, newest: int, now: float
    ) -> Run | None:
        """The new run, running or skipped. None if it must wait."""
        run = self._new_run(name, request.id, request, now - (request.started_ago_s or 0))
        if request.started_ago_s is None:
            if request.slot is not None and records.slot_taken(name, request.slot, run.own_host):
                return replace(run, state="skipped", reason="another scheduler has this slot")
            if request.waiting_since:
                run = replace(run, waiting_since=min(request.waiting_since, now))
            if rules.is_exclusive(run, settings := self.settings(name)):
                holders, since = self._holders(records, run, newest, now), run.waiting_since
                heard = records.heard_after(name, since, run.own_host) if since else []
                turn = admission.decide(request, settings, holders, heard, now)
                if isinstance(turn, admission.Wait):
                    records.change_cron(name, waiting_at=now)
                    return None
                if isinstance(turn, admission.Skip):
                    # As of when it came, so that the success of the run that it met clears it.
                    run = replace(run, started_at=run.asked_at, finished_at=run.asked_at)
                    run = replace(run, state="skipped", reason=turn.reason)
        if request.job_id:
            run = _resumed(records, run, request.job_id)
        if run.state == "running":
            run = replace(run, fence=newest + 1, last_beat_at=now)
            records.change_cron(name, fence=run.fence)
        self._enter(records, run)
        if request.started_ago_s is not None:
            self._note_overlaps(records, run, now, now)
        return run

    def _holders(self, records: CronRecords, new: Run, newest: int, now: float) -> list[Run]:
        """The runs in the new one's way. One past its deadline is ended, ahead of the sweep."""
        name, host = new.cron, new.own_host
        settings, holders = self.settings(name), []
        newest = records.newest_fence_on(name, host) if host else newest
        claimants, hearing = self.listen(records, records.claimants(name, newest, host), now)
        for run in claimants:
            if now <= rules.deadline(run, settings, hearing):
                if run.state == "running" or run.revived:
                    holders.append(run)
            elif run.state == "running":
                records.replace(rules.given_up(run, settings, hearing, now))
        return holders

    def _note_overlaps(self, records: CronRecords, run: Run, until: float, now: float) -> Run:
        """Mark the run and those that were going beside it, where the cron allows no overlap."""
        if not rules.is_exclusive(run, self.settings(run.cron)) or not run.began:
            return run
        heard = records.heard_after(run.cron, run.started_at, run.own_host)
        others = [other for other in heard if other.id != run.id]
        if self.redis and others:
            others, _ = self.redis.read(others, now)
        for other in rules.overlapping(run, until, others):
            records.note_overlap(other, run)
            records.note_overlap(run, other)
            run = replace(run, overlapped=other.id)
        return run

    def _new_run(self, name: str, run_id: str, origin: Start | Finish, started_at: float) -> Run:
        settings, host = self.settings(name), outside_text.start_of(origin.host)
        return Run(
            name,
            run_id,
            "running",
            started_at,
            dead_after=settings.dead_after,
            host=host,
            slot=origin.slot,
            per_host=bool(host) and (origin.per_host or settings.per_host),
            may_overlap=origin.may_overlap,
        )

    def _enter(self, records: CronRecords, run: Run) -> None:
        records.add(run)
        # News of a start may come after its slot was judged.
        first, last = slots.slots_met(self.planned(records, run.cron), run.asked_at)
        records.withdraw_missed(run.cron, first, last, run.own_host)
        if run.per_host:
            records.keep_host(_host_of(records, run))
        elif run.host:  # It is one job for all hosts, even if it was not before.
            records.forget_hosts(records.hosts(run.cron))

    def _pass_slot(self, records: CronRecords, run: Run) -> None:
        """Nothing was due. That shows that the host's scheduler works, and nothing of the job."""
        settings = self.planned(records, run.cron)
        until = run.started_at + (slots.early(settings) if settings.schedule else 0)
        # On a standby host no success would ever come to clear them.
        cleared = records.history(run.cron, 1, "succeeded", run.own_host)
        records.withdraw_missed(
            run.cron, cleared[0].started_at if cleared else 0, until, run.own_host
        )
        if run.per_host:
            host = _host_of(records, run)
            records.keep_host(replace(host, judged_until=max(host.judged_until, until)))
        elif (cron := records.cron(run.cron)) and cron.judged_until < until:
            records.change_cron(run.cron, judged_until=until)

    def forget_host(self, name: str, host: str, now: float) -> bool:
        """Stop expecting the cron there. False if it was not expected."""
        with writing(self.store) as records:
            found = records.lock(name) and records.host(name, host)
            records.forget_hosts([found] if found else [])
        return bool(found)

    def beat(self, name: str, run_id: str, beat: Beat, now: float) -> Orders | None:
        """None if there is no such run."""
        found = None
        has_news = beat.progress is not None or beat.output is not None
        if self.redis and not has_news and self.redis.beat(name, run_id):
            with reading(self.store) as records:
                found = records.run_and_fence(name, run_id)
        # That a killed run lives goes to the store, where its cron's status can see it.
        if not found or found[0].state == "killed":
            progress = outside_text.start_of(beat.progress)
            output = _kept_output(self.settings(name), beat.output)
            with writing(self.store, durable=False) as records:
                records.beat(name, run_id, progress, output, now)
                found = records.run_and_fence(name, run_id)
        if found is None:
            return None
        (run, newest), settings = found, self.settings(name)
        if run.state == "killed" and run.own_host:
            with reading(self.store) as records:
                newest = records.newest_fence_on(name, run.own_host)
        # Judged on the run's own word, not by the sweep: progress may just have gone unheard.
        limit = settings.progress_timeout
        if run.state == "running" and limit and beat.idle_s > limit:
            stalled = Finish("timed_out", reason=f"no progress for {say_duration(limit)}")
            run = self.finish(name, run_id, stalled, now)
        return Orders(run.state, newest, rules.must_stop(run, settings, newest, beat.idle_s, now))

    def finish(self, name: str, run_id: str, report: Finish, now: float) -> Run:
        settings = self.settings(name)
        report = replace(
            report,
            reason=outside_text.start_of(report.reason),
            progress=outside_text.start_of(report.progress),
            output=_kept_output(settings, report.output),
        )
        ended_at = now - report.finished_ago_s
        with writing(self.store) as records:
            self.lock(records, name)
            known = _known(records, name, run_id, began=report.state != "skipped")
            if known is None:
                declared.take(records, name, report.declared)
                run = self._new_run(name, run_id, report, ended_at - report.took_s)
                run = self._reported(run, report, now)
                # A scheduler that stood back has skipped nothing if another took the slot.
                if report.not_due and not run.began:
                    self._pass_slot(records, run)
                elif (
                    run.began
                    or run.slot is None
                    or not records.slot_taken(name, run.slot, run.own_host)
                ):
                    self._enter(records, run)
            else:
                if self.redis and known.state == "running":
                    (known,), _ = self.redis.read([known], now)
                run = self._reported(known, report, now)
                records.replace(run)
            run = self._note_overlaps(records, run, ended_at, now)
        if self.redis:
            self.redis.forget([run])
        if run.hook == "due":
            self._on_killed_due()
        return run

    def _reported(self, run: Run, report: Finish, now: float) -> Run:
        if report.retry and report.state == "failed" and run.state == "running":
            found = self.steps_in(run.cron, "celery", None, report.retry.queue)
            return steps.awaiting_retry(run, report, found, now - report.finished_ago_s)
        return rules.reported(run, self.settings(run.cron), report, now)

    def history(
        self,
        name: str,
        limit: int,
        now: float,
        *,
        state: State | None = None,
        host: str | None = None,
        before: tuple[float, str] | None = None,
    ) -> tuple[Cron, list[Run]] | None:
        """The cron and its runs, newest first. None if there is no such cron."""
        with reading(self.store) as records:
            cron, runs = records.cron(name), records.history(name, limit, state, host, before)
            running, _ = self.listen(records, [run for run in runs if run.state == "running"], now)
        if cron is None:
            return (Cron(name), []) if name in self.crons else None
        heard = {run.id: run for run in running}
        return cron, [heard.get(run.id, run) for run in runs]


def _resumed(records: CronRecords, run: Run, job_id: str) -> Run:
    """A retry takes the place of the attempt before it, and keeps that one's slot."""
    for earlier in records.awaiting_retry(run.cron):
        assert earlier.steps
        if earlier.steps.job_id == job_id:
            own = replace(earlier.steps, stage="started", attempt=earlier.steps.attempt + 1)
            run = replace(run, waiting_since=earlier.asked_at, steps=replace(own, late=False))
        if earlier.steps.job_id == job_id or earlier.steps.late:
            records.drop(earlier)
    return run


def _kept_output(settings: CronSettings, output: str | None) -> str | None:
    return None if settings.output == "none" else outside_text.end_of(output)


def _host_of(records: CronRecords, run: Run) -> Host:
    """As of this start. A new host is expected from its next slot on."""
    name, at = run.host or "", run.asked_at
    host = records.host(run.cron, name) or Host(run.cron, name, at, at, at)
    return replace(host, started_at=max(host.started_at, at))


def _known(records: CronRecords, name: str, run_id: str, *, began: bool) -> Run | None:
    run = records.run(name, run_id)
    if run and run.state == "skipped" and began:
        # Its client never heard that it was skipped, took Headway for unreachable, and ran.
        records.drop(run)
        return None
    return run
