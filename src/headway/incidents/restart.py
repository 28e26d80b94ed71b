"""The `restart` remedy: runs the owner's command when a restart can help, and sparingly."""

import logging
import threading
import time
import zlib
from collections.abc import Sequence

from headway.engine.policy import spans_of
from headway.incidents.settings import RestartSettings
from headway.model.causes import row_of
from headway.model.durations import DAY_S
from headway.model.incidents import OpenIncident
from headway.model.limits import Limits
from headway.model.status import Finding
from headway.model.wording import counted
from headway.plumbing.shell import run_shell
from headway.store.database import Store, StoreError
from headway.store.incidents import records, restarts

log = logging.getLogger("headway")


def objection(incident: OpenIncident, finding: Finding, others: Sequence[Finding]) -> str | None:
    """Why a restart would do harm just now, if it would."""
    if other := finding.basis.busy_with:
        return f"Not restarted: the workers are busy with the queue {other}."
    if finding.basis.others_finish:
        return "Not restarted: the workers are finishing other jobs."
    for each in others:
        if each.cause == "dependency":
            return f"Not restarted: {each.subject} is failing, which a restart will not mend."
    if incident.withheld == "silenced":
        return "Not restarted: the queue is silenced."
    if incident.withheld == "drill":
        return "Not restarted: it is a drill without --notify."
    if incident.withheld == "observe":
        return 'Headway would have restarted the workers, but mode is "observe".'
    return None


class Restarter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[str, threading.Thread] = {}

    def consider(
        self,
        incident: OpenIncident,
        finding: Finding,
        others: Sequence[Finding],
        settings: RestartSettings,
        limits: Limits,
        now: float,
    ) -> None:
        """`finding` leads the queue's latest verdict, of which `others` are all the findings."""
        running = self._running.get(incident.target)
        is_due = row_of(finding.cause).restart_helps and finding.cause == incident.problem.cause
        if not is_due or finding.basis.quiet or (running and running.is_alive()):
            return
        command = zlib.crc32(settings.command.encode())
        with self._store.write() as db:
            past = restarts.past(db, incident.target, command, settings.max_per_day)
            if _must_wait(past, settings, limits, now):
                return
            if text := objection(incident, finding, others) or _capped(past, settings, now):
                if records.last_entry(db, incident.id, "restart") != records.storable(text):
                    records.add_entry(db, incident.id, "restart", text, now)
                return
            if not restarts.claim(self._store, db, incident.target, past.number + 1, command, now):
                return
            records.add_entry(db, incident.id, "restart", "Running the restart command.", now)
        # Only now, with the claim committed: a crash may lose a restart, but never repeats one.
        thread = threading.Thread(target=self._run, args=(incident, finding, settings), daemon=True)
        self._running[incident.target] = thread
        thread.start()

    def _run(self, incident: OpenIncident, finding: Finding, settings: RestartSettings) -> None:
        details = _details(incident, finding)
        outcome = run_shell(settings.command, details, settings.timeout) or "succeeded"
        log.info("the restart command of %r %s", incident.target, outcome)
        try:
            with self._store.write() as db:
                text = f"The restart command {outcome}."
                records.add_entry(db, incident.id, "restart", text, time.time())
        except StoreError as error:
            log.warning("%s", error)


def _must_wait(past: restarts.Past, settings: RestartSettings, limits: Limits, now: float) -> bool:
    if past.times and now - past.times[0] < settings.cooldown:
        return True
    # Queues with the same command may well share the workers that it has just restarted.
    respite = min(settings.cooldown, spans_of(limits).sustained)
    return past.shared_at is not None and now - past.shared_at < respite


def _capped(past: restarts.Past, settings: RestartSettings, now: float) -> str | None:
    if sum(now - at < DAY_S for at in past.times) < settings.max_per_day:
        return None
    return f"Not restarted: the cap of {counted(settings.max_per_day, 'restart')} a day is used up."


def _details(incident: OpenIncident, finding: Finding) -> dict[str, str]:
    details = {
        "HEADWAY_QUEUE": incident.target,
        "HEADWAY_INCIDENT": incident.id,
        "HEADWAY_CAUSE": finding.cause,
        "HEADWAY_SUBJECT": finding.subject,
        "HEADWAY_WORKER": finding.basis.worker,
        "HEADWAY_SUMMARY": finding.summary,
    }
    return {name: records.storable(str(value or "")) for name, value in details.items()}
