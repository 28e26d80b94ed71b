"""A queue's baseline, summed up for people. Instants are seconds since 1970.

Counts fade with age, so they may be lower than the numbers of jobs that were seen.
"""

from msgspec import Struct


class LearnedRuns(Struct, frozen=True, kw_only=True):
    jobs: int
    p50_s: float | None
    p95_s: float | None
    longest_s: float | None
    shown_s: float
    sent_s: float
    """A running job is shown, and sent, from these ages. One that holds up work may be sooner."""
    is_set: bool
    """The two come from a `run` setting."""


class LearnedShare(Struct, frozen=True):
    share: float
    jobs: int
    highest: float
    """The most that is taken as usual, given how few jobs it rests on."""


class LearnedTask(Struct, frozen=True):
    name: str | None
    """None stands for the whole queue."""
    runs: LearnedRuns
    deaths: LearnedShare | None
    retries: LearnedShare | None


class LearnedError(Struct, frozen=True, kw_only=True):
    kind: str
    dependency: str | None
    jobs: int
    died: int
    seen_at: float
    is_new: bool
    is_accepted: bool


class LearnedBatch(Struct, frozen=True):
    jobs: int
    wait_s: float
    usual_up_to_s: float
    """A backlog with about the same rates is left alone up to this wait."""


class LearnedWaits(Struct, frozen=True, kw_only=True):
    usual_s: float | None
    """The longest wait past the warning limit that has ended by itself more than once."""
    shown_s: float
    sent_s: float
    is_set: bool
    has_cold_starts: bool
    batches: list[LearnedBatch]
    behind_long_jobs_s: float | None
    """How long work may wait while ordinary long jobs keep the workers busy."""


class LearnedGaps(Struct, frozen=True):
    usual_s: float | None
    """The longest gap in the work that is usual at this time."""
    sent_s: float | None
    """If work stopped now, it would be sent after about this long."""
    is_set: bool


class Acceptances(Struct, frozen=True):
    latest_at: float
    wait_s: float | None
    is_dormant: bool
    """The present lack of work."""
    others: list[str]
    """Kinds of error, workers and events. Accepted run times and shares are in `tasks`."""


class Learned(Struct, frozen=True, kw_only=True):
    queue: str
    as_of: float | None
    watched_s: float
    succeeded: int
    tasks: list[LearnedTask]
    """The busiest first."""
    errors: list[LearnedError]
    waits: LearnedWaits
    gaps: LearnedGaps
    accepted: Acceptances | None
    unknown: list[str]
    """What is not known yet, in sentences."""
