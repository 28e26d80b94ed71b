"""The id of an entry: a number of milliseconds, and a sequence number."""

_PLAUSIBLE_MS = range(1_500_000_000_000, 4_000_000_000_000)
"""A producer may choose ids that are not times."""


def place_of(entry_id: bytes) -> tuple[int, int]:
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


def time_of(entry_id: bytes) -> float | None:
    """When it was added."""
    milliseconds = place_of(entry_id)[0]
    return milliseconds / 1000 if milliseconds in _PLAUSIBLE_MS else None
