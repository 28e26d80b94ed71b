"""Starts crons' commands on schedule. The ledger sees to it that one host gets each slot."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from headway.crons.settings import CronSettings
from headway.crons.slots import launch_after
from headway.sdk.cron import inheritance

log = logging.getLogger(__name__)

TICK = 0.2


class Scheduler:
    """Every cron must have a command, and a schedule or `every`."""

    def __init__(self, crons: Mapping[str, CronSettings], env: Mapping[str, str]) -> None:
        self._crons = crons
        self._env = {os.fsencode(key): os.fsencode(value) for key, value in env.items()}
        self._env |= inheritance.environment()
        self._runs: list[subprocess.Popen[bytes]] = []
        self._signals = 0

    def run(self) -> None:
        """Until SIGTERM or SIGINT, and then until the runs have ended. A second one ends them."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._signalled())
        due = {name: launch_after(cron, time.time()) for name, cron in self._crons.items()}
        log.info("scheduling %s", ", ".join(due))
        while not self._signals:
            for name, slot in due.items():
                if slot <= (now := time.time()):
                    slot = latest_slot(self._crons[name], slot, now)
                    self._launch(name, slot)
                    due[name] = launch_after(self._crons[name], slot)
            self._reap()
            time.sleep(max(0.0, min(TICK, min(due.values()) - time.time())))
        if self._reap():
            log.info("waiting for the runs that are going; signal again to end them")
        while self._reap():
            time.sleep(TICK)

    def _signalled(self) -> None:
        self._signals += 1
        if self._signals > 1:
            for run in self._runs:
                with suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGTERM)

    def _reap(self) -> bool:
        self._runs = [run for run in self._runs if run.poll() is None]
        return bool(self._runs)

    def _launch(self, name: str, slot: float) -> None:
        cron = self._crons[name]
        wrapper = [sys.executable, "-P", "-m", "headway", "run", name, f"--slot={slot}"]
        words = [*wrapper, f"--unreachable={cron.unreachable}", "--", "/bin/sh", "-c"]
        log.info("%s is due", name)
        try:
            # In a session of its own, out of reach of a Ctrl-C that is meant for the scheduler.
            run = subprocess.Popen(
                [*words, cron.command or ""],
                env=self._env,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            log.error("%s: cannot start: %s", name, error)
        else:
            self._runs.append(run)


def latest_slot(cron: CronSettings, slot: float, now: float) -> float:
    """After a pause, only the last of the slots that have passed is run."""
    if cron.every:
        slot = max(slot, launch_after(cron, now - 2 * cron.every))
    while (following := launch_after(cron, slot)) <= now:
        slot = following
    return slot
