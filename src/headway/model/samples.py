"""A sample: all that is known of one queue at one poll. Samples are stored, so fields only grow."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from msgspec import Struct, structs

from headway.model.canary import Canary
from headway.model.error_text import error_kind
from headway.model.figures import UNKNOWN, Figure, Histogram
from headway.model.losses import BrokerTrouble, Drop, Duplicate, Hazard
from headway.model.readings import Job, TaskFlow

K = TypeVar("K")

Scope = Literal["queue", "task", "dependency", "worker"]

NO_RESULT = "no result"
"""The error of a job that returned without calling done(), where that is required."""
UNKNOWN_ERROR = "an unknown error"


MAX_TASKS_IN_FLOW, MAX_ERRORS_IN_FLOW, MAX_LOSSES_IN_FLOW = 100, 30, 20


class ErrorFlow(Struct, frozen=True, omit_defaults=True):
    """The failures of one task with one kind of error. The details are those of the last."""

    error: str | None = None
    task: str | None = None
    where: str | None = None
    dependency: str | None = None
    expected: bool = False
    attempts: dict[int, int] = {}
    """How many failures there were at each number of attempts."""
    retried: int = 0
    """The jobs whose first attempt failed, and that were left another."""
    died: int = 0
    died_at: float | None = None
    job_id: str = ""
    """That of the last to die."""


class Flow(Struct, frozen=True, omit_defaults=True):
    """What happened during a sample's span. None is a count that cannot be known."""

    arrivals: int | None = None
    starts: int | None = None
    completions: int | None = None
    redeliveries: int | None = None
    failures: int = 0
    deaths: int = 0
    waits: Histogram = {}
    runs: Histogram = {}
    dependency_errors: dict[str, int] = {}
    tasks: dict[str, TaskFlow] = {}
    errors: tuple[ErrorFlow, ...] = ()
    derived: bool = False
    """Arrivals were worked out from starts and the change in backlog, not counted."""
    acks_only: bool = False
    """The completions are acknowledgements, not results."""
    drops: tuple[Drop, ...] = ()
    duplicates: tuple[Duplicate, ...] = ()
    releases: dict[str, tuple[int, int]] = {}
    """While workers of several releases live, the passes and failures of each."""


class Streak(Struct, frozen=True, omit_defaults=True):
    """A stretch of time in which more jobs of one scope have failed than passed."""

    scope: Scope
    name: str
    since: float
    failed_at: float
    passed_at: float = 0.0
    jobs: int = 0
    """Different jobs that failed."""
    ids: tuple[str, ...] = ()
    """Some of them, so that a retry is not taken for another job."""
    errors: dict[str, float] = {}
    dependencies: dict[str, float] = {}
    """Like `errors`, a weight for each name that favours recent failures."""
    task: str | None = None
    where: str | None = None
    others_passed: int = 0
    others_failed: int = 0
    peers_passed: int = 0
    """For a worker, those of the others' passes that were on its own release."""
    has_other_tasks: bool = False
    """Besides `task`, which is that of the latest failure."""

    @property
    def only_task(self) -> str | None:
        return None if self.has_other_tasks else self.task


class Suspect(Struct, frozen=True, omit_defaults=True):
    """A job that has failed, and is not known to have succeeded or died since."""

    job: Job
    first_failed_at: float
    seen_at: float
    strikes: int = 0
    """Its failures that no outage or bad worker explains."""
    kills: int = 0
    """How often its worker has died while running it."""
    passes: int = 0
    """Jobs like it that have succeeded since it first failed."""
    singled_out: bool = False
    """It failed again after those passes, so it is no witness of an outage."""


class Orphan(Struct, frozen=True, omit_defaults=True):
    job: Job
    since: float
    """When its worker was last known to live."""
    process: str | None = None
    lost: bool = False
    """The broker has no trace of it, so nothing will run it again."""
    counted: bool = False
    """Its worker's death is among the job's kills."""


class StuckWorker(Struct, frozen=True):
    """A live worker that holds work and has started or finished none since `since`."""

    name: str
    since: float
    frozen: bool
    """Its pool is silent or idle. Otherwise jobs are seen running in all of its slots."""


class DeafWorker(Struct, frozen=True):
    """A live worker that has taken nothing since `since`, while the others started `missed`."""

    name: str
    since: float
    missed: int


class HeldWait(Struct, frozen=True, omit_defaults=True):
    """The oldest pending job is one that a worker has prefetched."""

    worker: str | None = None
    behind: Job | None = None
    """The oldest job that this worker runs."""
    is_all: bool = False
    """Nothing waits in the broker itself."""


class Facts(Struct, frozen=True, omit_defaults=True):
    """What is carried from sample to sample, so that any stored stretch stands alone."""

    watched_since: float = 0.0
    """When the present unbroken series of polls began."""
    gap_s: float = 0.0
    """The length of the break before it."""
    instrumented: bool = False
    unfollowed: dict[str, str] = {}
    """Some of the live workers whose jobs the SDK cannot follow, each with the reason."""
    started_at: float | None = None
    succeeded_at: float | None = None
    usual_run_s: float | None = None
    usual_of: int = 0
    calls: dict[str, int] = {}
    """These three are only in stored samples from before there were baselines."""
    partly_reported: bool = False
    """Some of the workers do not report."""
    front: str | None = None
    departures_until: float = 0.0
    """The latest departure of a worker that is accounted for, if that is later than the sample."""
    outage_at: float | None = None
    dependency_passed_at: dict[str, float] = {}
    running: tuple[Job, ...] = ()
    """The oldest, orphans left out."""
    time_in: dict[str, float] = {}
    """While work waits: how often running jobs were seen in a call to each service, or in ""."""
    streaks: tuple[Streak, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    orphans: tuple[Orphan, ...] = ()
    dead: tuple[Job, ...] = ()
    """The latest to run out of attempts, newest first."""
    stuck: tuple[StuckWorker, ...] = ()
    deaf: tuple[DeafWorker, ...] = ()
    held: HeldWait | None = None
    throttled_tasks: tuple[str, ...] = ()
    starved: tuple[str, float] | None = None
    """Beside those, the task that has waited longest, and since when."""
    vanished: tuple[str, float] | None = None
    """The last worker, if it went without a goodbye, and when."""
    busy_with: str | None = None
    """Another queue that this one's workers are working on."""
    flood: tuple[str, float] | None = None
    """The task that makes up most of a backlog, and its share."""
    hazards: tuple[Hazard, ...] = ()
    broker: tuple[BrokerTrouble, ...] = ()


NO_FACTS = Facts()


class Sample(Struct, frozen=True, omit_defaults=True):
    at: float
    span: float = 0.0
    """The seconds before `at` that `flow` covers; 0 at the first poll after a break."""
    pending: Figure = UNKNOWN
    running: Figure = UNKNOWN
    retrying: Figure = UNKNOWN
    scheduled: Figure = UNKNOWN
    dead: Figure = UNKNOWN
    overdue_s: float | None = None
    """The age of the oldest due job that no scheduler has promoted."""
    ready_s: float | None = None
    """The age of the oldest pending job that a live worker could start."""
    backlog: int | None = None
    """The pending count, carried on by the flow where the source caps it."""
    flow: Flow = Flow()
    consumers: int | None = None
    unacked: int | None = None
    lag_s: float = 0.0
    slots: int | None = None
    max_attempts: int | None = None
    paused: bool = False
    throttled: bool = False
    canary: Canary | None = None
    malformed: int = 0
    ahead_s: float = 0.0
    peak_wait_s: float | None = None
    peak_run_s: float | None = None
    """In a merged sample, the highest ages of oldest pending and oldest running."""
    facts: Facts = NO_FACTS

    @property
    def highest_wait_s(self) -> float | None:
        return self.pending.oldest_s if self.peak_wait_s is None else self.peak_wait_s

    @property
    def highest_run_s(self) -> float | None:
        return self.running.oldest_s if self.peak_run_s is None else self.peak_run_s


def add_counts(parts: Iterable[dict[K, int]]) -> dict[K, int]:
    total: dict[K, int] = {}
    for part in filter(None, parts):
        for key, count in part.items():
            total[key] = total.get(key, 0) + count
    return total


def add_tasks(parts: Iterable[dict[str, TaskFlow]]) -> dict[str, TaskFlow]:
    """Of too many tasks the busiest are kept."""
    total: dict[str, TaskFlow] = {}
    for part in parts:
        for name, new in part.items():
            if old := total.get(name):
                new = TaskFlow(old.succeeded + new.succeeded, add_counts((old.runs, new.runs)))
            total[name] = new
    if len(total) <= MAX_TASKS_IN_FLOW:
        return total
    return dict(sorted(total.items(), key=lambda item: -item[1].succeeded)[:MAX_TASKS_IN_FLOW])


def add_errors(flows: Iterable[ErrorFlow]) -> tuple[ErrorFlow, ...]:
    total: dict[object, ErrorFlow] = {}
    for new in flows:
        key = error_kind(new.error, new.where), new.task, new.expected
        if old := total.get(key):
            new = structs.replace(
                new if new.died else old,
                attempts=add_counts((old.attempts, new.attempts)),
                retried=old.retried + new.retried,
                died=old.died + new.died,
            )
        total[key] = new
    return tuple(sorted(total.values(), key=lambda each: -each.died)[:MAX_ERRORS_IN_FLOW])


def add_drops(drops: Iterable[Drop]) -> tuple[Drop, ...]:
    """Past so many, further tasks go unnamed."""
    total: dict[tuple[str, str | None], Drop] = {}
    for new in drops:
        if (new.reason, new.task) not in total and len(total) >= MAX_LOSSES_IN_FLOW:
            new = structs.replace(new, task=None)
        old = total.pop((new.reason, new.task), None)
        count = new.count + (old.count if old else 0)
        total[new.reason, new.task] = structs.replace(new, count=count)
    return tuple(total.values())


def add_duplicates(duplicates: Iterable[Duplicate]) -> tuple[Duplicate, ...]:
    """Each is one repeat. Of too many, the latest are kept."""
    return tuple(duplicates)[-MAX_LOSSES_IN_FLOW:]


def add_outcomes(parts: Iterable[dict[str, tuple[int, int]]]) -> dict[str, tuple[int, int]]:
    total: dict[str, tuple[int, int]] = {}
    for part in filter(None, parts):
        for name, (passed, failed) in part.items():
            before = total.get(name, (0, 0))
            total[name] = before[0] + passed, before[1] + failed
    return total


def merge(samples: Sequence[Sample]) -> Sample:
    """Consecutive samples as one: the state of the last, the peaks, and the flow of all."""
    flows = [sample.flow for sample in samples]
    spans = [sample.span for sample in samples]
    return structs.replace(
        samples[-1],
        span=round(sum(spans), 3),
        flow=Flow(
            arrivals=_total([flow.arrivals for flow in flows], spans),
            starts=_total([flow.starts for flow in flows], spans),
            completions=_total([flow.completions for flow in flows], spans),
            redeliveries=_total([flow.redeliveries for flow in flows], spans),
            failures=sum(flow.failures for flow in flows),
            deaths=sum(flow.deaths for flow in flows),
            waits=add_counts(flow.waits for flow in flows),
            runs=add_counts(flow.runs for flow in flows),
            dependency_errors=add_counts(flow.dependency_errors for flow in flows),
            tasks=add_tasks(flow.tasks for flow in flows),
            errors=add_errors(each for flow in flows for each in flow.errors),
            derived=any(flow.derived for flow in flows),
            acks_only=any(flow.acks_only for flow in flows),
            drops=add_drops(each for flow in flows for each in flow.drops),
            duplicates=add_duplicates(each for flow in flows for each in flow.duplicates),
            releases=add_outcomes(flow.releases for flow in flows),
        ),
        peak_wait_s=_highest(sample.highest_wait_s for sample in samples),
        peak_run_s=_highest(sample.highest_run_s for sample in samples),
    )


def _total(counts: list[int | None], spans: list[float]) -> int | None:
    """The sum, stretched over the spans with no count; unknown if those are the greater part."""
    known = sum(span for count, span in zip(counts, spans, strict=True) if count is not None)
    if not known or known < sum(spans) / 2:
        return None
    return round(sum(count or 0 for count in counts) * sum(spans) / known)


def _highest(ages: Iterable[float | None]) -> float | None:
    return max((age for age in ages if age is not None), default=None)
