"""`headway run`: a command as a supervised run."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from headway.sdk.client import Refused
from headway.sdk.cron import inheritance, own_schedule, progress
from headway.sdk.cron.job import Job, Remains
from headway.sdk.cron.output import Output
from headway.sdk.cron.run import Run, Skipped
from headway.sdk.cron.statuses import say_signal

TERM_WAIT = 5.0
"""What a command that has timed out gets between SIGTERM and SIGKILL."""
ORPHAN_WAIT = 0.5
"""The same for what is left of a command that a signal has ended."""
REFUSED, TIMED_OUT, FENCED, NOT_RUNNABLE, NOT_FOUND = 3, 124, 125, 126, 127


def warn(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"headway: {message}\n".encode(errors="replace"))


def run_command(
    name: str,
    command: Sequence[str],
    *,
    unreachable: str | None = None,
    slot: float | None = None,
    per_host: bool = False,
    overlap: str | None = None,
    ok_status: Sequence[int] = (),
    failure_file: bool = False,
    log: Sequence[str] = (),
    not_due: bool = False,
    schedule: str | None = None,
    every: str | None = None,
    timezone: str | None = None,
) -> int:
    """Return the status to exit with."""
    descriptors, signals = inheritance.Descriptors(), inheritance.SignalState()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Cron would mail a warning, on a day when the job itself has nothing to say.
    run = Run(
        name,
        (lambda _: None) if not_due else warn,
        per_host=per_host,
        may_overlap=overlap == "allow",
        unreachable=unreachable,
        slot=slot,
        declared=own_schedule.declared(schedule, every, timezone),
    )
    if not_due:
        run.pass_slot()
        return 0
    try:
        # Cron would mail any word of a wait, even if the job then ran as usual.
        run.begin(announce_wait=os.isatty(2))
    except Skipped as skipped:
        warn(f"{name}: skipped: {skipped}")
        return REFUSED if isinstance(run.fault, Refused) else 0
    output, progress_file = Output(run.output_setting, log), progress.ProgressFile(run.progress)
    about = {
        b"HEADWAY_CRON": name.encode(),
        b"HEADWAY_RUN_ID": run.id.encode(),
        b"HEADWAY_FENCE": b"%d" % run.fence,
        b"HEADWAY_PROGRESS": os.fsencode(progress_file.path),
    }
    files = [progress_file.path]
    if failure_file:
        files.append(progress.ProgressFile(lambda _: None).path)
        about[b"HEADWAY_FAILURE"] = os.fsencode(files[1])
    job = Job(Remains(run.id, run.describe(), files, output.sources()), signals)
    try:
        job.start(command, inheritance.environment() | about, output.streams)
    except OSError as error:
        job.release()
        _remove(files)
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        reason = f"cannot run {command[0]}: {error.strerror}"
        warn(f"{name}: {reason}")
        run.finish("failed", exit_code=status, reason=reason)
        return status
    output.started()
    descriptors.leave_to_job(but=set(output.streams))
    run.watch(job.interrupt, progress_file.poll, output=output.so_far)
    status = _see_out(job, run)
    progress_file.poll()
    failure = _first_failure(files[1]) if failure_file else None
    _remove(files)
    job.release()
    status = _report(run, status, failure, ok_status, output.tail())
    job.stop_catching_signals()
    output.wait()
    return status


def _see_out(job: Job, run: Run) -> int:
    status = job.wait()
    # The cron is about to be free, so nothing of a run that was cut short may go on.
    if run.stop:
        # One that has been replaced gets no time to clean up what is now the new run's.
        return job.end(TERM_WAIT if run.stop.state == "timed_out" else 0)
    return job.end(ORPHAN_WAIT) if status is None or status < 0 else status


def _remove(files: Sequence[str]) -> None:
    for path in files:
        progress.remove(path)


def _first_failure(path: str) -> int | None:
    """The status that a step of the command has written, as its shell would not pass it on."""
    with suppress(OSError), Path(path).open("rb") as file:
        if words := file.read(100).split():
            return int(words[0]) % 256 if words[0].isdigit() else 1
    return None


def _report(run: Run, ending: int, failure: int | None, ok: Sequence[int], output: str) -> int:
    """`ending` is negative for a signal."""
    status = 128 - ending if ending < 0 else ending
    if ending < 0 and status not in ok:
        reason = f"ended by {say_signal(-ending)}"
        run.finish("killed", exit_code=status, reason=reason, output=output)
    else:
        state = "failed" if failure or status not in (0, *ok) else "succeeded"
        run.finish(state, exit_code=failure or status, output=output)
    if not run.stop:
        return status
    warn(f"{run.name}: stopped: {run.stop.reason}")
    return TIMED_OUT if run.stop.state == "timed_out" else FENCED
