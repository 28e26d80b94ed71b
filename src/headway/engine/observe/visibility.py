"""What can be seen of a queue, so that no rule takes what is unknown for zero."""

from typing import NamedTuple

from headway.model.samples import Sample


class Visibility(NamedTuple):
    reports: bool
    """The SDK speaks for the queue's workers."""
    running: bool
    """Running jobs can be counted. A source that cannot also misses jobs between two polls."""


def visibility_of(sample: Sample) -> Visibility:
    return Visibility(sample.facts.instrumented, sample.running.count is not None)
