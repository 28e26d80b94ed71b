"""`headway.cron`: a block or a function as a supervised run."""

import functools
import logging
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from headway.sdk import guard, native
from headway.sdk.cron import in_task, interrupts, local, own_schedule, stand_in
from headway.sdk.cron.block_output import BlockOutput
from headway.sdk.cron.protocol import NAME_RULE, TAIL, is_name
from headway.sdk.cron.run import Run, Skipped
from headway.sdk.cron.tail import Tail, as_text, spare_pipe
from headway.sdk.descriptors import Descriptor

F = TypeVar("F", bound=Callable[..., Any])

_current: ContextVar["RunningCron | None"] = ContextVar("headway_cron", default=None)


class Stopped(Exception):
    """Headway ended the block: it timed out, or a newer run has taken its place."""


def _warn(message: str) -> None:
    guard.tell(logging.WARNING, "%s", message)


class _StandIn:
    """The block's end of `stand_in`."""

    def __init__(self, run: Run) -> None:
        ends: list[int] = []
        copy: list[int] = []
        self._pid = 0
        self._write = native.unpatched("os", "write")
        try:
            # The reading end stays open here too, so that a write can never raise SIGPIPE.
            ends = [*os.pipe()]
            os.set_blocking(ends[1], False)
            copy = spare_pipe()
            script = Path(stand_in.__file__)
            folders = [script.parents[3], *(Path(each).absolute() for each in sys.path if each)]
            facts = [run.describe(), os.getpid(), run.beat_s, copy[0], *folders]
            started = subprocess.run(
                [local.python(), "-S", "-P", script, *map(str, facts)],
                cwd="/",
                stdin=ends[0],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                pass_fds=copy[:1],
            )
            self._pid = int(started.stdout)
        except (OSError, TypeError, ValueError) as error:  # gevent has no subprocess in a thread.
            guard.log.info("%s: heartbeats stop while the GIL is held (%s)", run.name, error)
        # Not sooner: gevent starts a process by `os.fork`, after which a Descriptor closes.
        self._ends = [Descriptor(end) for end in ends]
        self.tail = Tail(copy)

    def reassure(self) -> None:
        self._send(stand_in.BEATING)

    def dismiss(self) -> None:
        self._send(stand_in.OVER)
        self.tail.close()
        for end in self._ends:
            end.close()
        # A container's first process has inherited it, and would collect zombies.
        if self._pid and os.getpid() == 1:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)

    def _send(self, news: bytes) -> None:
        if self._pid and self._ends[1].is_ours():
            with suppress(OSError):
                self._write(self._ends[1].number, news)


class RunningCron:
    """What `with headway.cron(...) as run` gives."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._pid = os.getpid()
        self._inside = True
        self._outer = _current.get()
        self._stand_in = _StandIn(run)
        self._output = BlockOutput(run.output_setting, self._stand_in.tail)
        self._interrupter = interrupts.arm()
        _current.set(self)
        run.watch(self._interrupter.fire, on_beat=self._stand_in.reassure, output=self._written)

    @property
    def id(self) -> str:
        return self._run.id

    @property
    def fence(self) -> int:
        """Higher for each later run; 0 while the server has not been reached."""
        return self._run.fence

    def progress(self, text: object = "") -> None:
        """Say that the job is getting on, and optionally how far. It costs no request."""
        if self._run.stop and self._inside:
            raise interrupts.Interrupt
        self._run.progress(str(text))

    def _written(self) -> str:
        return as_text([self._output.tail.read()])

    def _leave(self) -> None:
        self._inside = False
        try:
            self._interrupter.disarm()
        except interrupts.Interrupt:
            self._interrupter.disarm()
        self._output.close()
        _current.set(self._outer)

    def _report(self, error: BaseException | None) -> None:
        if os.getpid() != self._pid:
            return  # A forked child is on its way out; the run is its parent's.
        self._stand_in.dismiss()
        guard.tell_untold()
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        if error is None or is_clean_exit or in_task.is_ignore(error):
            self._run.finish("succeeded", output=self._written())
        else:
            code = error.code if isinstance(error, SystemExit) else None
            finish = functools.partial(
                self._run.finish,
                "failed",
                exit_code=code % 256 if isinstance(code, int) else None,
                reason=type(error).__name__,
                output="".join([self._written(), *traceback.format_exception(error)])[-TAIL:],
            )
            if self._run.stop or not in_task.put_off(error, lambda retry: finish(retry=retry)):
                finish()
        if self._run.stop and not isinstance(error, KeyboardInterrupt):
            raise Stopped(f"{self._run.name}: {self._run.stop.reason}") from error


class cron:
    """Run a block or a function, sync or async, as one run of the cron `name`.

    Raises Skipped instead of starting while another run is going, and Stopped if Headway had to
    end it. `schedule` with `timezone`, or `every`, says when it is due, unless the config does.
    """

    Stopped = Stopped

    def __init__(
        self,
        name: str,
        *,
        unreachable: Literal["run", "skip"] | None = None,
        schedule: str | None = None,
        every: str | float | timedelta | None = None,
        timezone: str | tzinfo | None = None,
    ) -> None:
        if not isinstance(name, str) or not is_name(name):
            raise ValueError(f"{name!r} will not do: {NAME_RULE}")
        if unreachable not in (None, "run", "skip"):
            raise ValueError('unreachable must be "run" or "skip"')
        if schedule is not None and every is not None:
            raise ValueError("give schedule or every, not both")
        self._name = name
        self._declared = own_schedule.declared(schedule, every, timezone)
        self._unreachable = unreachable
        self._open: list[RunningCron] = []

    @staticmethod
    def progress(text: object = "") -> None:
        """`progress` of the run that the caller is in, for a decorated function."""
        if running := _current.get():
            running.progress(text)

    def _new_run(self) -> Run:
        return Run(
            self._name,
            _warn,
            unreachable=self._unreachable,
            declared=self._declared,
            job_id=in_task.entering(),
        )

    def __enter__(self) -> RunningCron:
        run = self._new_run()
        try:
            run.begin()
        except Skipped as skipped:
            raise in_task.skipped(skipped) from None
        self._open.append(running := RunningCron(run))
        return running

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leave()._report(error)

    async def __aenter__(self) -> RunningCron:
        import asyncio

        run = self._new_run()
        try:
            await asyncio.to_thread(run.begin)
        except asyncio.CancelledError:
            run.abandon()
            raise
        except Skipped as skipped:
            raise in_task.skipped(skipped) from None
        self._open.append(running := RunningCron(run))
        return running

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        import asyncio

        # Shielded, or a cancellation could leave the run beating for ever.
        loop = asyncio.get_running_loop()
        await asyncio.shield(loop.run_in_executor(None, self._leave()._report, error))

    def _leave(self) -> RunningCron:
        # One object may be entered by several threads or tasks at once.
        current = _current.get()
        running = current if current and current in self._open else self._open[-1]
        running._leave()
        self._open.remove(running)
        return running

    def __call__(self, function: F) -> F:
        import inspect

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator does its work after the call: use `with` inside it")

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            async with self:
                return await function(*args, **kwargs)

        @functools.wraps(function)
        def run_sync(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(F, run_async if inspect.iscoroutinefunction(function) else run_sync)
