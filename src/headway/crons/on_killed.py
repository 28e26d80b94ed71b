"""Runs `on_killed`, for applications that keep a "running" flag of their own."""

import logging
import threading

import sqlalchemy as sa

from headway.crons import outside_text
from headway.crons.ledger import Ledger
from headway.crons.settings import OnKilled
from headway.model.cron_runs import Run
from headway.model.databases import MYSQL, POSTGRES, SQLITE, driver_for
from headway.plumbing.database_urls import parse_database_url
from headway.plumbing.shell import run_shell
from headway.store.crons import survey
from headway.store.database import StoreError

log = logging.getLogger(__name__)

TIMEOUT = 60
AT_ONCE = 8

# The arguments that bound each driver's waits.
_LIMITS = {
    POSTGRES: {"connect_timeout": 10, "tcp_user_timeout": 1000 * TIMEOUT},
    MYSQL: {"connect_timeout": 10, "read_timeout": TIMEOUT},
    SQLITE: {"timeout": TIMEOUT},
}


class OnKilledRunner:
    """Each is claimed before it runs: twice could clear the flag of a newer run."""

    def __init__(self, ledger: Ledger) -> None:
        self._store = ledger.store
        self._actions = {
            name: cron.on_killed for name, cron in ledger.crons.items() if cron.on_killed
        }
        self._threads: list[threading.Thread] = []

    def start_due(self) -> bool:
        """Return whether more may be waiting for a free thread."""
        if not self._actions:
            return False
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        with self._store.write() as db:
            claimed = survey.claim_on_killed(db, list(self._actions), AT_ONCE - len(self._threads))
        for run in claimed:
            self._threads.append(threading.Thread(target=self._run, args=[run], daemon=True))
            self._threads[-1].start()
        return len(self._threads) == AT_ONCE

    def wait(self, seconds: float) -> None:
        for thread in self._threads:
            thread.join(seconds / len(self._threads))

    def _run(self, run: Run) -> None:
        action = self._actions[run.cron]
        fault = _run_command(action.command, run) if action.command else _run_sql(action)
        fault = outside_text.start_of(fault)
        level = logging.WARNING if fault else logging.INFO
        log.log(level, "%s: on_killed %s", run.cron, fault or "done")
        try:
            with self._store.write() as db:
                survey.note_on_killed(db, run, fault)
        except StoreError as error:
            log.warning("%s", error)


def _run_command(command: str, run: Run) -> str | None:
    about = {
        "HEADWAY_CRON": run.cron,
        "HEADWAY_RUN_ID": run.id,
        "HEADWAY_FENCE": str(run.fence or 0),
    }
    return run_shell(command, about, TIMEOUT)


def _run_sql(action: OnKilled) -> str | None:
    try:
        address = parse_database_url(action.url or "")
        driver = driver_for(action.url or "")
        assert driver, "the settings have checked it"
        engine = address.engine(_LIMITS[driver], poolclass=sa.NullPool)
        with engine.begin() as db:
            for setting in address.local_settings():
                db.exec_driver_sql(setting)
            if engine.dialect.name == "postgresql":
                db.exec_driver_sql(f"SET LOCAL statement_timeout = '{TIMEOUT}s'")
            # Without parameters, "%" and ":" in the statement stay as written.
            db.exec_driver_sql(action.sql or "", execution_options={"no_parameters": True})
    except (sa.exc.SQLAlchemyError, OSError, ValueError) as error:
        return "failed: " + str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return None
