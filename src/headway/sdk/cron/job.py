"""The wrapped command's process: it starts, and gets signals, as it would have in our place."""

import errno
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from headway.sdk.cron import family, inheritance, progress
from headway.sdk.cron.run import Run
from headway.sdk.cron.tail import Source, as_text, read_left

_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM VTALRM PROF IO PWR"
_FATAL = {
    *(int(getattr(signal, f"SIG{name}", signal.SIGTERM)) for name in _NAMES.split()),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
}
_SETTLE = 0.02
"""For a sender that signals processes one by one."""

# It echoes empty lines, and exits with the number of a signal that it gets. If it has been given
# the job's id and its input just ends, we have been killed, and it sees to it that the job is too,
# and reports that. systemd answers the death of a service's main process with SIGTERM to the rest.
# "headway" is not in this text, or `pkill -f headway` would seem to have signalled the job as well.
_WITNESS = f"""
for n in {" ".join(map(str, _FATAL))}; do trap "exit $n" $n; done
trap : PIPE
while read line; do case $line in "") echo;; *) job=$line;; esac; done
trap "" TERM
[ "$job" ] && exec "$PYTHON" -P -c "$CLEAR_UP" $job
"""


class Remains(NamedTuple):
    """What is to be dealt with if the wrapper is killed."""

    run_id: str
    description: str
    """From `Run.describe`."""
    files: list[str]
    """To remove."""
    output: list[Source]


class Job:
    def __init__(self, remains: Remains, signals: inheritance.SignalState) -> None:
        self._remains, self._signals = remains, signals
        self._woken, self._wake = os.pipe()
        for end in (self._woken, self._wake):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        # Ignored ones too: the job inherits that, but may then set a handler.
        self._handled = {*_FATAL, signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH}
        self._handled |= {signal.SIGTSTP} - signals.ignored
        for number in self._handled:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._handled)
        self._interrupted = False
        self._neighbour = _Witness({}, apart=False)
        self._guard = self._new_guard()

    def start(
        self, command: Sequence[str], env: Mapping[bytes, bytes], streams: Mapping[int, int]
    ) -> None:
        """`streams` replaces descriptors 1 and 2. Raises OSError."""

        def prepare() -> None:
            self._guard.tell(str(os.getpid()))
            self._signals.restore()

        def spawn(words: Sequence[str]) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                words,
                env=env,
                stdout=streams.get(1),
                stderr=streams.get(2),
                close_fds=False,
                restore_signals=False,
                start_new_session=leads,
                preexec_fn=prepare,
            )

        leads, early = _should_lead(command), self._received()
        try:
            self._process = spawn(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script without "#!", which a shell or `env` would run.
            self._process = spawn(["/bin/sh", "-c", 'exec "$0" "$@"', *command])
        self._family = family.Family(self._process.pid, os.getpgrp(), self._remains.run_id)
        for number in early:
            self._process.send_signal(number)

    def wait(self) -> int | None:
        """Pass signals on until the job ends, and return its status; None after `interrupt`."""
        while not self._has_ended() and not self._interrupted:
            select.select([self._woken], [], [])
            received = self._received()
            if not self._has_ended():
                time.sleep(_SETTLE)
                self._pass_on(received + self._received())
        return self._process.returncode

    def interrupt(self) -> None:
        """For any thread."""
        self._interrupted = True
        with suppress(OSError):
            os.write(self._wake, bytes([signal.SIGCHLD]))

    def end(self, grace: float) -> int:
        """End the job and all that it has started, and return its status."""
        self._family.end(grace)
        return self._process.wait()

    def release(self) -> None:
        """What the job has left in the background on purpose may live on."""
        self._neighbour.dismiss()
        self._guard.dismiss()

    def stop_catching_signals(self) -> None:
        for number in self._handled - self._signals.ignored:
            signal.signal(number, signal.SIG_DFL)

    def _received(self) -> list[int]:
        try:
            return [number for number in os.read(self._woken, 4096) if number != signal.SIGCHLD]
        except BlockingIOError:
            return []

    def _has_ended(self) -> bool:
        """As a container's first process we also inherit orphans, and must reap them."""
        ours = (self._process, self._neighbour.process, self._guard.process)
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                for process in ours:
                    if process and process.pid == child[0] and process.returncode is None:
                        process.returncode = os.waitstatus_to_exitcode(child[1])
        return self._process.returncode is not None

    def _pass_on(self, received: list[int]) -> None:
        """Give each signal to those who would have had it without us, and to none of them twice."""
        to_all, to_group = self._guard.ended_by(), self._neighbour.ended_by()
        for number in received:
            with suppress(OSError):
                job = self._process.pid
                shares_group = os.getpgid(job) == os.getpgrp()
                if number == signal.SIGTSTP:
                    # In a session of its own the job would take no notice of it.
                    os.kill(*((job, number) if shares_group else (-job, signal.SIGSTOP)))
                    os.kill(os.getpid(), signal.SIGSTOP)
                elif number == to_all or (number == to_group and shares_group):
                    continue
                elif number in (to_group, signal.SIGCONT) and not shares_group:
                    os.killpg(job, number)
                else:
                    os.kill(job, number)
        if to_group:
            self._neighbour = _Witness({}, apart=False)
        if to_all:
            self._guard = self._new_guard()
            self._guard.tell(str(self._process.pid))

    def _new_guard(self) -> "_Witness":
        facts = f"{os.getpgrp()}, {json.dumps(self._remains)!a}"
        code = f"import sys, {__name__} as job; job.clear_up(int(sys.argv[1]), {facts})"
        kept = [each for each, _ in self._remains.output if isinstance(each, int)]
        return _Witness({"PYTHON": sys.executable, "CLEAR_UP": code}, apart=True, kept=kept)


def clear_up(job: int, shared_group: int, facts: str) -> None:
    """After the wrapper was killed. The report frees the cron, so the job is ended before it."""
    remains = Remains(*json.loads(facts))
    family.Family(job, shared_group, remains.run_id).end(0)
    for path in remains.files:
        progress.remove(path)
    signal.signal(signal.SIGTERM, lambda *_: None)  # A courier would inherit SIG_IGN.
    output = as_text([read_left(*source) for source in remains.output])
    # The wrapper catches every other signal that anybody sends to end a process.
    reason = "headway run itself was killed, as by kill -9 (SIGKILL) or the out-of-memory killer"
    Run.described(remains.description).finish("killed", reason=reason, output=output)


def _should_lead(command: Sequence[str]) -> bool:
    """Whether the job gets a session of its own, rather than staying in our process group."""
    if not family.can_be_listed():
        return True  # Only its group can then tell which processes are the job's.
    # As a group's leader, `setsid` forks and reports success at once, and the run would be lost.
    if os.getpgrp() != os.getpid() or re.search(r"\bsetsid\b", " ".join(command)):
        return False
    # It would have led a group, as `kill -- -$$` needs. But keeping a terminal matters more.
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return True
    return False


class _Witness:
    """A small process that shows how widely a signal was sent, which the signal does not say.

    One in our process group gets what is sent to the group. One `apart` gets only what is sent to
    every process, as systemd does on a stop.
    """

    def __init__(self, env: dict[str, str], *, apart: bool, kept: Sequence[int] = ()) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):  # An image may have no shell.
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _WITNESS],
                bufsize=0,
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=apart,
                pass_fds=kept,
            )

    def tell(self, line: str) -> None:
        if self.process and self.process.stdin:
            with suppress(OSError):
                self.process.stdin.write(f"{line}\n".encode())

    def ended_by(self) -> int:
        """The signal that has ended it, or 0. It cannot answer while a signal waits for it."""
        if not (self.process and self.process.stdout):
            return 0
        self.tell("")
        answers = self.process.stdout
        if self.process.returncode is None and (
            not select.select([answers], [], [], 1)[0] or answers.read(4096)
        ):
            return 0
        return abs(self.process.wait())

    def dismiss(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
