"""`headway run`: a command as a supervised run."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from headway.sdk.client import Refused
from headway.sdk.cron import inheritance, progress
from headway.sdk.cron.job import Job
from headway.sdk.cron.output import Output
from headway.sdk.cron.run import Run, Skipped

TERM_WAIT = 5.0
"""What a command that has timed out gets between SIGTERM and SIGKILL."""
ORPHAN_WAIT = 0.5
"""The same for what is left of a command that a signal has ended."""
REFUSED, TIMED_OUT, FENCED, NOT_RUNNABLE, NOT_FOUND = 3, 124, 125, 126, 127


def warn(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"headway: {message}\n".encode(errors="replace"))


def run_command(
    name: str, command: Sequence[str], *, unreachable: str | None = None, slot: float | None = None
) -> int:
    """Return the status to exit with."""
    descriptors, signals = inheritance.Descriptors(), inheritance.SignalState()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    run = Run(name, warn, unreachable=unreachable, slot=slot)
    try:
        # Cron would mail any word of a wait, even if the job then ran as usual.
        run.begin(announce_wait=os.isatty(2))
    except Skipped as skipped:
        warn(f"{name}: skipped: {skipped}")
        return REFUSED if isinstance(run.fault, Refused) else 0
    output, progress_file = Output(run.output_setting), progress.ProgressFile(run.progress)
    about = {
        b"HEADWAY_CRON": name.encode(),
        b"HEADWAY_RUN_ID": run.id.encode(),
        b"HEADWAY_FENCE": b"%d" % run.fence,
        b"HEADWAY_PROGRESS": os.fsencode(progress_file.path),
    }
    job = Job(run.id, progress_file.path, signals)
    try:
        job.start(command, inheritance.environment() | about, output.streams)
    except OSError as error:
        job.release()
        progress.remove(progress_file.path)
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        reason = f"cannot run {command[0]}: {error.strerror}"
        warn(f"{name}: {reason}")
        run.finish("failed", exit_code=status, reason=reason)
        return status
    output.started()
    descriptors.leave_to_job(but=set(output.streams))
    run.watch(job.interrupt, progress_file.poll)
    status = _see_out(job, run)
    progress_file.poll()
    progress.remove(progress_file.path)
    job.release()
    status = _report(run, status, output.tail())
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
