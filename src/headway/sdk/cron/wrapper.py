"""`headway run`: a command as a supervised run."""

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from headway.sdk.client import Refused
from headway.sdk.cron import local
from headway.sdk.cron.output import Output
from headway.sdk.cron.run import Run, Skipped, Stop

TERM_WAIT = 5.0
"""What a command that has timed out gets between SIGTERM and SIGKILL."""
REFUSED, TIMED_OUT, FENCED, NOT_RUNNABLE, NOT_FOUND = 3, 124, 125, 126, 127

_PASSED_ON = [
    signal.Signals[f"SIG{name}"]
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "CONT", "TSTP")
]
# Reads the command's process group, then kills it unless it is told that all is well. Unlike
# PR_SET_PDEATHSIG, this reaches the command's own children.
_GUARD = 'read group && { read dismissed || kill -s KILL -- "-$group"; }'


def warn(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"headway: {message}\n".encode(errors="replace"))


def run_command(
    name: str, command: Sequence[str], *, unreachable: str | None = None, slot: float | None = None
) -> int:
    """Return the status to exit with."""
    _fill_standard_streams()
    # If it is left ignored, the command's status is lost and reads as 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    run = Run(name, warn, unreachable=unreachable, slot=slot)
    try:
        run.begin()
    except Skipped as skipped:
        warn(f"{name}: skipped: {skipped}")
        return REFUSED if isinstance(run.fault, Refused) else 0
    output, progress, group = Output(), _ProgressFile(run), _Group()
    about = {
        "HEADWAY_CRON": name,
        "HEADWAY_RUN_ID": run.id,
        "HEADWAY_FENCE": str(run.fence),
        "HEADWAY_PROGRESS": str(progress.path),
    }
    try:
        child = group.start(command, os.environ | about, output)
    except OSError as error:
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        reason = f"cannot run {command[0]}: {error.strerror}"
        warn(f"{name}: {reason}")
        run.finish("failed", exit_code=status, reason=reason)
        return status
    output.start()
    run.watch(group.stop, progress.poll)
    status = child.wait()
    if run.stop or status < 0:
        # The cron is about to be free, so nothing of this run may go on.
        if not run.stop:
            group.signal(signal.SIGTERM)
        output.wait(TERM_WAIT if run.stop else 0.5)
        group.signal(signal.SIGKILL)
    output.release()
    output.wait(0.5)
    progress.close()
    status = _report(run, status, output.tail())
    group.close()
    output.wait()
    return status


def _report(run: Run, status: int, output: str) -> int:
    if status < 0:
        reason = f"ended by signal {-status} ({signal.strsignal(-status)})"
        status = 128 - status
        run.finish("killed", exit_code=status, reason=reason, output=output)
    else:
        run.finish("failed" if status else "succeeded", exit_code=status, output=output)
    if not run.stop:
        return status
    warn(f"{run.name}: stopped: {run.stop.reason}")
    return TIMED_OUT if run.stop.state == "timed_out" else FENCED


def _fill_standard_streams() -> None:
    """After `>&-`, the next file that we open would become the command's output."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)


class _Group:
    """The command and all that it starts, as one process group that cannot outlive us."""

    def __init__(self) -> None:
        self._id = 0
        self._early: list[int] = []
        self._guard: subprocess.Popen[bytes] | None = None
        with suppress(OSError):  # An image may have no shell.
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        # What is ignored already, as under nohup, stays so for the command.
        self._handled = [n for n in _PASSED_ON if signal.getsignal(n) != signal.SIG_IGN]
        for number in self._handled:
            signal.signal(number, lambda number, _: self._pass_on(number))

    def start(
        self, command: Sequence[str], env: dict[str, str], output: Output
    ) -> subprocess.Popen[bytes]:
        # A session, since a mere group in the background could not read a terminal.
        child = subprocess.Popen(
            command,
            env=env,
            stdout=output.stdout,
            stderr=output.stderr,
            close_fds=False,
            start_new_session=True,
        )
        self._id = child.pid
        self._tell_guard(f"{child.pid}\n")
        for number in self._early:
            self._pass_on(number)
        return child

    def signal(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self._id, number)

    def stop(self, order: Stop) -> None:
        # A run that has been replaced gets no time to clean up what is now the new run's.
        if order.state == "killed":
            self.signal(signal.SIGKILL)
            return
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        timer = threading.Timer(TERM_WAIT, self.signal, [signal.SIGKILL])
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        """What the command has left in the background on purpose may live on."""
        self._tell_guard("\n")
        if self._guard:
            self._guard.communicate()
        for number in self._handled:
            signal.signal(number, signal.SIG_DFL)

    def _pass_on(self, number: int) -> None:
        if not self._id:
            self._early.append(number)
        elif number == signal.SIGTSTP:
            self.signal(signal.SIGSTOP)
            os.kill(os.getpid(), signal.SIGSTOP)
        else:
            self.signal(number)

    def _tell_guard(self, line: str) -> None:
        if self._guard and self._guard.stdin:
            with suppress(OSError):
                self._guard.stdin.write(line.encode())


class _ProgressFile:
    """The command reports progress by writing to this file, or by touching it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._seen: tuple[int, int] | None = None
        try:
            self.path = local.folder() / f"{run.name}.{run.id}.progress"
        except OSError:
            import tempfile

            self.path = Path(tempfile.gettempdir(), f"headway-{run.id}.progress")

    def poll(self) -> None:
        with suppress(OSError), self.path.open("rb") as file:
            found = os.fstat(file.fileno())
            if (found.st_mtime_ns, found.st_size) != self._seen:
                self._seen = (found.st_mtime_ns, found.st_size)
                file.seek(max(0, found.st_size - 1000))
                self._run.progress(
                    file.read(1000).decode(errors="replace").strip().rpartition("\n")[2]
                )

    def close(self) -> None:
        self.poll()
        with suppress(OSError):
            self.path.unlink()
