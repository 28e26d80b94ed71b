"""Decides which jobs are quarantined, and tells diagnosis and the timeline of those that were."""

import logging
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from headway.diagnosis.situation import REPORTS_RESUME_S
from headway.incidents.desk import Desk
from headway.model.limits import Limits
from headway.model.quarantine import QUARANTINED, Order
from headway.model.readings import Job, QueueReading
from headway.model.status import QueueStatus, Verdicts

log = logging.getLogger("headway")

HOLD_POLLS = 2.5
"""How long a job must stay poison, so that an outage which is just beginning can show."""
_OUTAGES = ("dependency", "failing")


class Warden:
    def __init__(self, desk: Desk, limits_of: Callable[[str], Limits], now: float) -> None:
        self._desk, self._limits_of = desk, limits_of
        # Workers need a moment to find a monitor that has just started.
        self._trusted_from = now + REPORTS_RESUME_S
        self._named: dict[str, dict[str, tuple[Order, float]]] = {}
        """By queue id and job id: the order, and since when the job has been poison."""
        self._failing: dict[str, set[str | None]] = {}
        """By source, the dependencies that are down."""
        self._moved: dict[str, dict[str, float]] = {}
        self._lines: dict[tuple[str, str], float] = {}

    def orders(self, verdicts: Verdicts, now: float) -> list[Order]:
        findings = (finding for queue in verdicts.queues for finding in queue.findings)
        down = {finding.subject for finding in findings if finding.cause == "dependency"}
        self._failing[verdicts.source.name] = down
        due: list[Order] = []
        for queue in verdicts.queues:
            before, first = self._named.pop(queue.id, {}), max(now, self._trusted_from)
            for order in self._poison(queue):
                since = before[order.id][1] if order.id in before else first
                self._named.setdefault(queue.id, {})[order.id] = order, since
                if now - since >= HOLD_POLLS * self._limits_of(queue.id).poll:
                    due.append(order)
        return due

    def is_named(self, queue_id: str, job_id: str) -> bool:
        return job_id in self._named.get(queue_id, ())

    def moved(self, queue_id: str, job_id: str, now: float) -> None:
        named = self._named.get(queue_id, {}).pop(job_id, None)
        self._moved.setdefault(queue_id, {})[job_id] = now
        why = f" {named[0].reason}" if named else ""
        self.tell(queue_id, f"Job {job_id} was quarantined.{why} See `headway dead list`.", now)

    def amend(self, queue_id: str, reading: QueueReading, now: float) -> QueueReading:
        """Show a moved job as dead until its last failures are in, even if it is released at once.

        That closes its record, so that only new failures can make it poison again.
        """
        if not (moved := self._moved.pop(queue_id, None)):
            return reading
        self._moved[queue_id] = {
            job: at for job, at in moved.items() if now - at < REPORTS_RESUME_S
        }
        listed = {job.id for job in reading.jobs if job.state == "dead"}
        dead = {
            j: Job(j, "dead", at, error=QUARANTINED) for j, at in moved.items() if j not in listed
        }
        return replace(
            reading,
            jobs=(*(job for job in reading.jobs if job.id not in dead), *dead.values()),
            held=tuple(job for job in reading.held if job.id not in dead),
        )

    def tell(self, queue_id: str, text: str, now: float) -> None:
        log.warning("%r: %r", queue_id, text)
        self._lines[queue_id, text] = now

    def write_timeline(self, now: float) -> None:
        """An incident holds before it opens, so a line may have to wait for it."""
        for (queue_id, text), at in list(self._lines.items()):
            is_late = now - at > self._limits_of(queue_id).horizon
            if is_late or self._desk.note(queue_id, "quarantine", text, now):
                del self._lines[queue_id, text]

    def _poison(self, queue: QueueStatus) -> Iterator[Order]:
        limits = self._limits_of(queue.id)
        in_outage = any(finding.cause in _OUTAGES for finding in queue.findings)
        if not limits.quarantine or limits.mode == "observe" or in_outage:
            return
        for finding in queue.findings:
            job_id, evidence = finding.subject, finding.evidence
            # An id with "~" was made up by the SDK, and names nothing in the queue.
            if finding.cause != "poison" or not job_id or job_id.startswith("~"):
                continue
            is_excused = any(evidence.get("dependency", "") in d for d in self._failing.values())
            if not is_excused and job_id not in self._moved.get(queue.id, ()):
                attempts, kills = (evidence.get(key) for key in ("attempts", "workers_killed"))
                name = queue.id.partition("/")[2]
                yield Order(name, job_id, finding.summary, _count(attempts), _count(kills))


def _count(value: object) -> int:
    return value if isinstance(value, int) else 0
