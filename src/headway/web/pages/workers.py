"""A queue's workers, as far as the SDK tells of them."""

from typing import Literal, NamedTuple

from headway.model.limits import Limits
from headway.model.processes import Process
from headway.model.status import SourceStatus
from headway.monitor.queue_workers import queue_workers

DEPARTED = 10

State = Literal["alive", "said goodbye", "died", "silent"]


class WorkerRow(NamedTuple):
    name: str
    state: State
    running: int
    slots: int | None
    heard_at: float
    release: str | None


def workers_of(
    processes: list[Process], source: SourceStatus, queue_id: str, limits: Limits, now: float
) -> list[WorkerRow]:
    """The live ones by name, and then the last to leave."""
    workers = queue_workers(processes, source, queue_id, limits, now)

    def row(process: Process, state: State) -> WorkerRow:
        report = process.report
        running = sum(job.worker == report.worker for job in workers.running) * (state == "alive")
        return WorkerRow(
            report.worker, state, running, report.slots, process.heard_at, report.release
        )

    ends: dict[str | None, State] = {"goodbye": "said goodbye", "died": "died", None: "silent"}
    gone = [row(process, ends[process.report.end]) for process in reversed(workers.left)]
    return sorted((row(p, "alive") for p in workers.live), key=lambda w: w.name) + gone[:DEPARTED]
