"""Decides which jobs are quarantined, and tells the engine and the timeline of those that were."""

import logging
from collections.abc import Callable, Iterable, Iterator

from headway.engine import policy
from headway.engine.arbitrate import failing_dependencies, is_in_outage
from headway.incidents.actions import IncidentActions
from headway.model.limits import Limits
from headway.model.quarantine import Order
from headway.model.status import QueueStatus, Verdicts
from headway.model.targets import Target

log = logging.getLogger("headway")


class Quarantiner:
    def __init__(
        self, actions: IncidentActions, limits_of: Callable[[str], Limits], now: float
    ) -> None:
        self._actions, self._limits_of = actions, limits_of
        # Workers need a moment to find a monitor that has just started.
        self._trusted_from = now + policy.REPORT_LAG_S
        self._named: dict[str, dict[str, tuple[Order, float]]] = {}
        """By queue id and job id: the order, and since when the job has been poison."""
        self._failing: dict[str, set[str]] = {}
        """By source, the dependencies that are down."""
        self._moved: dict[str, dict[str, float]] = {}
        self._lines: dict[tuple[str, str], float] = {}

    def orders(self, verdicts: Verdicts, now: float) -> list[Order]:
        self._failing[verdicts.source.name] = failing_dependencies(verdicts.queues)
        due: list[Order] = []
        for queue in verdicts.queues:
            before, first = self._named.pop(queue.id, {}), max(now, self._trusted_from)
            for order in self._poison(queue):
                since = before[order.id][1] if order.id in before else first
                self._named.setdefault(queue.id, {})[order.id] = order, since
                if now - since >= policy.QUARANTINE_POLLS * self._limits_of(queue.id).poll:
                    due.append(order)
        return due

    def is_named(self, queue_id: str, job_id: str) -> bool:
        return job_id in self._named.get(queue_id, ())

    def moved(self, queue_id: str, job_id: str, now: float) -> None:
        named = self._named.get(queue_id, {}).pop(job_id, None)
        self._moved.setdefault(queue_id, {})[job_id] = now
        why = f" {named[0].reason}" if named else ""
        self.tell(queue_id, f"Job {job_id} was quarantined.{why} See `headway dead list`.", now)

    def take_moved(self, queue_ids: Iterable[str], now: float) -> dict[str, dict[str, float]]:
        """The moved jobs of these queues, once and then until their last failures must be in."""
        moved = {each: self._moved.pop(each) for each in queue_ids if each in self._moved}
        for queue_id, jobs in moved.items():
            if recent := {job: at for job, at in jobs.items() if now - at < policy.REPORT_LAG_S}:
                self._moved[queue_id] = recent
        return moved

    def tell(self, queue_id: str, text: str, now: float) -> None:
        log.warning("%r: %r", queue_id, text)
        self._lines[queue_id, text] = now

    def write_timeline(self, now: float) -> None:
        """An incident holds before it opens, so a line may have to wait for it."""
        for (queue_id, text), at in list(self._lines.items()):
            is_late = now - at > policy.spans_of(self._limits_of(queue_id)).horizon
            if is_late or self._actions.note(queue_id, "quarantine", text, now):
                del self._lines[queue_id, text]

    def _poison(self, queue: QueueStatus) -> Iterator[Order]:
        limits = self._limits_of(queue.id)
        if not limits.quarantine or limits.mode == "observe" or is_in_outage(queue):
            return
        for finding in queue.findings:
            job_id, basis = finding.subject, finding.basis
            # An id with "~" was made up by the SDK, and names nothing in the queue.
            if finding.cause != "poison" or not job_id or job_id.startswith("~"):
                continue
            is_excused = any(basis.dependency in down for down in self._failing.values())
            if not is_excused and job_id not in self._moved.get(queue.id, ()):
                name = Target.parse(queue.id).name
                yield Order(name, job_id, finding.summary, basis.attempts, basis.kills)
