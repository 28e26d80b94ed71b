"""A queue's workers, from the stored reports, so that any server can tell of them."""

from headway.engine.observe import routing
from headway.engine.observe.registry import ProcessRegistry
from headway.engine.observe.workers import Workers
from headway.engine.policy import spans_of
from headway.model.limits import Limits
from headway.model.processes import Address, Process
from headway.model.status import SourceStatus
from headway.model.targets import SDK_SOURCE, Target
from headway.sources import kind_of


def queue_workers(
    processes: list[Process], source: SourceStatus, queue_id: str, limits: Limits, now: float
) -> Workers:
    name, registry = Target.parse(queue_id).name, ProcessRegistry(processes, 0.0)
    addresses = [a for a in registry.addresses() if a.queue == name and _is_at(a, source)]
    return Workers(name, registry.by_queue(addresses)[name], spans_of(limits), now)


def _is_at(address: Address, source: SourceStatus) -> bool:
    if source.name == SDK_SOURCE:
        return True
    if address.source:
        return address.source == source.name
    return bool(routing.candidates(address, {source.name: kind_of(source.kind)}))
