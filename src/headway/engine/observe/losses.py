"""The jobs that were dropped or done twice since the last poll, and those that are about to be."""

from collections import Counter

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.model.losses import Drop, Duplicate, Hazard
from headway.model.samples import add_drops, add_duplicates

MAX_REPEATABLE, MAX_HAZARDS = 5000, 3


def drops_of(view: PollView) -> tuple[Drop, ...]:
    reported = [
        Drop(each.reason, each.count, each.task, each.id)
        for counted in view.reports.counted
        for each in counted.tally.dropped
        if each.count
    ]
    if not (reported or view.reading.drops):
        return ()
    # The source and the workers may be telling of the same jobs.
    surplus = Counter[str]()
    for drop in view.reading.drops:
        surplus[drop.reason] += drop.count
    for drop in reported:
        surplus[drop.reason] -= drop.count
    return add_drops(
        [
            *(drop for drop in view.reading.drops if surplus[drop.reason] > 0),
            *(drop for drop in reported if surplus[drop.reason] <= 0),
        ]
    )


def hazards_of(view: PollView) -> tuple[Hazard, ...]:
    """The worst first. Workers know their own timeout, where a source can only assume it."""
    hazards = [
        Hazard(each.timeout, each.timeout_s, each.held_s, each.is_running, each.task, each.id)
        for main in view.workers.live
        for each in main.report.overheld
        if each.queue == view.reading.name
    ] or list(view.reading.hazards)
    return tuple(sorted(hazards, key=lambda each: each.timeout_s - each.held_s)[:MAX_HAZARDS])


class Repeats:
    """Counts the successes of the jobs of which a broker may have made copies."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, float]] = {}

    def duplicates(self, view: PollView) -> tuple[Duplicate, ...]:
        seen, found = self._seen, []
        for counted in view.reports.counted:
            for job_id, task in counted.tally.repeatable:
                times, at = seen.pop(job_id, (0, 0.0))
                times = times + 1 if view.now - at < policy.CARRIED_S else 1
                seen[job_id] = times, view.now
                if times > 1:
                    found.append(Duplicate(job_id, times, task))
        while len(seen) > MAX_REPEATABLE:
            del seen[next(iter(seen))]
        return add_duplicates(found) if found else ()
