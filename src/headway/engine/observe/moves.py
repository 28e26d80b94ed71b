"""Jobs that Headway has moved aside."""

from collections.abc import Mapping

from msgspec.structs import replace

from headway.model.quarantine import QUARANTINED
from headway.model.readings import Job, QueueReading


def with_moved(reading: QueueReading, moved: Mapping[str, float]) -> QueueReading:
    """Show moved jobs as dead until their last failures are in, even if released at once.

    That closes a job's record, so that only new failures can make it poison again.
    """
    listed = {job.id for job in reading.jobs if job.state == "dead"}
    dead = {j: Job(j, "dead", at, error=QUARANTINED) for j, at in moved.items() if j not in listed}
    return replace(
        reading,
        jobs=(*(job for job in reading.jobs if job.id not in dead), *dead.values()),
        held=tuple(job for job in reading.held if job.id not in dead),
    )
