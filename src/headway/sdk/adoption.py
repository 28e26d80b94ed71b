"""Delivers what ended processes left in the state folder.

A child's `process` is its parent's, a dash and a part of its own. While the parent lives, it alone
adopts its children's files; so it may fold their counts into its own, and nobody sends them twice.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from headway.sdk import native, state_file, wire
from headway.sdk.draft import Draft
from headway.sdk.report_sender import MAX_AGE, ReportSender
from headway.sdk.wire import Json

REMEMBERED_JOBS = 100
FILES_PER_SECOND = 20
"""Every process looks at every file of its host, so on a crowded host each looks less often."""


class Adopter(native.Locked):
    def __init__(
        self, folder: Path, process: str, sender: ReportSender, absorb: Callable[[Draft], None]
    ) -> None:
        super().__init__()
        self._folder, self._process, self._sender, self._absorb = folder, process, sender, absorb
        self._next_round = 0.0
        self._cut_short: deque[Json] = deque(maxlen=REMEMBERED_JOBS)
        """A framework may notice that a child is gone only after its file has been delivered."""
        self.was_stopped: Callable[[str], bool] = lambda job_id: False
        """Whether somebody stopped that job on purpose, so that its child's end is no death."""
        self.found_killer = False
        """Whether it has come across a job whose process died under it."""

    def jobs_of_children(self) -> Iterator[Json]:
        """Those that children run, and those that the latest to end were running."""
        paths = filter(self._is_child, state_file.listed(self._folder))
        drafts = list(filter(None, map(state_file.read, paths)))
        yield from self._cut_short.copy()  # Read second, as a job is in here before its file goes.
        for draft in drafts:
            yield from draft.running.values()

    def collect(self) -> None:
        with self._lock:
            self._collect()

    def _collect(self) -> None:
        waiting = self._sender.files()
        paths = [path for path in state_file.listed(self._folder) if path not in waiting]
        ended = [path for path in paths if self._is_child(path) and not state_file.in_use(path)]
        strangers = [path for path in paths if not self._is_child(path)]
        if time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + len(strangers) / FILES_PER_SECOND
            ended += filter(_abandoned, strangers)
        drafts = [(state_file.read(path), path) for path in ended]
        for draft, path in sorted(drafts, key=lambda pair: pair[0].at if pair[0] else 0):
            if draft:
                self._adopt(draft, path)
            else:
                state_file.discard(path)

    def _is_child(self, path: Path) -> bool:
        return path.name.startswith(f"{self._process}-")

    def _adopt(self, draft: Draft, path: Path) -> None:
        header, now = draft.header, time.monotonic()
        if self._is_child(path):
            self._cut_short += [{**job, "ended_at": now} for job in draft.running.values()]
            self._excuse(draft)
            if header.get("end") == "goodbye" and header["seq"] == 0 and not draft.running:
                if state_file.discard(path):
                    self._absorb(draft)
                return
            draft.at = now  # It was there a moment ago, even if frozen and silent.
        elif not 0 <= now - draft.at <= MAX_AGE or abs(time.time() - draft.date) > 2 * MAX_AGE:
            # The date tells of a reboot, after which the steady clock starts again.
            state_file.discard(path)
            return
        if header.setdefault("end", "died") == "died" and draft.running:
            self.found_killer = True
        for report in draft.unsent:
            self._sender.add(report)
        # The file stays until the server has the report, since this process may die as well.
        self._sender.add((draft.at, wire.encode(draft.report())), path)

    def _excuse(self, draft: Draft) -> None:
        for number, job in list(draft.running.items()):
            if self.was_stopped(job["id"]):
                draft.forget(number)
                draft.header["end"] = "goodbye"


def _abandoned(path: Path) -> bool:
    parent, dash, _ = path.stem.partition("-")
    return not (dash and state_file.in_use(path.with_stem(parent))) and not state_file.in_use(path)
