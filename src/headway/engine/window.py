"""The window: a queue's recent samples, thinned with age so that long limits cost little."""

from msgspec import structs

from headway.engine import policy
from headway.model.samples import NO_FACTS, Sample, merge


def slide(window: list[Sample], sample: Sample, horizon: float) -> None:
    """Add a sample, and drop what has passed the horizon."""
    if window and sample.at <= window[-1].at:
        window.clear()  # The clock has stepped back.
    if window:
        window[-1] = structs.replace(window[-1], facts=NO_FACTS)
    window.append(sample)
    while window[0].at < sample.at - horizon:
        del window[0]
    if len(window) > policy.THIN_ABOVE:
        window[:] = _thinned(window)


def _thinned(window: list[Sample]) -> list[Sample]:
    now = window[-1].at
    thin = window[:2]
    for sample in window[2:]:
        if sample.at - thin[-2].at <= (now - sample.at) / policy.THIN_DETAIL:
            thin[-1] = merge([thin[-1], sample])
        else:
            thin.append(sample)
    return thin
