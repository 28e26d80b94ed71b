"""One run as its client sees it: leave to start, heartbeats, its own clocks, and the result."""

import json
import os
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

from headway.sdk import native
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.cron import local, undelivered
from headway.sdk.cron.direct import DirectBeats
from headway.sdk.cron.protocol import LINE, runs_path

T = TypeVar("T")

START_WAIT = 1.5
FINISH_WAIT = 3.0
LAST_TRY = 0.2
"""For the result, if the server has not been answering."""
TICK = 0.2
FIRST_LOOK = 1.0
"""New output is sent after this, twice this and so on, until the first regular beat."""
SUPERSEDED = "it had been given up for dead, and a newer run has started"

_DEFAULT_TERMS: dict[str, Any] = {
    "beat_s": 25.0,
    "dead_after_s": 95.0,
    "max_runtime_s": None,
    "progress_timeout_s": None,
    "overlap": "skip",
    "per_host": False,
    "unreachable": "run",
    "output": "log",
}


class Skipped(Exception):
    """The run did not start, usually because the previous one is still going."""


class Stop(NamedTuple):
    state: str
    reason: str


def clock() -> float:
    """Steady and, where the system can, still going while the host is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Run(native.Locked):
    def __init__(
        self,
        name: str,
        warn: Callable[[str], None],
        *,
        unreachable: str | None = None,
        slot: float | None = None,
        per_host: bool = False,
        may_overlap: bool = False,
        declared: object = None,
        job_id: str | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.id = os.urandom(16).hex()
        self.fence = 0
        """0 until the server has given one."""
        self.stop: Stop | None = None
        self.fault: Unreachable | Refused | None = None
        """Why the last request got nowhere."""
        self._warn = warn
        self._unreachable = unreachable
        self._origin = {
            "host": _host(),
            "slot": slot,
            "per_host": per_host,
            "may_overlap": may_overlap,
            "declared": declared,
            "job_id": job_id,
        }
        self._terms = _DEFAULT_TERMS
        self._host_lock = local.HostLock(name)
        self._over = False
        self._ended = native.Event()
        self._known = False  # To the server.
        self._written_off = False
        self._progress: str | None = None
        self._began_at = self._progress_at = self._heard_at = clock()

    def describe(self) -> str:
        """All that another process on this host needs to speak for the run."""
        return json.dumps([self.name, self.id, self._origin, self._began_at])

    @classmethod
    def described(cls, description: str) -> "Run":
        name, *facts = json.loads(description)
        run = cls(name, lambda _: None)
        run.id, run._origin, run._began_at = facts
        return run

    @property
    def _is_exclusive(self) -> bool:
        return self._terms["overlap"] == "skip" and not self._origin["may_overlap"]

    @property
    def beat_s(self) -> float:
        return float(self._terms["beat_s"])

    @property
    def output_setting(self) -> str:
        return str(self._terms["output"])

    def begin(self, *, announce_wait: bool = False) -> None:
        """Return once the job may run. Raises Skipped."""
        try:
            reply = _within(START_WAIT, self._ask_first)
            if reply["state"] == "waiting":
                if announce_wait:
                    self._warn(f"{self.name}: waiting for a sign of life from another run")
                reply = self._wait_for_turn(reply)
        except (Unreachable, Refused) as fault:
            self.fault = fault
            self._begin_alone()
        else:
            if reply["state"] != "running":
                raise Skipped(reply["reason"])
            self._accept(reply)
            with suppress(OSError):
                self._host_lock.take(alone=False)
        self._began_at = self._progress_at = self._heard_at = clock()

    def abandon(self) -> None:
        """Stop waiting and beating. For any thread."""
        with self._lock:
            self._over = True
        self._ended.set()

    def _ask_first(self, client: Client) -> dict[str, Any]:
        # Until it has the last run's result, the server takes that run for live.
        with suppress(Unreachable, Refused):
            undelivered.deliver(client, undelivered.waiting(self.name), seconds=START_WAIT / 3)
        return self._ask(client, None, START_WAIT)

    def _ask(self, client: Client, since: float | None, timeout: float) -> dict[str, Any]:
        start = {"id": self.id, "can_wait": True, "waiting_since": since, **self._origin}
        return self._post(client, "", start, timeout)

    def _wait_for_turn(self, reply: dict[str, Any]) -> dict[str, Any]:
        """Ask again until the run that has the cron shows itself to be alive or dead."""
        self._take_terms(reply)
        since, answered_at = reply["waiting_since"], clock()
        while reply["state"] == "waiting":
            time.sleep(_retry_after(self.beat_s))
            if self._over:
                raise Skipped("it was cancelled while it waited")
            try:
                reply = _within(FINISH_WAIT, lambda client: self._ask(client, since, FINISH_WAIT))
                answered_at = clock()
            except Unreachable:
                # Another run may well be going, so a restart of Headway is sat out.
                if clock() - answered_at > self._terms["dead_after_s"]:
                    raise
        return reply

    def _begin_alone(self) -> None:
        if self._terms is _DEFAULT_TERMS:
            self._terms = _DEFAULT_TERMS | local.recall_terms(self.name)
        refused = isinstance(self.fault, Refused)
        why = f"Headway {'refused the start' if refused else 'cannot be reached'} ({self.fault})"
        if (self._unreachable or self._terms["unreachable"]) == "skip":
            self._skip(f'{why}, and unreachable is "skip"')
        try:
            if not self._host_lock.take(alone=self._is_exclusive):
                self._skip(f"{why}, and another run is going on this host")
        except OSError as error:
            why += f", and there is no local lock ({error})"
        self._warn(f"{self.name}: {why}; the job runs all the same")

    def _skip(self, reason: str) -> None:
        self._began_at = clock()
        self.finish("skipped", reason=reason)
        raise Skipped(reason)

    def pass_slot(self) -> None:
        """In place of a run: the job's own condition says that nothing is due."""
        self._origin["not_due"] = True
        self.finish("skipped", reason="nothing was due")

    def _accept(self, reply: dict[str, Any]) -> None:
        self._known, self.fence = True, reply.get("fence") or 0
        self._take_terms(reply)

    def _take_terms(self, reply: dict[str, Any]) -> None:
        self._terms = {key: reply.get(key, default) for key, default in _DEFAULT_TERMS.items()}
        local.remember_terms(self.name, self._terms)

    def watch(
        self,
        on_stop: Callable[[], None],
        on_tick: Callable[[], None] = lambda: None,
        on_beat: Callable[[], None] = lambda: None,
        output: Callable[[], str] = lambda: "",
    ) -> None:
        """Beat until `finish`. The calls come from another thread; `on_stop` is to end the job."""
        self._on_stop, self._output = on_stop, output
        try:
            client = Client()
            native.Thread(lambda: self._watch(client, on_tick, on_beat)).start()
            if direct := _direct_beats(self.name, self.id, self._timeout(), self._warn):
                native.Thread(lambda: self._beat_directly(direct)).start()
        except RuntimeError as error:
            self._warn(f"{self.name}: no heartbeats can be sent ({error})")

    def progress(self, text: str) -> None:
        self._progress, self._progress_at = _sendable(text[:LINE]) or self._progress, clock()

    def _watch(
        self, client: Client, on_tick: Callable[[], None], on_beat: Callable[[], None]
    ) -> None:
        # The start was the first beat.
        due = self._began_at + (self.beat_s if self._known else _retry_after(self.beat_s))
        told, sent, look_after = None, "", FIRST_LOOK
        with closing(client):
            while not self._ended.wait(min(TICK, due - clock())) and not self._over:
                on_tick()
                self._check_clocks()
                now = clock()
                if look_after < min(now - self._began_at, self.beat_s):
                    look_after *= 2
                    due = due if self._output() == sent else now
                if now >= due:
                    on_beat()
                    progress, output = self._progress, self._output()
                    news = (
                        None if progress == told else progress,
                        None if output == sent else output,
                    )
                    if self._beat(client, *news):
                        told, sent, due = progress, output, now + self.beat_s
                    else:
                        due = now + _retry_after(self.beat_s)

    def _timeout(self) -> float:
        return min(float(self._terms["dead_after_s"]) / 3, 5.0)

    def _check_clocks(self) -> None:
        longest, idle = self._terms["max_runtime_s"], self._terms["progress_timeout_s"]
        if longest and clock() - self._began_at > longest:
            self._order(Stop("timed_out", f"it ran for longer than max_runtime ({longest:g} s)"))
        elif idle and clock() - self._progress_at > idle:
            self._order(Stop("timed_out", f"no progress within progress_timeout ({idle:g} s)"))

    def _beat(self, client: Client, progress: str | None, output: str | None) -> bool:
        try:
            if not self._known:
                start = {"id": self.id, "started_ago_s": clock() - self._began_at, **self._origin}
                self._accept(self._post(client, "", start, self._timeout()))
            idle = max(0.0, clock() - self._progress_at)
            output = None if self.output_setting == "none" else output
            beat = {"progress": progress, "idle_s": idle, "output": output}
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
            replaced = self._written_off and orders["fence"] > self.fence
            timed_out = Stop("timed_out", "Headway has timed it out")
            self._order(Stop("killed", SUPERSEDED) if replaced else timed_out)
        return True

    def _beat_directly(self, direct: DirectBeats) -> None:
        """Beside the beats to the server, so that a wrong Redis cannot get a live run killed."""
        with closing(direct):
            pause = 0.0
            while not self._ended.wait(pause) and not self._over:
                self._written_off |= clock() - self._heard_at > self._terms["dead_after_s"]
                newest = direct.beat()
                pause = _retry_after(self.beat_s) if newest is None else self.beat_s
                if newest is None:
                    continue
                self._heard_at = clock()
                # Redis has the newest token of all hosts.
                exclusive = self._is_exclusive and not self._terms["per_host"]
                if self._written_off and exclusive and newest > self.fence > 0:
                    self._order(Stop("killed", SUPERSEDED))

    def _order(self, stop: Stop) -> None:
        with self._lock:
            if self.stop or self._over:
                return
            self.stop = stop
        self._on_stop()

    def _post(self, client: Client, tail: str, body: object, timeout: float) -> dict[str, Any]:
        reply = client.request("POST", runs_path(self.name) + tail, body, timeout)
        if not isinstance(reply, dict) or "state" not in reply:
            raise Unreachable("what answers at HEADWAY_URL is not Headway")
        return reply

    def finish(
        self,
        state: str,
        *,
        exit_code: int | None = None,
        reason: str = "",
        output: str = "",
        retry: object = None,
    ) -> None:
        """Report the result, or keep it for later. An order to stop overrides `state`."""
        self.abandon()
        state, reason = self.stop or (state, reason)
        result = {
            "state": state,
            "exit_code": exit_code,
            "reason": _sendable(reason),
            "output": "" if self.output_setting == "none" else _sendable(output),
            "progress": self._progress,
            "retry": retry,
            "took_s": clock() - self._began_at,
            **self._origin,
        }
        try:
            self._report(result)
        except OSError as error:
            self._warn(f"{self.name}: a result could not be kept for later delivery: {error}")
        finally:
            self._host_lock.release()

    def _report(self, result: dict[str, Any]) -> None:
        finished_at, wait = time.time(), LAST_TRY if self.fault else FINISH_WAIT
        try:
            _within(wait, lambda client: undelivered.send(client, self.name, self.id, result, wait))
        except (Unreachable, Refused) as fault:
            undelivered.keep(self.name, self.id, result, finished_at)
            if not self.fault:
                self._warn(f"{self.name}: the result is kept for later delivery ({fault})")
            if isinstance(fault, Unreachable):
                undelivered.call_courier()
            return
        if paths := undelivered.waiting():
            with suppress(Unreachable, Refused):
                _within(FINISH_WAIT, lambda client: undelivered.deliver(client, paths, seconds=1))
            if undelivered.waiting():
                undelivered.call_courier()


def beat_for(run: Run) -> bool:
    """Beat once for a run in another process, and return whether that was heard."""
    name, run_id, heard = run.name, run.id, False
    if direct := _direct_beats(name, run_id, START_WAIT, lambda _: None):
        with closing(direct):
            heard = direct.beat() is not None
    with closing(Client()) as client, suppress(Unreachable, Refused):
        try:
            client.request("POST", f"{runs_path(name)}/{run_id}/beat", {})
        except Refused:  # It may have begun while Headway could not be reached.
            start = {"id": run_id, "started_ago_s": clock() - run._began_at, **run._origin}
            client.request("POST", runs_path(name), start)
        heard = True
    return heard


def _direct_beats(
    name: str, run_id: str, timeout: float, warn: Callable[[str], None]
) -> DirectBeats | None:
    try:
        url = os.environ.get("HEADWAY_REDIS_URL", "").strip()
        return DirectBeats(url, name, run_id, timeout) if url else None
    except (ImportError, ValueError):
        warn("HEADWAY_REDIS_URL needs redis-py and a redis:// URL; it is not used")
        return None


def _retry_after(beat_s: float) -> float:
    return min(beat_s / 4, 1.0)


def _host() -> str:
    return _sendable(socket.gethostname())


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

    thread, deadline = native.Thread(attempt), clock() + seconds
    try:
        thread.start()
    except RuntimeError as error:
        raise Unreachable(str(error)) from None
    # A join would hold up every greenlet, and a patched sleep lets them run.
    while native.is_patched() and thread.is_alive() and clock() < deadline:
        time.sleep(0.005)
    thread.join(deadline - clock())
    if not replies:
        raise faults[-1]
    return replies[0]


def _sendable(text: str) -> str:
    """Without lone surrogates, which the server's JSON parser refuses."""
    return text.encode(errors="replace").decode()
