"""RQ's cron scheduler. `rq cron` makes its own, so the hooks are on the class."""

import functools
import time
from pathlib import Path
from typing import Any

from rq import cron

from headway.sdk import wire
from headway.sdk.guard import harmless
from headway.sdk.schedulers import marks, words
from headway.sdk.schedulers.reporter import SchedulerReporter, entry_key, listing, scheduler_name


def instrument(scheduler: object) -> None:
    _hook()


@functools.cache
def _hook() -> None:
    kind: Any = cron.CronScheduler
    enqueue_jobs, sleep_interval = kind.enqueue_jobs, kind.calculate_sleep_interval

    @functools.wraps(enqueue_jobs)
    def watched_enqueue_jobs(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        watch = _awake(scheduler)
        try:
            return enqueue_jobs(scheduler, *args, **kwargs)
        finally:
            if watch:
                watch.has_enqueued()

    @functools.wraps(sleep_interval)
    def watched_sleep_interval(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        seconds = sleep_interval(scheduler, *args, **kwargs)
        if watch := vars(scheduler).get("_headway"):
            harmless(watch.reporter.asleep)(seconds)
        return seconds

    kind.enqueue_jobs, kind.calculate_sleep_interval = watched_enqueue_jobs, watched_sleep_interval
    if register_death := getattr(kind, "register_death", None):

        @functools.wraps(register_death)
        def watched_register_death(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
            if watch := vars(scheduler).get("_headway"):
                harmless(watch.reporter.stopped)()
            return register_death(scheduler, *args, **kwargs)

        kind.register_death = watched_register_death


@harmless
def _awake(scheduler: Any) -> "_Watch":
    if "_headway" not in vars(scheduler):
        scheduler._headway = _Watch(scheduler)
    watch: _Watch = scheduler._headway
    watch.reporter.awake()
    watch.find_jobs()
    return watch


class _Watch:
    def __init__(self, scheduler: Any) -> None:
        config = Path(getattr(scheduler, "config_file", "")).name.removesuffix(".py")
        name = scheduler_name(f"rq-{config or 'cron'}")
        self.reporter = SchedulerReporter(name, "RQ's cron scheduler", "rq")
        self._scheduler = scheduler
        self._keys: dict[Any, str] = {}
        self._sent: list[tuple[Any, str, dict[str, Any]]] = []

    def find_jobs(self) -> None:
        jobs = self._scheduler.get_jobs()
        if self._keys and list(self._keys) == jobs:
            return
        before, self._keys, taken = self._keys, {}, set[str]()
        for job in jobs:
            key = base = entry_key(getattr(job, "name", None) or _task(job))
            number = 1
            while key in taken:  # One function may be registered several times.
                key = entry_key(f"{base[:240]}-{(number := number + 1)}")
            taken.add(key)
            self._keys[job] = key
            if job not in before:
                self._hook(job)
        self.reporter.put_all({key: _listing(job) for job, key in self._keys.items()})

    def _hook(self, job: Any) -> None:
        enqueue = job.enqueue

        def marked_enqueue(*args: Any, **kwargs: Any) -> Any:
            options, run_id, at = job.job_options, marks.new_run_id(), time.time()
            job.job_options = self._marked(job, run_id) or options
            try:
                sent = enqueue(*args, **kwargs)
            finally:
                job.job_options = options
            facts = {"at": at, "job_id": wire.name(sent.id), "delay_s": marks.delay_since(at)}
            self._sent.append((job, run_id, facts))
            return sent

        job.enqueue = marked_enqueue

    @harmless
    def _marked(self, job: Any, run_id: str) -> dict[str, Any]:
        self.reporter.awake()
        mark = marks.mark(self.reporter.name, self._keys[job], run_id)
        meta = {**job.job_options.get("meta", {}), marks.MARK: mark}
        return {**job.job_options, "meta": meta}

    @harmless
    def has_enqueued(self) -> None:
        """Only now has RQ worked out when each is next due."""
        sent, self._sent = self._sent, []
        for job, run_id, facts in sent:
            key = self._keys[job]
            due_at = min(self.reporter.entries[key]["due_at"] or facts["at"], facts["at"])
            self.reporter.put(key, _listing(job))
            queue = wire.name(job.queue_name)
            self.reporter.tell(key, run_id, "sent", due_at=due_at, queue=queue, **facts)


def _task(job: Any) -> str:
    return f"{job.func.__module__}.{job.func.__name__}"


def _listing(job: Any) -> wire.Json:
    # RQ 2.4 and 2.5 call it `next_run_time`. An interval that has not run yet is due at once.
    due = getattr(job, "next_enqueue_time", None) or getattr(job, "next_run_time", None)
    due_at = due.timestamp() if due else time.time()
    if expression := getattr(job, "cron", None):
        return listing(_task(job), words.calendar(expression, time.tzname[0]), due_at)
    return listing(_task(job), words.every(job.interval), due_at, every_s=job.interval)
