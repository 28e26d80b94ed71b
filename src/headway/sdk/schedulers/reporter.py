"""One scheduler's entries and news, and the thread that reports them once a second.

The scheduler's own loop says when it last ran and when it means to wake. The thread only passes
that on, so a loop that is frozen shows even while the process lives.
"""

import json
import math
import os
import re
import socket
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from logging import INFO, WARNING

from headway.sdk import guard, native, wire
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.wire import Json

INTERVAL = 1.0
RELIST_S = 300.0
"""All entries are sent again this often, in case the server has lost a change."""
REFUSED_PAUSE_S = 15.0
TIMEOUT = 10.0
PATIENCE = 0.5
"""The longest that a scheduler waits for the server as it stops."""
MAX_ENTRIES = 20_000
MAX_NEWS = 10_000
LATEST = 9e10
"""A later instant is never reached, and the server would refuse it."""
SHARE = 0.002
"""The most of a core that goes to reading a whole schedule again."""


def scheduler_name(default: str) -> str:
    name = os.environ.get("HEADWAY_SCHEDULER", "").strip() or default
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).lstrip("-_.")[:100] or "scheduler"


def entry_key(name: object) -> str:
    return wire.name(name)


def listing(task: object, words: str, due_at: float | None, **facts: object) -> Json:
    due_at = round(due_at, 3) if due_at is not None and 0 < due_at < LATEST else None
    said = {key: value for key, value in facts.items() if value}
    return {"task": wire.name(task), "words": wire.name(words), "due_at": due_at, **said}


class Budget:
    """Spaces out a piece of work, so that it takes no more than its share of a core."""

    def __init__(self, least_s: float) -> None:
        self._least_s, self._next_at = least_s, 0.0

    def run(self, work: Callable[[], object]) -> bool:
        """Returns whether it was time to."""
        if time.monotonic() < self._next_at:
            return False
        began = time.thread_time()
        try:
            work()
        finally:
            pause = max(self._least_s, (time.thread_time() - began) / SHARE)
            self._next_at = time.monotonic() + pause
        return True


class SchedulerReporter(native.Locked):
    def __init__(self, name: str, kind: str, system: str = "") -> None:
        super().__init__()
        self.name, self.host = name, wire.name(socket.gethostname())
        source = wire.name(os.environ.get("HEADWAY_SOURCE", "").strip()) or None
        self._header = {"name": name, "kind": kind, "system": system, "source": source}
        self.entries: dict[str, Json] = {}
        """By key. Only the methods here change it."""
        self._changed: set[str] = set()
        self._has_all = False
        self._relist_at = 0.0
        self._news: deque[Json] = deque(maxlen=MAX_NEWS)
        self._running: dict[str, Json] = {}
        self._state = "running"
        self._wake_at = time.time()
        self._looped_at: float | None = None
        self._pid = 0
        self._process = ""
        self._thread: native.Thread | None = None
        self._wake = native.Event()
        self._is_failing = False

    # What the scheduler's loop says.

    def awake(self) -> None:
        self._wake_at, self._state = time.time(), "running"
        if self._pid != os.getpid():
            self._start()
        if guard.untold:
            guard.tell_untold()

    def asleep(self, seconds: float | None) -> None:
        """The loop has sent what was due. With None, it sleeps until it is woken."""
        now = time.time()
        self._looped_at, self._wake_at = now, now + (math.inf if seconds is None else seconds)

    def woken(self) -> None:
        self._wake_at = min(self._wake_at, time.time())

    def paused(self) -> None:
        self.woken()
        self._state = "paused"

    def stopped(self) -> None:
        thread = self._thread
        if self._pid == os.getpid() and thread:
            self.woken()
            self._state, self._thread, self._pid = "stopped", None, 0
            self._wake.set()
            thread.join(PATIENCE / 5 if self._is_failing else PATIENCE)

    # Its entries and runs.

    def put(self, key: str, entry: Json | None) -> None:
        """None removes it."""
        with self._lock:
            if self.entries.get(key) == entry:
                return
            if entry is None:
                del self.entries[key]
            elif key in self.entries or len(self.entries) < MAX_ENTRIES:
                self.entries[key] = entry
            if len(self._changed) < MAX_ENTRIES:
                self._changed.add(key)
            else:
                self._relist_at = 0.0

    def put_all(self, entries: Mapping[str, Json]) -> None:
        with self._lock:
            for key in self.entries.keys() - entries.keys():
                self.put(key, None)
            for key, entry in entries.items():
                self.put(key, entry)
            self._has_all = True

    def tell(self, key: str, run_id: str, event: str, **fields: object) -> None:
        news = {"scheduler": self.name, "entry": key, "id": run_id, "event": event}
        with self._lock:
            # The entry goes with it, as a one-off may be gone by the time of the report.
            told = {**news, "at": time.time(), **fields, "listed": self.entries.get(key)}
            self._news.append(told)
            if event == "started" and len(self._running) < wire.MAX_RUNNING:
                self._running[run_id] = told
            elif event != "sent":
                self._running.pop(run_id, None)

    def _start(self) -> None:
        """In the process that runs the loop, which may be a fork of the one that made this."""
        self._pid, self._process, self._relist_at = os.getpid(), os.urandom(8).hex(), 0.0
        self._wake = native.Event()
        thread = self._thread = native.Thread(lambda: self._work(client, thread))
        client = Client()
        with suppress(RuntimeError):  # There are too many threads, or Python is exiting.
            thread.start()

    def _work(self, client: Client, thread: native.Thread) -> None:
        wake, pause, is_last = self._wake, INTERVAL / 5, False
        while not is_last:
            wake.wait(pause)
            is_last, pause = self._thread is not thread, INTERVAL
            try:
                pause = self._report(client)
            except Exception:
                guard.log_fault()
        client.close()

    def _report(self, client: Client) -> float:
        """Returns how long to wait for the next."""
        with self._lock:
            changed, news = self._changed, list(self._news)
            self._changed = set()
            self._news.clear()
            report = self._draft(changed, news)
        try:
            body = json.dumps(report, separators=(",", ":")).encode()
            reply = client.request("POST", "/api/v1/schedulers", body, TIMEOUT)
        except (Refused, Unreachable) as error:
            if not self._is_failing:
                guard.tell(WARNING, "Cannot report to Headway (%s). Jobs are sent as usual.", error)
            self._is_failing = True
            is_refused = isinstance(error, Refused) and error.status in (400, 404, 409, 413)
            with self._lock:
                self._changed |= changed
                kept = [] if is_refused else news
                self._news = deque([*kept, *self._news], maxlen=MAX_NEWS)
            return REFUSED_PAUSE_S if is_refused else INTERVAL
        if self._is_failing:
            guard.tell(INFO, "Reporting to Headway again")
        self._is_failing = False
        if isinstance(reply, dict) and reply.get("send_all"):
            self._relist_at = 0.0
        elif report["is_whole"]:
            self._relist_at = time.monotonic() + RELIST_S
        return INTERVAL

    def _draft(self, changed: set[str], news: list[Json]) -> Json:
        now = time.time()
        # Not while the server is away: a long list would be encoded each second, in vain.
        is_probe = self._is_failing and len(changed) + len(news) + len(self.entries) > 200
        is_whole = self._has_all and time.monotonic() >= self._relist_at and not is_probe
        if is_probe:
            self._changed |= changed
            self._news.extend(news)
            changed.clear()
            news.clear()
        listed = {each["entry"]: each["listed"] for each in news if each["listed"]}
        keys = self.entries.keys() if is_whole else changed | listed.keys()
        listed |= {key: self.entries[key] for key in keys if key in self.entries}
        beats = [{**each, "at": now} for each in self._running.values()]
        runs = [{k: v for k, v in each.items() if k != "listed"} for each in (*news, *beats)]
        return {
            **self._header,
            "process": self._process,
            "host": self.host,
            "state": self._state,
            "sent_at": now,
            "going_at": min(now, self._wake_at),
            "looped_at": None if is_probe else self._looped_at,
            "is_whole": is_whole,
            "entries": [{"key": key, **entry} for key, entry in listed.items()][:MAX_ENTRIES],
            "removed": list((changed | listed.keys()) - self.entries.keys())[:MAX_ENTRIES],
            "runs": runs,
        }
