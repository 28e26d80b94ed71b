"""The engine's one entrance: what has been read and heard goes in, and verdicts come out."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from headway.engine import policy
from headway.engine.observe import routing
from headway.engine.observe.moves import with_moved
from headway.engine.observe.registry import MAX_ADDRESSES, MAX_PROCESSES, ProcessRegistry
from headway.engine.queue import QueueEngine
from headway.engine.verdict import unknown_verdicts, unreadable
from headway.model.baselines import Baseline
from headway.model.limits import Limits
from headway.model.processes import Address, Process, Received
from headway.model.readings import QueueReading, Reading, SourceKind
from headway.model.samples import Sample
from headway.model.status import SourceStatus, Verdicts
from headway.model.targets import SDK_SOURCE, WHOLE, Target
from headway.model.work import Deploy, Work


class Memory(Protocol):
    """What the engine asks of the store when it first meets a queue."""

    def baseline(self, queue_id: str) -> Baseline | None: ...

    def samples(self, queue_id: str, after: float, before: float) -> list[Sample]: ...


class SourceRead(Struct, frozen=True):
    source: str
    at: float
    reading: Reading


class FailedRead(Struct, frozen=True):
    source: str
    kind: str
    error: str
    interval_s: float = 0.0


class Inputs(Struct, frozen=True):
    reads: Sequence[SourceRead | FailedRead] = ()
    reports: Sequence[Received] = ()
    more_reports_wait: bool = False
    """Then a worker's silence proves nothing."""
    reviews: Mapping[str, float] = {}
    """For each queue, when its dead jobs were last acknowledged."""
    moved: Mapping[str, Mapping[str, float]] = {}
    """For each queue, the jobs that have just been quarantined, and when."""
    accepted: Mapping[str, float] = {}
    """For each queue, when a user last called its trouble normal."""
    seeded: Mapping[str, Baseline] = {}
    """Baselines that have been learned from stored history, to take the place of young ones."""
    deploys: Sequence[Deploy] = ()
    """Those of the last day, oldest first."""


class Outputs(Struct):
    verdicts: list[Verdicts] = []
    samples: dict[str, Sample] = {}
    work: dict[str, Work] = {}
    """For each queue that was read, unless nothing has happened and nothing waits or runs."""
    baselines: dict[str, Baseline] = {}
    """Those that are due to be stored. The next step changes them."""
    changed: list[Process] = []
    forgotten: list[str] = []
    """The ids of processes that are no longer remembered."""
    look_for: dict[str, set[str]] = {}
    """For each source, the queues that reports name."""
    has_unknown_systems: bool = False
    """Some reports are of a system that no source reads."""


class Engine:
    def __init__(
        self,
        limits_of: Callable[[str], Limits],
        poll: float,
        timeout: float,
        registry: ProcessRegistry,
        memory: Memory | None = None,
    ) -> None:
        """`timeout` is how long a read may take."""
        self.registry = registry
        self._limits_of, self._memory = limits_of, memory
        self._poll, self._timeout = poll, timeout
        self._kinds: dict[str, SourceKind] = {}
        self._queues: dict[str, dict[str, QueueEngine]] = {SDK_SOURCE: {}}
        self._read_at: dict[str, float] = {}
        self._earlier_ids: dict[str, list[str]] = {}
        self._in_use: dict[str, set[str]] = {}
        self._homeless_since: dict[Address, float] = {}
        self._stepped_at, self._sdk_read_at = registry.hearing_since, -math.inf

    def add_source(self, name: str, kind: SourceKind) -> None:
        self._kinds[name] = kind

    def remember(self, earlier: Sequence[Verdicts]) -> None:
        """Learn the queues of before a restart, to list them if their source is down."""
        self._earlier_ids = {each.source.name: [q.id for q in each.queues] for each in earlier}
        for each in earlier:
            ids = {queue.id for queue in each.queues}.difference(each.dormant)
            targets = (target for target in map(Target.parse, ids) if target.kind == "queue")
            self._in_use[each.source.name] = {target.name for target in targets}

    def in_use(self, source: str) -> set[str]:
        """Until a source is first read, its queues of before the restart that had work lately.

        A queue that is empty just now may leave no trace by which the source could find it.
        """
        return self._in_use.get(source, set())

    @property
    def has_sdk_queues(self) -> bool:
        return bool(self._queues[SDK_SOURCE])

    def baselines(self) -> dict[str, Baseline]:
        return {q.id: q.baseline for queues in self._queues.values() for q in queues.values()}

    def step(self, inputs: Inputs, now: float) -> Outputs:
        # While the store was away or this process stood still, no worker could be heard.
        was_away = not 0 <= now - self._stepped_at <= self._poll + policy.DEAF_SLACK_S
        if was_away or inputs.more_reports_wait:
            self.registry.hear_from(now)
        self._stepped_at = now
        out = Outputs(changed=self.registry.take(inputs.reports, now))
        out.forgotten = self.registry.forget(now)
        for queue_id, seeded in inputs.seeded.items():
            target = Target.parse(queue_id)
            if queue := self._queues.get(target.source, {}).get(target.name):
                queue.take_over(seeded)
        for read in inputs.reads:
            if isinstance(read, SourceRead):
                out.verdicts.append(self._judge(read, inputs, out))
            else:
                out.verdicts.append(self.unknown(read, now))
        if not 0 <= now - self._sdk_read_at < policy.NEARLY_A_POLL * self._poll:
            self._sdk_read_at = now
            if names := self._sdk_queue_names(now):
                read = SourceRead(SDK_SOURCE, now, Reading(tuple(map(QueueReading, names))))
                out.verdicts.append(self._judge(read, inputs, out))
            else:
                self._queues[SDK_SOURCE] = {}
        self._direct_sources(out)
        return out

    def unknown(self, read: FailedRead, now: float) -> Verdicts:
        queues = self._queues.get(read.source, {}).values()
        for queue in queues:
            queue.observer.interrupt()
        ids = [queue.id for queue in queues] or self._earlier_ids.get(read.source, [])
        good_until = now + policy.fresh_verdict_s(max(self._poll, read.interval_s), self._timeout)
        verdicts = unknown_verdicts(read.source, read.kind, ids, read.error, good_until)
        return replace(verdicts, interval_s=read.interval_s)

    def _judge(self, read: SourceRead, inputs: Inputs, out: Outputs) -> Verdicts:
        source, reading, now = read.source, read.reading, read.at
        has_queues = bool(reading.queues)
        if reading.troubles and not has_queues:
            # A full broker may have refused or evicted all that would show its queues.
            reading = replace(reading, queues=(QueueReading(WHOLE),))
        known, self._read_at[source] = self._queues.get(source, {}), now
        self._queues[source] = queues = {
            each.name: known.get(each.name) or self._new_queue(Target(source, each.name), now)
            for each in reading.queues
        }
        addresses, notes = self._addresses_at(source, now)
        if not has_queues:
            notes.append("No queues have been found here yet.")
        reports = self.registry.by_queue(addresses)
        poll = max(self._poll, reading.interval_s)
        statuses = []
        for each in reading.queues:
            queue = queues[each.name]
            if queue.limits.poll != poll:
                queue.limits = replace(queue.limits, poll=poll)
            if each.error:
                queue.observer.interrupt()
                statuses.append(unreadable(queue.id, each.error))
                continue
            if accepted_at := inputs.accepted.get(queue.id):
                queue.accept(accepted_at)
            if moved := inputs.moved.get(queue.id):
                each = with_moved(each, moved)
            sample = out.samples[queue.id] = queue.observe(
                each, reports[each.name], now, reading.troubles
            )
            verdict = queue.judge(sample, inputs.reviews.get(queue.id, 0.0), inputs.deploys)
            names, all_notes = queue.observer.worker_names, (*verdict.notes, *each.notes)
            statuses.append(replace(verdict, workers=names, notes=all_notes))
            if work := queue.observer.work:
                out.work[queue.id] = work
            if baseline := queue.baseline_to_save():
                out.baselines[queue.id] = baseline
        kind = self._kinds[source].name if source in self._kinds else source
        status = SourceStatus(source, kind, "ok", notes=(*reading.notes, *notes))
        good_until = now + policy.fresh_verdict_s(poll, self._timeout)
        dormant = tuple(queue.id for queue in queues.values() if queue.is_dormant)
        self._in_use.pop(source, None)
        return Verdicts(status, tuple(statuses), good_until, reading.interval_s, dormant)

    def _new_queue(self, target: Target, now: float) -> QueueEngine:
        limits = self._limits_of(queue_id := str(target))
        if self._memory is None:
            return QueueEngine(queue_id, limits)
        # However long the break, the last samples before it carry facts that still hold.
        baseline = self._memory.baseline(queue_id)
        since = min(now, baseline.at if baseline else now) - policy.spans_of(limits).recall
        return QueueEngine(queue_id, limits, self._memory.samples(queue_id, since, now), baseline)

    def _addresses_at(self, source: str, now: float) -> tuple[list[Address], list[str]]:
        """The reported queues that are this source's, and notes on reports that go unused."""
        addresses, notes = [], []
        for address in self.registry.addresses():
            homes = routing.homes(address, self._kinds, self._queues)
            if homes == [source]:
                addresses.append(address)
            elif source in homes:
                notes.append(
                    f'Reports on the queue "{address.queue}" fit the sources {" and ".join(homes)}'
                    ", and are not used. Set HEADWAY_SOURCE in the workers."
                )
        if now - (self.registry.refused_at or -math.inf) < policy.REMEMBERED_S:
            notes.append(
                f"Some reports are dropped: they name more than {MAX_PROCESSES:,} processes or "
                f"{MAX_ADDRESSES:,} queues, which are the limits."
            )
        return addresses, notes

    def _sdk_queue_names(self, now: float) -> list[str]:
        """The queues that reports name and that no source has, to be judged on reports alone."""
        self._homeless_since = {
            address: self._homeless_since.get(address, now)
            for address in self.registry.addresses()
            if routing.homes(address, self._kinds, self._queues) in ([], [SDK_SOURCE])
        }
        names = set()
        for address, since in self._homeless_since.items():
            # A source that has not been read since may yet turn out to have it.
            read_at = (self._read_at.get(s, 0) for s in routing.candidates(address, self._kinds))
            has_waited = now - since >= policy.PLACING_POLLS * self._poll
            if has_waited and min(read_at, default=math.inf) > since + self._poll:
                names.add(address.queue)
        return sorted(names)

    def _direct_sources(self, out: Outputs) -> None:
        for address in self.registry.addresses():
            sources = routing.candidates(address, self._kinds)
            # A loop that uses headway.job may be fed from anywhere, so its word is not enough.
            if len(sources) == 1 and (address.system or address.source):
                out.look_for.setdefault(sources[0], set()).add(address.queue)
            if not sources and address.queue not in self._queues[SDK_SOURCE]:
                out.has_unknown_systems = True
