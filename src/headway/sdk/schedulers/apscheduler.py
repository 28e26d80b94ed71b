"""APScheduler 3. Its jobs run in its own process, so it tells of their ends too."""

import atexit
import copy
import functools
import hashlib
import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from apscheduler import events
from apscheduler.schedulers.base import STATE_PAUSED, STATE_RUNNING

from headway.sdk import guard, stacks, wire
from headway.sdk.guard import harmless
from headway.sdk.schedulers import words
from headway.sdk.schedulers.reporter import (
    Budget,
    SchedulerReporter,
    entry_key,
    listing,
    scheduler_name,
)
from headway.sdk.wire import Json

RELOAD_S = 60.0
"""Another process may have changed a job store, which gives no sign of it."""
LATE_S = 0.5

_CHANGES = events.EVENT_JOB_ADDED | events.EVENT_JOB_MODIFIED
_RELOADS = (
    events.EVENT_JOBSTORE_ADDED | events.EVENT_JOBSTORE_REMOVED | events.EVENT_ALL_JOBS_REMOVED
)
_ENDS = events.EVENT_JOB_EXECUTED | events.EVENT_JOB_ERROR | events.EVENT_JOB_MISSED


def instrument(scheduler: Any) -> None:
    if "_headway" not in vars(scheduler):
        scheduler._headway = _Watch(scheduler, scheduler_name(f"{_caller()}-apscheduler"))


def _caller() -> str:
    """The package or script that has called `instrument`."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("headway."):
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__", "")).partition(".")[0]
    return Path(frame.f_code.co_filename).stem if module == "__main__" else module


class _Watch:
    def __init__(self, scheduler: Any, name: str) -> None:
        self._scheduler = scheduler
        self._reporter = SchedulerReporter(name, "APScheduler")
        self._lock = threading.RLock()  # Never held while a job store is asked.
        self._keys: dict[str, str] = {}
        """By job id."""
        self._jobs: dict[str, dict[str, Json]] = {}
        """By key, its jobs' listings. One-off jobs of one function share a key."""
        self._changed: set[str] = set()
        self._reloads = Budget(RELOAD_S)
        self._open: dict[tuple[str, float], Json] = {}
        """By job id and time, the runs that have been handed to an executor."""
        self._has_looped = False
        process_jobs = scheduler._process_jobs

        @functools.wraps(process_jobs)
        def watched_process_jobs() -> Any:
            self._awake()
            seconds = process_jobs()
            self._asleep(seconds)
            return seconds

        scheduler._process_jobs = watched_process_jobs
        scheduler.add_listener(self._hear)
        atexit.register(harmless(self._reporter.stopped))
        if scheduler.state == STATE_RUNNING:
            scheduler.wakeup()

    @harmless
    def _awake(self) -> None:
        # One that is started paused only edits the jobs that another process runs.
        if self._scheduler.state == STATE_RUNNING:
            self._has_looped = True
            self._reporter.awake()
            for executor in list(self._scheduler._executors.values()):
                if "_headway" not in vars(executor):
                    self._hook(executor)

    @harmless
    def _asleep(self, seconds: float | None) -> None:
        if self._scheduler.state != STATE_RUNNING:
            return
        try:
            self._refresh()
        except Exception:  # A job store is down, which the scheduler logs.
            self._reloads = Budget(RELOAD_S)
        self._reporter.asleep(seconds)

    def _hook(self, executor: Any) -> None:
        """The event of a start may come after that of the end, and none tells of a broken pool."""
        submit, broke = executor._do_submit_job, executor._run_job_error

        def watched_submit(job: Any, run_times: Any) -> Any:
            self._submitted(job, run_times)
            try:
                return submit(job, run_times)
            except BaseException as error:
                self._broke(job.id, error)
                raise

        def watched_broke(job_id: str, error: BaseException, *args: Any) -> Any:
            self._broke(job_id, error)
            return broke(job_id, error, *args)

        executor._do_submit_job, executor._run_job_error = watched_submit, watched_broke
        executor._headway = True

    # The entries.

    def _refresh(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, set()
        if self._reloads.run(self._reload):
            return
        late = time.time() - LATE_S
        with self._lock:
            for jobs in self._jobs.values():
                changed.update(id for id, each in jobs.items() if (each["due_at"] or late) < late)
        for job_id in changed:
            job = self._scheduler.get_job(job_id)
            with self._lock:
                self._put(job_id, job)

    def _reload(self) -> None:
        with self._scheduler._jobstores_lock:
            stores = list(self._scheduler._jobstores.values())
            found = {job.id: job for store in stores for job in _all_jobs(store)}
        with self._lock:
            for job_id in self._keys.keys() - found.keys():
                self._put(job_id, None)
            for job in sorted(found.values(), key=lambda job: (job.name, _words(job.trigger))):
                self._put(job.id, job)
            self._reporter.put_all(dict(self._reporter.entries))

    def _put(self, job_id: str, job: Any) -> None:
        """A job that is paused counts as removed."""
        if job is not None and job.next_run_time:
            key = self._keys.setdefault(job_id, self._keys.get(job_id) or self._key_for(job))
            self._jobs.setdefault(key, {})[job_id] = _listing(job)
        elif key := self._keys.pop(job_id, ""):
            del self._jobs[key][job_id]
        else:
            return
        if not self._jobs[key]:
            del self._jobs[key]
        jobs = self._jobs.get(key, {}).values()
        self._reporter.put(key, min(jobs, key=lambda each: each["due_at"] or 0, default=None))

    def _key_for(self, job: Any) -> str:
        """An id that APScheduler has made up changes with each start, so the name stands in."""
        if not re.fullmatch(r"[0-9a-f]{32}", job.id):
            return entry_key(job.id)
        if _is_once(job.trigger):
            return entry_key(f"{job.name[:240]}-once")
        key, number = entry_key(job.name), 1
        while key in self._jobs:
            key = entry_key(f"{job.name[:240]}-{(number := number + 1)}")
        return key

    # The runs.

    @harmless
    def _submitted(self, job: Any, run_times: Any) -> None:
        with self._lock:
            self._put(job.id, job)
            self._changed.add(job.id)
            key, now = self._keys[job.id], time.time()
            due = job.trigger.get_next_fire_time(run_times[-1], run_times[-1])
            # Its next time goes with the news. The store has the last word, after the loop.
            self._reporter.put(key, {**_listing(job), "due_at": due and due.timestamp()})
            for run_time in run_times:
                due_at = run_time.timestamp()
                run: Json = {"key": key, "id": _run_id(job.id, due_at), "started_at": now}
                self._open[job.id, due_at] = run
                self._reporter.tell(key, run["id"], "sent", due_at=due_at, job_id=wire.name(job.id))
                self._tell(run, "started")

    def _tell(self, run: Json, event: str, **fields: object) -> None:
        facts = {"started_at": run["started_at"], "host": self._reporter.host, **fields}
        self._reporter.tell(run["key"], run["id"], event, **facts)

    @harmless
    def _broke(self, job_id: str, error: BaseException) -> None:
        is_death = type(error).__name__ == "BrokenProcessPool"
        with self._lock:
            for found in [each for each in self._open if each[0] == job_id]:
                reason = wire.name(type(error).__name__)
                self._tell(self._open.pop(found), "lost" if is_death else "failed", reason=reason)

    @harmless
    def _hear(self, event: Any) -> None:
        code, reporter = event.code, self._reporter
        if not self._has_looped:
            return
        if code == events.EVENT_SCHEDULER_SHUTDOWN:
            reporter.stopped()
        elif code == events.EVENT_SCHEDULER_PAUSED or self._scheduler.state == STATE_PAUSED:
            reporter.paused()
        with self._lock:
            if code & _CHANGES:
                self._changed.add(event.job_id)
                reporter.woken()
            elif code == events.EVENT_JOB_REMOVED:
                self._put(event.job_id, None)
            elif code & _RELOADS:
                self._reloads = Budget(RELOAD_S)
                for job_id in list(self._keys) if code != events.EVENT_JOBSTORE_ADDED else ():
                    self._put(job_id, None)
            elif code == events.EVENT_JOB_MAX_INSTANCES:
                self._skipped(event)
            elif code & _ENDS:
                self._ended(event)

    def _skipped(self, event: Any) -> None:
        self._changed.add(event.job_id)
        if key := self._keys.get(event.job_id):
            due_at = event.scheduled_run_times[-1].timestamp()
            reason = "as many runs as max_instances allows were still going"
            run_id = _run_id(event.job_id, due_at)
            self._reporter.tell(key, run_id, "skipped", due_at=due_at, reason=reason)

    def _ended(self, event: Any) -> None:
        run = self._open.pop((event.job_id, event.scheduled_run_time.timestamp()), None)
        if run is None:
            return
        if event.code == events.EVENT_JOB_MISSED:
            reason = "APScheduler came to it later than its misfire_grace_time allows"
            self._tell(run, "expired", reason=reason)
        elif (error := event.exception) is None:
            self._tell(run, "succeeded")
        elif type(error).__module__.startswith("headway.") and "Skipped" in type(error).__name__:
            self._tell(run, "skipped", reason=wire.name(error))
        else:
            line = None
            with suppress(*guard.FAULTS):
                line = stacks.application_line(stacks.of_exception(error))
            kind = type(error).__name__
            self._tell(run, "failed", reason=wire.name(f"{kind} at {line}" if line else kind))


def _all_jobs(store: Any) -> list[Any]:
    """A store deletes any job that it cannot load. That must not happen because we looked."""
    load = getattr(store, "_reconstitute_job", None)
    if load is None:
        return list(store.get_all_jobs())

    def load_or_pass(*args: Any) -> Any:
        try:
            return load(*args)
        except Exception:
            return _Unloadable

    twin = copy.copy(store)
    twin._reconstitute_job = load_or_pass
    return [job for job in twin.get_all_jobs() if job is not _Unloadable]


class _Unloadable:
    """Stands in for a job, with what the stores sort by."""

    id = next_run_time = None


def _run_id(job_id: str, due_at: float) -> str:
    text = f"{os.getpid()}/{job_id}/{due_at}/{_SALT}"
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


_SALT = os.urandom(8).hex()


def _is_once(trigger: Any) -> bool:
    return hasattr(trigger, "run_date")


def _words(trigger: Any) -> str:
    if _is_once(trigger):
        return f"Once, at {trigger.run_date:%Y-%m-%d %H:%M:%S %Z}"
    if seconds := getattr(trigger, "interval_length", None):
        return words.every(seconds)
    if " object at 0x" in str(trigger):
        return f"Its own trigger, {type(trigger).__name__}"
    zone = getattr(trigger, "timezone", None)
    return words.calendar(str(trigger), zone) if zone else str(trigger)


def _listing(job: Any) -> Json:
    trigger = job.trigger
    every_s = getattr(trigger, "interval_length", None)
    due_at = job.next_run_time.timestamp()
    return listing(job.name, _words(trigger), due_at, every_s=every_s, once=_is_once(trigger))
