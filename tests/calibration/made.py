"""Histories written by hand: a job every ten seconds, and whatever a test adds."""

from headway.model.figures import EMPTY, figure, histogram
from headway.model.samples import Facts, Flow, Sample
from tests.calibration.week import MIDNIGHT


def polls(count, *, step=300, waits=None, still=None, jobs=None, end=None):
    """`waits` gives the highest wait by index; `still` likewise, with nothing moving."""
    start = MIDNIGHT if end is None else end - count * step
    waits, still = waits or {}, still or {}
    jobs = max(1, step // 10) if jobs is None else jobs
    times = dict.fromkeys(histogram([1.0]), jobs) if jobs else {}
    made = []
    for index in range(count):
        at, still_s = start + (index + 1) * step, still.get(index, 0.0)
        made.append(
            Sample(
                at,
                step,
                pending=figure(5, still_s) if still_s else EMPTY,
                running=figure(1, 1.0) if jobs else EMPTY,
                ready_s=still_s,
                backlog=5 if still_s else 0,
                flow=Flow(jobs, jobs, jobs, waits=times, runs=times),
                peak_wait_s=max(waits.get(index, 0.0), still_s) if step >= 60 else None,
                facts=Facts(watched_since=start, started_at=at - still_s),
            )
        )
    return made
