"""What has been learned of one queue. Baselines are stored, so fields only grow.

Counts are floats, because they fade with age.
"""

from msgspec import Struct

from headway.model.losses import Drop, Duplicate
from headway.model.readings import Job

WHOLE_QUEUE = ""
OTHER_TASKS = "other"
"""Stands for the tasks that there is no room for, here and in reports."""

Weights = dict[int, float]


class Rise(Struct, omit_defaults=True):
    """A stretch in which more jobs fail than usual, which may yet turn out to be chance."""

    since: float
    jobs: float = 0.0
    failed: float = 0.0
    score: float = 0.0
    """The logarithm of how much better a real rise explains it than the usual share does."""
    sure_at: float | None = None
    """When chance was ruled out."""
    confirmed_at: float = 0.0
    """When it was last as sure as that."""
    share: float = 0.0
    """The share that had failed by then."""
    failed_at: float = 0.0
    errors: dict[str, float] = {}
    """How many jobs have failed with each kind of error."""


class Share(Struct, omit_defaults=True):
    """How many of so many jobs have failed in usual times."""

    jobs: float = 0.0
    failed: float = 0.0
    anchor: float | None = None
    """The lowest that the share has been known to be. The usual one may not creep far from it."""
    rise: Rise | None = None


class TaskBaseline(Struct, omit_defaults=True):
    first_at: float
    """Like `succeeded_at`, on the clock of `Baseline.watched_s`."""
    succeeded_at: float
    runs: Weights = {}
    """Run times, in the buckets of a histogram."""
    longest_anchor_s: float | None = None
    died: Share | None = None
    troubled: Share | None = None
    """The jobs whose first attempt fails and is to be followed by another."""
    gaps: float = 0.0
    longest_gap_s: float = 0.0
    """Between two successes."""


class Novelty(Struct, omit_defaults=True):
    """The first deaths by one kind of error."""

    since: float
    is_surprise: bool
    """There was history enough to expect no new kind."""
    latest: Job
    passed_before: float
    """`Baseline.passed` at the first death."""
    jobs: int = 0


class KnownError(Struct, omit_defaults=True):
    error: str | None
    first_at: float
    seen_at: float
    where: str | None = None
    task: str | None = None
    dependency: str | None = None
    jobs: float = 0.0
    died: float = 0.0
    attempts: Weights = {}
    """How many failures there have been at each number of attempts."""
    first_failed_at: float = 0.0
    """When a job last failed with it for the first time."""
    novelty: Novelty | None = None


class KnownLoss(Struct, omit_defaults=True):
    """One way in which the queue's jobs have been dropped or done twice."""

    is_surprise: bool = False
    """This is its first spell, and there was history enough to expect none."""
    jobs: int = 0
    """In the present spell; 0 between spells."""
    since: float = 0.0
    seen_at: float = 0.0
    calm_passes: float = 0.0
    """The jobs that succeeded between the previous spell and this one."""
    passed_at_first: float = 0.0
    passed_at_last: float = 0.0
    """`Baseline.passed` at the first and the latest loss of the spell."""
    drop: Drop | None = None
    duplicate: Duplicate | None = None
    spells: list[int] = []
    """How many jobs the largest earlier spells took."""
    accepted_share: float = 0.0


class Backlog(Struct, omit_defaults=True):
    """One stretch of time in which work waited."""

    since: float
    wait_s: float = 0.0
    jobs: int = 0
    arrivals: float = 0.0
    """These three are its highest, the last in jobs a second."""
    service: float = 0.0
    """Jobs a second that left it when arrivals were highest."""
    subsided: bool = False
    """Arrivals have fallen back."""
    blocked: bool = False
    """For a time nothing moved."""
    unserved: bool = False
    """For a time no worker listened."""
    sent: bool = False
    pause_s: float = 0.0
    longest_pause_s: float = 0.0
    """The present time in which nothing has moved, and the longest such time that has ended."""
    behind_long_jobs: bool | None = None
    """Ordinary long jobs have explained it whenever it was past the limit."""
    running: int = 0
    stood_still_at: float = 0.0
    """When a standstill last explained it."""


class Hour(Struct, array_like=True):
    """One hour of the week."""

    watched_s: float = 0.0
    active_s: float = 0.0
    """The time that was within a minute before some work."""
    longest_gap_s: float = 0.0
    """The longest that the queue had been without work at any moment of this hour."""


class FailurePile(Struct, omit_defaults=True):
    """Where successes cannot be counted: how many jobs are in back-off or have just died."""

    usual: float
    last_mean: float = 0.0
    job_seconds: float = 0.0
    """Of the last half-hour and of this one, which are not yet taken as usual."""
    turned_at: float = 0.0
    unusual_since: float | None = None
    later_failures: int = 0
    """Those that came after a blip would have been over."""
    first_failures: int = 0
    repeats: int = 0
    jobs_before: int = 0
    """These three count from when it became unusual."""
    ended_at: float = 0.0
    """When it was last unusual."""
    jobs: int = 0


class SetAside(Struct, omit_defaults=True):
    """What was kept from being learned in the latest trouble, in case a user accepts it."""

    at: float = 0.0
    wait_s: float = 0.0
    runs_s: dict[str, float] = {}
    died: dict[str, Rise] = {}
    troubled: dict[str, Rise] = {}
    pile: float = 0.0
    gap: tuple[float, float] | None = None
    silent_tasks: set[str] = set()
    keys: set[str] = set()
    lost_shares: dict[str, float] = {}


class Baseline(Struct, omit_defaults=True):
    at: float = 0.0
    """The latest sample that it has seen."""
    watched_s: float = 0.0
    is_seeded: bool = False
    """The history from before it began has been looked at."""
    faded_at: float = 0.0
    passed: float = 0.0
    """All successes. It does not fade."""
    by_task: bool = False
    """Successes can be told apart by task."""
    tasks: dict[str, TaskBaseline] = {}
    errors: dict[str, KnownError] = {}
    deaths_since_new: float = 0.0
    new_error_at: float = 0.0
    """When a kind of error last killed its first job unsurprisingly, on the watched clock."""
    surprises: list[float] = []
    losses: dict[str, KnownLoss] = {}
    pile: FailurePile | None = None
    spells: dict[str, list[float]] = {}
    """By type of error, how long earlier spells of retries lasted, in which no job was lost."""
    backlog: Backlog | None = None
    """The present one."""
    backlogs: list[Backlog] = []
    """Earlier ones that ended by themselves."""
    oldest_running_s: float = 0.0
    hours: dict[int, Hour] = {}
    idle_s: float = 0.0
    """For how long no work has been seen."""
    recent_work: float = 0.0
    steady_work: float = 0.0
    """Jobs a second until the last one, over minutes and over an hour."""
    sent_gaps: list[tuple[float, float]] = []
    dormant: bool = False
    """A user has accepted the present lack of work."""
    set_aside: SetAside | None = None
    accepted_at: float = 0.0
    accepted_wait_s: float = 0.0
    accepted: set[str] = set()
    """Kinds of error, workers and events that a user has called normal."""
