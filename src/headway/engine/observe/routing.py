"""Decides which source's queue a report is about."""

from collections.abc import Container, Mapping

from headway.model.processes import Address
from headway.model.readings import SourceKind
from headway.model.targets import SDK_SOURCE


def candidates(address: Address, kinds: Mapping[str, SourceKind]) -> list[str]:
    """The sources in which its queue could be."""
    if address.source and address.source in kinds:
        return [address.source]
    return [name for name, kind in kinds.items() if address.system in ("", *kind.systems)]


def homes(
    address: Address, kinds: Mapping[str, SourceKind], queues: Mapping[str, Container[str]]
) -> list[str]:
    """The sources that have its queue. More than one cannot be told apart."""
    found = [name for name in candidates(address, kinds) if address.queue in queues.get(name, ())]
    if not address.system:
        # `headway.job` is for workers that have no hook of their own, and above all for tables.
        tables = [name for name in found if kinds[name].is_table]
        found = tables or [name for name in found if not kinds[name].has_hook] or found
    if not found and address.queue in queues[SDK_SOURCE]:
        return [SDK_SOURCE]
    return found
