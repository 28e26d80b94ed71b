"""One process's counts for one queue system, and the thread that reports them."""

import atexit
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from logging import INFO, WARNING
from pathlib import Path
from typing import Protocol

from headway.sdk import guard, native, quarantine, state_file, wire
from headway.sdk.adoption import Adopter
from headway.sdk.draft import Draft, Event
from headway.sdk.guard import FAULTS, harmless, log_fault, missed_lately, tell
from headway.sdk.host import state_folder, takes_drills
from headway.sdk.report_sender import ReportSender
from headway.sdk.state_file import StateFile
from headway.sdk.wire import Json

INTERVAL = 1.0
PATIENCE = 0.5
"""The longest that a process waits for the server, as it starts or as it ends."""
KEPT_REPORTS = 10
"""How many undelivered reports the state file holds."""
STACKS, SAMPLES = 5, 100
"""How many of the oldest jobs have their stack sent, and how many are looked at."""


class Watched(Protocol):
    def sample(self, now: float, with_stack: bool) -> None: ...


class Reporter(native.Locked):
    def __init__(self, system: str, parent: str | None = None) -> None:
        super().__init__()  # The lock is reentrant, as a signal handler may publish a job.
        self.pid = os.getpid()
        self.process = (f"{parent}-" if parent else "") + os.urandom(8).hex()
        self.worker = ""
        self.numbers = count(1)
        self.runs: dict[int, Watched] = {}
        self.parent = parent
        self._unfollowed: str | None = None
        self._status: Callable[[], Json | None] = dict
        source = wire.name(os.environ.get("HEADWAY_SOURCE", "").strip()) or None
        now = time.monotonic()
        header = {"process": self.process, "seq": 0, "since": now, "system": system}
        header |= {"drills": True} if takes_drills() else {}
        if release := wire.name(os.environ.get("HEADWAY_RELEASE", "").strip()):
            header["release"] = release
        self._draft = Draft({**header, "source": source, "parent": parent}, now, time.time())
        self._sender = ReportSender(partial(quarantine.take, system))
        self._folder: Path | None = None
        self._file: StateFile | None = None
        self._adopter: Adopter | None = None
        self._find_folder()
        self._thread: native.Thread | None = None
        self._wake, self._flushed = native.Event(), native.Event()
        self._ended = self._last_flush = False

    def name_worker(self, worker: str) -> bool:
        """From now on this process reports even when idle, and its death is noticed.

        Returns False if it has a name already.
        """
        with self._lock:
            if self.worker:
                return False
            self.worker = self._draft.header["worker"] = wire.name(worker)
            self._find_folder()  # It may have published as root, and changed its user since.
            if self._folder:
                try:
                    self._file = StateFile(self._folder, self._draft)
                except OSError as error:
                    self._lose_file(error)
            return True

    def cannot_follow(self, reason: str | None) -> None:
        """Have each report say that this worker's jobs may go unreported, if there is a reason."""
        if reason and not self._unfollowed:
            self._unfollowed = wire.name(reason)
            tell(WARNING, "Headway's SDK cannot follow this worker's jobs: %s", reason)

    def ready(
        self,
        status: Callable[[], Json | None] = dict,
        was_stopped: Callable[[str], bool] = lambda job_id: False,
    ) -> None:
        """Report at once, as a worker's main process. `status` adds fields to each report."""
        self._status = status
        if self._adopter:
            self._adopter.was_stopped = was_stopped
            self._adopter.collect()
        self.report_soon()
        # The job that killed the last worker may be our first. If it always struck before the
        # thread had sent anything, nobody would ever hear of it, and we of no order to move it.
        if self._draft.header["system"] or (self._adopter and self._adopter.found_killer):
            self._flushed.wait(PATIENCE)
        guard.tell_untold()

    def record(self, event: str, *arguments: object) -> None:
        """Apply one of the draft's events."""
        with self._lock:
            if self._ended:
                return
            entry = (event, time.monotonic(), *arguments)
            self._draft.apply(entry)
            self._save(entry)
        if not self._thread:
            self.start()
        if guard.untold:
            guard.tell_untold()

    def report_soon(self) -> None:
        self._wake.set()
        self.start()

    def start(self) -> None:
        with self._lock:
            if self._thread:
                return
            self._thread = native.Thread(self._work)
        _end_at_exit(self)
        with suppress(RuntimeError):  # There are too many threads, or Python is exiting.
            self._thread.start()

    def seen_in_child(self, job_id: str) -> Json:
        """What a child last wrote about a job that it runs or ran; empty if nothing."""
        known = self._adopter.jobs_of_children() if self._adopter else ()
        jobs = [job for job in known if job["id"] == job_id]
        return max(jobs, key=lambda job: job["started_at"], default={})

    @harmless
    def end(self) -> None:
        if self.pid != os.getpid() or self._ended:
            return
        if self._adopter:
            self._adopter.collect()
        with self._lock:
            crashed = isinstance(getattr(sys, "last_value", None), Exception)
            self.record("describe", {"end": "died" if crashed else "goodbye", **self._doubt()})
            self._ended = True
            _reporters.pop((self.pid, self._draft.header["system"]), None)
            file, self._file = self._file, None
            if file and self.parent and state_file.in_use(file.path.with_stem(self.parent)):
                file.release()  # The parent delivers it, so that a short life costs no request.
                return
            if self.worker or self._draft.tallies:
                report = (self._draft.at, wire.encode(self._draft.report()))
                self._sender.add(report, file.path if file else None)
            self._last_flush = True
        self._wake.set()
        if self._thread and self._thread.is_alive():
            self._thread.join(PATIENCE / 5 if ReportSender.failing else PATIENCE)
        if file:
            file.release()
        guard.tell_untold()

    def _work(self) -> None:
        due = time.monotonic() + INTERVAL
        while not self._ended:
            self._wake.wait(max(0.0, due - time.monotonic()))
            self._wake.clear()
            due = time.monotonic() + INTERVAL
            try:
                if not self._ended:
                    self._report()
            except Exception:
                log_fault()
        with self._lock:  # Wait for `end` to finish with the sender.
            last_flush = self._last_flush
        if last_flush:
            self._sender.flush()
        self._sender.close()

    def _report(self) -> None:
        if self._adopter:
            self._adopter.collect()
        now = time.monotonic()
        for rank, run in enumerate(list(self.runs.values())[:SAMPLES]):
            try:
                run.sample(now, rank < STACKS)
            except FAULTS:
                log_fault()
        status = self._status() or {}
        self._cut(status | self._doubt())
        if self._sender.flush():
            self.record("delivered")
        self._flushed.set()

    def _cut(self, status: Json) -> None:
        with self._lock:
            if self._ended:
                return
            draft = self._draft
            draft.apply(("describe", time.monotonic(), status))
            if not self.worker and not draft.tallies:
                draft.header["since"] = draft.at
                return
            report = (draft.at, wire.encode(draft.report()))
            draft.begin_next(time.time())
            # Saved before it is sent, or a death in between would give one seq two contents.
            draft.unsent = [*draft.unsent, report][-KEPT_REPORTS:]
            self._save()
            self._sender.add(report)

    def _doubt(self) -> Json:
        return {"unfollowed": self._unfollowed or missed_lately()}

    def _absorb(self, child: Draft) -> None:
        self.record("absorb", child.tallies, child.moved_at)
        for news in child.scheduled.values():
            self.record("schedule", news)

    def _find_folder(self) -> None:
        try:
            folder = state_folder() if state_file.AVAILABLE else None
        except OSError as error:
            folder = None
            self._lose_file(error)
        if folder != self._folder:
            self._folder, self._adopter = folder, None
            if folder and not self.parent:
                self._adopter = Adopter(folder, self.process, self._sender, self._absorb)

    def _save(self, event: Event | None = None) -> None:
        try:
            if self._file and not (event and self._file.append(event)):
                self._file.rewrite(self._draft)
        except OSError as error:
            self._lose_file(error)

    def _lose_file(self, error: OSError) -> None:
        if error.errno is None:  # From the application's signal handler, as a time limit.
            raise error
        file, self._file = self._file, None
        if file:
            file.remove()
        if self.worker and not self.parent:
            tell(INFO, "Headway cannot name a job that kills this worker: %s", error)


# By process id, since some servers fork without running Python's fork hooks.
_reporters: dict[tuple[int, str], Reporter] = {}


def reporter(system: str, parent: str | None = None) -> Reporter:
    """This process's reporter for a queue system. A forked child gets a new, empty one."""
    key = (os.getpid(), system)
    found = _reporters.get(key)
    if found is None or (parent and not found.worker):
        if found:
            found.end()  # It has counted what a child published before it knew its parent.
        found = _reporters.setdefault(key, Reporter(system, parent))
    return found


def _end_at_exit(ending: Reporter) -> None:
    atexit.register(ending.end)
    # Children of multiprocessing leave through os._exit, but they do run these.
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, ending.end, exitpriority=-100)
