"""Which of a queue's workers live, what they run, and what the dead ones left behind."""

from collections.abc import Iterator

from msgspec import Struct, structs

from headway.engine import policy
from headway.engine.observe.registry import QueueReports
from headway.engine.policy import Spans
from headway.model.processes import Process
from headway.model.readings import Job
from headway.model.samples import StuckWorker


class Departure(Struct, frozen=True):
    """A process that has ended or fallen silent."""

    process: Process
    known_at: float
    jobs: list[Job]


class Workers:
    def __init__(self, queue: str, reports: QueueReports, spans: Spans, now: float) -> None:
        self._queue = queue
        self._reports = reports
        self._silence = spans.silence
        self._now = now
        self.present: list[Process] = []
        self.departed: list[Departure] = []
        for process in reports.processes:
            known_at = self._gone_at(process)
            if known_at is None:
                self.present.append(process)
            else:
                self.departed.append(Departure(process, known_at, list(self._jobs(process))))
        self.live = [process for process in self.present if process.report.parent is None]
        """The main process of each live worker."""
        self.unfollowed = {
            main.report.worker: process.report.unfollowed
            for main in self.live
            for process in self._family(main)
            if process.report.unfollowed
        }
        """Why the SDK cannot follow a live worker's jobs, by its name."""
        self.running = sorted(
            (job for process in self.present for job in self._jobs(process)),
            key=lambda job: job.since or 0,
        )

    @property
    def left(self) -> list[Process]:
        """The main processes of the workers that are gone, the latest last."""
        mains = [each.process for each in self.departed if each.process.report.parent is None]
        return sorted(mains, key=lambda process: process.heard_at)

    @property
    def gone_names(self) -> set[str]:
        if not self.departed:
            return set()
        return {p.report.worker for p in self.left} - {p.report.worker for p in self.live}

    @property
    def crashed_at(self) -> float | None:
        """When a worker last went without a goodbye."""
        return max((p.heard_at for p in self.left if p.report.end != "goodbye"), default=None)

    @property
    def slots(self) -> int | None:
        slots = [process.report.slots for process in self.live]
        return sum(filter(None, slots)) if slots and None not in slots else None

    def holds(self) -> set[str] | None:
        """The jobs that live workers have prefetched or run; None if one of them cannot say."""
        lists = [process.report.holds for process in self.live]
        if self.unfollowed or None in lists:
            return None
        return {job for ids in lists for job in ids or ()}

    def stuck(self) -> Iterator[StuckWorker]:
        for main in filter(self._is_fresh, self.live):
            family = self._family(main)
            since = max(process.active_at + self._unheard_s(process) for process in family)
            if self._now - since < policy.FRESH_S or main.report.worker in self.unfollowed:
                continue
            if main.report.excused:
                continue
            seen = sum(len(p.report.running) for p in family if self._is_fresh(p))
            if not seen and (main.report.holds or any(p.report.running for p in family)):
                yield StuckWorker(main.report.worker, since, frozen=True)
            elif seen >= max(policy.STUCK_WORKER_JOBS, main.report.slots or 0):
                yield StuckWorker(main.report.worker, since, frozen=False)

    def is_idle(self, main: Process, since: float) -> bool:
        """It has no job of any queue, and has run none since an instant."""
        report = main.report
        if report.holds or report.excused or report.worker in self.unfollowed:
            return False
        has_run = any(each.report.running or each.ran_at > since for each in self._family(main))
        return not has_run and self._is_fresh(main)

    def throttled(self) -> set[str]:
        return {task for main in self.live for task in main.report.throttled}

    def holder_of(self, job_id: str) -> str | None:
        return next((p.report.worker for p in self.live if job_id in (p.report.holds or ())), None)

    def busy_with(self) -> str | None:
        """Another queue whose jobs the live workers are running."""
        shared = [main for main in self.live if len(main.queues) > 1]
        for process in (member for main in shared for member in self._family(main)):
            for job in process.report.running:
                if job.queue != self._queue and self._is_fresh(process):
                    return job.queue
        return None

    def _family(self, main: Process) -> list[Process]:
        return [main, *self._reports.children.get(main.report.process, ())]

    def _gone_at(self, process: Process) -> float | None:
        """When it became known that the process is gone; None while it lives."""
        if process.report.end:
            return process.taken_at
        signs = [process.heard_at, self._reports.hearing_since]
        # A silent child of a live worker is frozen, not gone.
        if parent := self._reports.everyone.get(process.report.parent or ""):
            signs.append(parent.heard_at)
        deadline = max(signs) + self._silence
        return deadline if deadline <= self._now else None

    def _is_fresh(self, process: Process) -> bool:
        return self._now - max(process.heard_at, self._reports.hearing_since) < policy.FRESH_S

    def _unheard_s(self, process: Process) -> float:
        """How old a process's last word is, if only because the monitor could not hear it.

        Its jobs may have ended long ago, so that time does not count against them.
        """
        since = self._reports.hearing_since
        if process.report.end or process.heard_at >= since or self._now >= since + self._silence:
            return 0.0
        return self._now - process.heard_at

    def _jobs(self, process: Process) -> Iterator[Job]:
        report, unheard_s = process.report, self._unheard_s(process)
        for running in report.running:
            if running.queue != self._queue:
                continue
            job = Job(
                running.id,
                "running",
                since=min(running.started_at + process.offset + unheard_s, self._now),
                attempts=running.attempt,
                task=running.task,
                worker=report.worker,
                dependency=running.dependency,
                stack=tuple(running.stack),
                at_least=unheard_s > 0,
                ref=running.ref,
            )
            if self._is_fresh(process) or report.end:
                yield job
            elif not self._disowned(process, job):
                yield structs.replace(job, dependency=None)

    def _disowned(self, process: Process, job: Job) -> bool:
        """The worker no longer has the job that its silent child was last running."""
        parent = self._reports.everyone.get(process.report.parent or "")
        holds = parent.report.holds if parent and self._is_fresh(parent) else None
        return holds is not None and job.id not in holds
