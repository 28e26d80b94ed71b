"""A queue's workers, as far as the SDK tells of them."""

from typing import Literal, NamedTuple

from headway.config.load import SDK_SOURCE
from headway.model.limits import Limits
from headway.model.processes import Process
from headway.model.status import SourceStatus
from headway.window.roster import Address, Roster
from headway.window.workers import Workers

DEPARTED = 10

State = Literal["alive", "said goodbye", "died", "silent"]


class WorkerRow(NamedTuple):
    name: str
    state: State
    running: int
    slots: int | None
    heard_at: float


def workers_of(
    processes: list[Process], source: SourceStatus, queue_id: str, limits: Limits, now: float
) -> list[WorkerRow]:
    """The live ones by name, and then the last to leave."""
    name, roster = queue_id.partition("/")[2], Roster(processes, 0.0)
    addresses = [a for a in roster.addresses() if a.queue == name and _is_at(a, source)]
    workers = Workers(name, roster.crews(addresses)[name], limits, now)

    def row(process: Process, state: State) -> WorkerRow:
        report = process.report
        running = sum(job.worker == report.worker for job in workers.running) * (state == "alive")
        return WorkerRow(report.worker, state, running, report.slots, process.heard_at)

    ends: dict[str | None, State] = {"goodbye": "said goodbye", "died": "died", None: "silent"}
    gone = [row(process, ends[process.report.end]) for process in reversed(workers.left)]
    return sorted((row(p, "alive") for p in workers.live), key=lambda w: w.name) + gone[:DEPARTED]


def _is_at(address: Address, source: SourceStatus) -> bool:
    if source.name == SDK_SOURCE:
        return True
    return address.source == source.name if address.source else address.system in ("", source.kind)
