"""One run as its client sees it: leave to start, heartbeats, its own clocks, and the result."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.cron import local, outbox
from headway.sdk.cron.direct import DirectBeats
from headway.sdk.cron.protocol import runs_path

T = TypeVar("T")

START_WAIT = 1.5
FINISH_WAIT = 3.0
LAST_TRY = 0.2
"""For the result, if the server has not been answering."""
TICK = 0.2
SUPERSEDED = "it had been given up for dead, and a newer run has started"

_DEFAULT_TERMS: dict[str, Any] = {
    "beat_s": 25.0,
    "dead_after_s": 95.0,
    "max_runtime_s": None,
    "progress_timeout_s": None,
    "overlap": "skip",
    "unreachable": "run",
}


class Skipped(Exception):
    """The run did not start, usually because the previous one is still going."""


class Stop(NamedTuple):
    state: str
    reason: str


def clock() -> float:
    """Steady and, where the system can, still going while the host is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Run:
    def __init__(
        self,
        name: str,
        warn: Callable[[str], None],
        *,
        unreachable: str | None = None,
        slot: float | None = None,
    ) -> None:
        self.name = name
        self.id = os.urandom(16).hex()
        self.fence = 0
        """0 until the server has given one."""
        self.stop: Stop | None = None
        self.fault: Unreachable | Refused | None = None
        """Why the last request got nowhere."""
        self._warn = warn
        self._unreachable = unreachable
        self._origin = {"host": _sendable(socket.gethostname()), "slot": slot}
        self._terms = _DEFAULT_TERMS
        self._lock = local.HostLock(name)
        self._ended = threading.Event()
        self._stopping = threading.Lock()
        self._known = False  # To the server.
        self._written_off = False
        self._progress: str | None = None
        self._began_at = self._progress_at = self._heard_at = clock()

    def begin(self) -> None:
        """Return once the job may run. Raises Skipped."""
        try:
            reply = _within(START_WAIT, self._ask_leave)
        except (Unreachable, Refused) as fault:
            self.fault = fault
            self._begin_alone()
        else:
            if reply["state"] != "running":
                raise Skipped(reply["reason"])
            self._accept(reply)
            with suppress(OSError):
                self._lock.take(alone=False)
        self._began_at = self._progress_at = self._heard_at = clock()

    def _ask_leave(self, client: Client) -> dict[str, Any]:
        # Until it has the last run's result, the server takes that run for live.
        with suppress(Unreachable, Refused):
            outbox.deliver(client, outbox.waiting(self.name), seconds=START_WAIT / 3)
        return self._post(client, "", {"id": self.id, **self._origin}, START_WAIT)

    def _begin_alone(self) -> None:
        self._terms = _DEFAULT_TERMS | local.recall_terms(self.name)
        refused = isinstance(self.fault, Refused)
        why = f"Headway {'refused the start' if refused else 'cannot be reached'} ({self.fault})"
        if (self._unreachable or self._terms["unreachable"]) == "skip":
            self._skip(f'{why}, and unreachable is "skip"')
        try:
            if not self._lock.take(alone=self._terms["overlap"] == "skip"):
                self._skip(f"{why}, and another run is going on this host")
        except OSError as error:
            why += f", and there is no local lock ({error})"
        self._warn(f"{self.name}: {why}; the job runs all the same")

    def _skip(self, reason: str) -> None:
        self._began_at = clock()
        self.finish("skipped", reason=reason)
        raise Skipped(reason)

    def _accept(self, reply: dict[str, Any]) -> None:
        self._known, self.fence = True, reply.get("fence") or 0
        self._terms = {key: reply.get(key, default) for key, default in _DEFAULT_TERMS.items()}
        local.remember_terms(self.name, self._terms)

    def watch(
        self, on_stop: Callable[[Stop], None], poll: Callable[[], None] | None = None
    ) -> None:
        """Beat until `finish`. `on_stop` is called once, from another thread, to end the job."""
        self._on_stop = on_stop
        threading.Thread(target=self._watch, args=[poll], name="headway-cron", daemon=True).start()
        if url := os.environ.get("HEADWAY_REDIS_URL", "").strip():
            threading.Thread(target=self._beat_directly, args=[url], daemon=True).start()

    def progress(self, text: str) -> None:
        self._progress, self._progress_at = _sendable(text[:200]) or self._progress, clock()

    def _watch(self, poll: Callable[[], None] | None) -> None:
        # The start was the first beat.
        due = clock() + (self._terms["beat_s"] if self._known else self._retry_after())
        told = None
        with closing(Client()) as client:
            while not self._ended.wait(min(TICK, due - clock())):
                if poll:
                    poll()
                self._check_clocks()
                if (now := clock()) >= due:
                    progress = self._progress
                    if self._beat(client, None if progress == told else progress):
                        told, due = progress, now + self._terms["beat_s"]
                    else:
                        due = now + self._retry_after()

    def _retry_after(self) -> float:
        return min(float(self._terms["beat_s"]) / 4, 1.0)

    def _timeout(self) -> float:
        return min(float(self._terms["dead_after_s"]) / 3, 5.0)

    def _check_clocks(self) -> None:
        longest, idle = self._terms["max_runtime_s"], self._terms["progress_timeout_s"]
        if longest and clock() - self._began_at > longest:
            self._order(Stop("timed_out", f"it ran for longer than max_runtime ({longest:g} s)"))
        elif idle and clock() - self._progress_at > idle:
            self._order(Stop("timed_out", f"no progress within progress_timeout ({idle:g} s)"))

    def _beat(self, client: Client, progress: str | None) -> bool:
        try:
            if not self._known:
                start = {"id": self.id, "started_ago_s": clock() - self._began_at, **self._origin}
                self._accept(self._post(client, "", start, self._timeout()))
            beat = {"progress": progress, "idle_s": max(0.0, clock() - self._progress_at)}
            orders = self._post(client, f"/{self.id}/beat", beat, self._timeout())
        except (Unreachable, Refused) as fault:
            if isinstance(fault, Refused) and fault.status == 404:
                self._known = False  # The server has a new store.
            elif isinstance(fault, Refused) and not isinstance(self.fault, Refused):
                self._warn(f"{self.name}: Headway refuses the heartbeats ({fault})")
            self.fault = fault
            return False
        self.fault, self._heard_at, self._written_off = None, clock(), orders["state"] == "killed"
        if orders.get("stop"):
            reason = SUPERSEDED if self._written_off else "Headway has timed it out"
            self._order(Stop(orders["state"], reason))
        return True

    def _beat_directly(self, url: str) -> None:
        """Beside the beats to the server, so that a wrong Redis cannot get a live run killed."""
        try:
            direct = DirectBeats(url, self.name, self.id, self._timeout())
        except (ImportError, ValueError):
            self._warn("HEADWAY_REDIS_URL needs redis-py and a redis:// URL; it is not used")
            return
        with closing(direct):
            pause = 0.0
            while not self._ended.wait(pause):
                self._written_off |= clock() - self._heard_at > self._terms["dead_after_s"]
                newest = direct.beat()
                pause = self._retry_after() if newest is None else self._terms["beat_s"]
                if newest is None:
                    continue
                self._heard_at = clock()
                exclusive = self._terms["overlap"] == "skip"
                if self._written_off and exclusive and newest > self.fence > 0:
                    self._order(Stop("killed", SUPERSEDED))

    def _order(self, stop: Stop) -> None:
        with self._stopping:
            if self.stop or self._ended.is_set():
                return
            self.stop = stop
        self._on_stop(stop)

    def _post(self, client: Client, tail: str, body: object, timeout: float) -> dict[str, Any]:
        reply = client.request("POST", runs_path(self.name) + tail, body, timeout)
        if not isinstance(reply, dict) or "state" not in reply:
            raise Unreachable("what answers at HEADWAY_URL is not Headway")
        return reply

    def finish(
        self, state: str, *, exit_code: int | None = None, reason: str = "", output: str = ""
    ) -> None:
        """Report the result, or keep it for later. An order to stop overrides `state`."""
        with self._stopping:
            self._ended.set()
        state, reason = self.stop or (state, reason)
        result = {
            "state": state,
            "exit_code": exit_code,
            "reason": _sendable(reason),
            "output": _sendable(output),
            "progress": self._progress,
            "took_s": clock() - self._began_at,
            **self._origin,
        }
        try:
            self._report(result)
        except OSError as error:
            self._warn(f"{self.name}: a result could not be kept for later delivery: {error}")
        finally:
            self._lock.release()

    def _report(self, result: dict[str, Any]) -> None:
        finished_at, wait = time.time(), LAST_TRY if self.fault else FINISH_WAIT
        try:
            _within(wait, lambda client: outbox.send(client, self.name, self.id, result, wait))
        except (Unreachable, Refused) as fault:
            outbox.keep(self.name, self.id, result, finished_at)
            if not self.fault:
                self._warn(f"{self.name}: the result is kept for later delivery ({fault})")
            if isinstance(fault, Unreachable):
                outbox.call_courier()
            return
        if paths := outbox.waiting():
            with suppress(Unreachable, Refused):
                _within(FINISH_WAIT, lambda client: outbox.deliver(client, paths, seconds=1))
            if outbox.waiting():
                outbox.call_courier()


def _within(seconds: float, talk: Callable[[Client], T]) -> T:
    """A socket's timeout covers neither a name lookup nor a reply that trickles in. This does."""
    client = Client()
    replies: list[T] = []
    faults: list[Exception] = [Unreachable(f"no answer within {seconds:g} s")]

    def attempt() -> None:
        with closing(client):
            try:
                replies.append(talk(client))
            except (Unreachable, Refused) as fault:
                faults.append(fault)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if not replies:
        raise faults[-1]
    return replies[0]


def _sendable(text: str) -> str:
    """Without lone surrogates, which the server's JSON parser refuses."""
    return text.encode(errors="replace").decode()
