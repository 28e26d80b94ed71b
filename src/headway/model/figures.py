"""Figures that say how good they are, and histograms that can be added up."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

Quality = Literal["exact", "at_least", "estimate", "unknown"]


class Figure(Struct, frozen=True):
    """How many jobs are in one state, and for how long the oldest has been."""

    count: int | None = None
    count_is: Quality = "unknown"
    oldest_s: float | None = None
    oldest_is: Quality = "unknown"


UNKNOWN = Figure()
EMPTY = Figure(0, "exact", 0.0, "exact")


def figure(
    count: int, oldest_s: float | None, *, count_is: Quality = "exact", oldest_is: Quality = "exact"
) -> Figure:
    """Build a figure, such that no jobs have age 0, no age is negative and None is unknown."""
    if count == 0:
        return Figure(0, count_is, 0.0, count_is)
    if oldest_s is None:
        return Figure(count, count_is)
    return Figure(count, count_is, round(max(0.0, oldest_s), 3), oldest_is)


def combine(*parts: Figure) -> Figure:
    """The figure of several separate groups of jobs together."""
    counts = [part.count for part in parts if part.count is not None]
    ages = [part.oldest_s for part in parts if part.oldest_s is not None and part.count]
    if not counts:
        return UNKNOWN
    return figure(
        sum(counts),
        max(ages, default=None),
        count_is=_weakest(part.count_is for part in parts),
        oldest_is=_weakest(part.oldest_is for part in parts),
    )


def _weakest(qualities: Iterable[Quality]) -> Quality:
    found = set(qualities)
    if "estimate" in found:
        return "estimate"
    # A part that is unknown can only add to the known ones.
    return "exact" if found == {"exact"} else "at_least"


Histogram = dict[int, int]
"""Counts of durations by bucket. Bucket b is centred on 2 ** (b / 4) ms, so it is good to 9%."""

TOP_BUCKET = 160


def histogram(durations: Iterable[float]) -> Histogram:
    counts: Histogram = {}
    for seconds in durations:
        bucket = min(TOP_BUCKET, round(4 * math.log2(max(seconds * 1000, 1))))
        counts[bucket] = counts.get(bucket, 0) + 1
    return counts


def bucket_seconds(bucket: int) -> float:
    return math.pow(2, bucket / 4) / 1000


def percentile(counts: Mapping[int, float], share: float) -> float | None:
    left = share * sum(counts.values())
    for bucket in sorted(counts):
        left -= counts[bucket]
        if left <= 0:
            return bucket_seconds(bucket)
    return None


def mean(counts: Mapping[int, float]) -> float | None:
    total = sum(counts.values())
    return sum(bucket_seconds(b) * n for b, n in counts.items()) / total if total else None
