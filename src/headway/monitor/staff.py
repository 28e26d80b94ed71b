"""A queue's workers, from the stored reports, so that any server can tell of them."""

from headway.config.load import SDK_SOURCE
from headway.model.limits import Limits
from headway.model.processes import Address, Process
from headway.model.status import SourceStatus
from headway.sources import systems_of
from headway.window.roster import Roster
from headway.window.workers import Workers


def staff_of(
    processes: list[Process], source: SourceStatus, queue_id: str, limits: Limits, now: float
) -> Workers:
    name, roster = queue_id.partition("/")[2], Roster(processes, 0.0)
    addresses = [a for a in roster.addresses() if a.queue == name and _is_at(a, source)]
    return Workers(name, roster.crews(addresses)[name], limits, now)


def _is_at(address: Address, source: SourceStatus) -> bool:
    if source.name == SDK_SOURCE:
        return True
    if address.source:
        return address.source == source.name
    return address.system in systems_of(source.kind)
