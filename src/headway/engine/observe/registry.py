"""The processes that report through the SDK, and their counts until a poll uses them."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from headway.engine import policy
from headway.model.processes import Address, Counted, Process, Received, Unused
from headway.model.reports import Report

MAX_UNUSED = 20_000
MAX_PROCESSES = 20_000
MAX_ADDRESSES = 20_000
KEPT_GOODBYES = 100
"""Of the processes that served the same queues and signed off, how many are remembered whole."""


class QueueReports(Struct, frozen=True):
    """The SDK's side of one queue at one poll."""

    everyone: Mapping[str, Process] = {}
    hearing_since: float = 0.0
    """Before this instant the monitor could not have heard anybody."""
    processes: list[Process] = []
    counted: list[Counted] = []
    fleet_reports: bool = False
    """Some worker of the same source says which queues it serves."""
    children: Mapping[str, list[Process]] = {}
    """Of each main process, those that have not ended."""


class ProcessRegistry:
    def __init__(
        self, processes: Iterable[Process], now: float, unused: Iterable[Unused] = ()
    ) -> None:
        self._processes: dict[str, Process] = {}
        self._signed_off: OrderedDict[str, float] = OrderedDict()
        """The others, and when they were heard: just enough to know a repeat of their reports."""
        self._members: dict[Address, set[str]] = {}
        self._unused: dict[Address, deque[Counted]] = {}
        self.hearing_since = now
        self.refused_at: float | None = None
        """When a report was last dropped for naming one process or queue too many."""
        self._addresses: set[Address] = set()
        for process in processes:
            self._enrol(process)
        for address, counted in unused:
            self._keep(address, counted)

    def is_new(self, report: Report) -> bool:
        known = self._processes.get(report.process)
        return report.seq > known.report.seq if known else report.process not in self._signed_off

    def unused(self) -> list[Unused]:
        """What the next leader must not miss: all failures, and the counts that are not old."""
        return [
            (address, counted)
            for address, unused in self._unused.items()
            for counted in unused
            if counted.tally.failures
            or counted.tally.recovered
            or counted.tally.dropped
            or unused[-1].at - unused[0].at < policy.UNUSED_KEPT_S
        ]

    def hear_from(self, now: float) -> None:
        """Note that the monitor was deaf until now: silence before that proves nothing."""
        self.hearing_since = now

    def take(self, reports: Iterable[Received], now: float) -> list[Process]:
        """Count the reports not seen before, and return the processes that they changed."""
        changed = {}
        for received in reports:
            report = received.report
            known = self._processes.get(report.process)
            if not self.is_new(report):
                continue
            if not self._has_room_for(report):
                self.refused_at = now
                continue
            at = min(report.at + received.offset, now)
            for queue, tally in report.queues.items():
                counted = Counted(tally, report.worker, at, received.offset, report.release)
                self._keep(_address(report, queue), counted)
            ran = {
                name
                for name, t in report.queues.items()
                if t.started or t.succeeded or t.failed or t.dropped
            }
            has_work = known and _has_work(known.report) and _has_work(report)
            queues = {*ran, *(job.queue for job in report.running), *(report.serves or ())}
            if known and report.serves is None:
                queues |= known.queues
            changed[report.process] = process = Process(
                structs.replace(report, queues={}),
                received.offset,
                taken_at=now,
                active_at=known.active_at if known and has_work and not ran else at,
                queues=queues,
                ran_at=now if ran else known.ran_at if known else 0.0,
            )
            self._enrol(process)
        return list(changed.values())

    def forget(self, now: float) -> list[str]:
        """Drop the processes and counts that are too old to matter. Returns the former's ids."""
        horizon = now - policy.REMEMBERED_S
        for address, unused in list(self._unused.items()):
            while unused and unused[0].at < horizon:
                unused.popleft()
            if not unused:
                del self._unused[address]
        everyone = self._processes.items()
        # One from the future was heard before the clock stepped back.
        gone = {key for key, p in everyone if p.taken_at > now + policy.CLOCK_STEP_S}
        if self.hearing_since <= horizon:
            gone |= {key for key, p in everyone if self._last_sign(p) < horizon}
        surplus = self._surplus_goodbyes()
        gone |= surplus.keys()
        ids = self._signed_off
        ids.update(surplus)
        while ids and (len(ids) > MAX_PROCESSES or next(iter(ids.values())) < horizon):
            ids.popitem(last=False)
        for key in gone:
            del self._processes[key]
        if gone:
            self._members = {a: left for a, ids in self._members.items() if (left := ids - gone)}
        self._addresses = self._members.keys() | self._unused.keys()
        return list(gone)

    def addresses(self) -> set[Address]:
        return self._members.keys() | self._unused.keys()

    def by_queue(self, addresses: Iterable[Address]) -> dict[str, QueueReports]:
        """For any queue name, from these addresses of one source. It uses up the counts."""
        members = {
            address: [
                process
                for key in self._members.get(address, ())
                if address.queue in (process := self._processes[key]).queues
            ]
            for address in addresses
        }
        fleet = any(p.report.serves is not None for group in members.values() for p in group)
        children = defaultdict(list)
        for process in self._processes.values():
            if process.report.parent and not process.report.end:
                children[process.report.parent].append(process)
        found: dict[str, QueueReports] = defaultdict(
            lambda: QueueReports(self._processes, self.hearing_since, [], [], fleet, children)
        )
        for address, processes in members.items():
            found[address.queue].processes.extend(processes)
            found[address.queue].counted.extend(self._unused.pop(address, ()))
        return found

    def _surplus_goodbyes(self) -> dict[str, float]:
        """So that a fleet whose workers come and go costs no more than a steady one."""
        alike = defaultdict(list)
        for process in self._processes.values():
            report = process.report
            if report.end == "goodbye" and not report.running:
                role = report.system, report.source, not report.parent, frozenset(process.queues)
                alike[role].append(process)
        return {
            process.report.process: process.taken_at
            for group in alike.values()
            for process in sorted(group, key=lambda each: each.heard_at)[:-KEPT_GOODBYES]
        }

    def _has_room_for(self, report: Report) -> bool:
        if len(self._processes) >= MAX_PROCESSES and report.process not in self._processes:
            return False
        if len(self._addresses) < MAX_ADDRESSES:
            return True
        names = (*report.queues, *(report.serves or ()), *(job.queue for job in report.running))
        return all(_address(report, name) in self._addresses for name in names)

    def _keep(self, address: Address, counted: Counted) -> None:
        self._addresses.add(address)
        self._unused.setdefault(address, deque(maxlen=MAX_UNUSED)).append(counted)

    def _enrol(self, process: Process) -> None:
        self._processes[process.report.process] = process
        for queue in process.queues:
            address = _address(process.report, queue)
            self._addresses.add(address)
            self._members.setdefault(address, set()).add(process.report.process)

    def _last_sign(self, process: Process) -> float:
        """A frozen child and its job are remembered for as long as its parent reports."""
        parent = self._processes.get(process.report.parent or "")
        if parent and process.report.running and not process.report.end:
            return max(parent.taken_at, process.taken_at)
        return process.taken_at


def _address(report: Report, queue: str) -> Address:
    return Address(report.system, report.source, queue)


def _has_work(report: Report) -> bool:
    return bool(report.running or report.holds)
