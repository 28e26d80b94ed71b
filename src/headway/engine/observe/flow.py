"""Counts a queue's traffic from whichever of the source and the SDK knows it better."""

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.observe.losses import Repeats, drops_of
from headway.engine.observe.outcomes import error_flows
from headway.engine.observe.view import PollView
from headway.model.figures import Figure, Histogram
from headway.model.readings import TaskFlow
from headway.model.reports import Tally
from headway.model.samples import Flow, Sample, add_counts, add_outcomes, add_tasks


class FlowCounter:
    def __init__(self) -> None:
        self._repeats = Repeats()
        self._early = 0
        self._early_at = 0.0

    def count(
        self, view: PollView, pending: Figure, deaths: int, source_knows_deaths: bool
    ) -> Flow:
        reading, outcomes = view.reading, view.outcomes
        flow = Flow(
            failures=outcomes.failures,
            deaths=deaths,
            redeliveries=reading.redeliveries,
            dependency_errors=dict(outcomes.dependency_errors),
            errors=error_flows(outcomes, view.by_source if source_knows_deaths else outcomes),
            drops=drops_of(view),
            duplicates=self._repeats.duplicates(view),
            releases=_releases(view),
        )
        if view.last is None:
            return flow
        if not view.sees.reports:
            return replace(
                flow,
                arrivals=reading.arrivals,
                starts=reading.starts,
                completions=None if view.explicit else reading.completions,
                waits=reading.waits,
                runs=reading.runs,
                tasks={} if view.explicit else reading.tasks,
                acks_only=reading.acks_only,
            )
        # Reports held back during a break tell of failures, but would distort the rates.
        tallies = [each.tally for each in view.reports.counted if each.at > view.watched_since]
        arrivals, before, derived = reading.arrivals, view.last.pending.count, False
        # A source that sees only a backlog counts arrivals only while there is one.
        uncounted = arrivals is None or not view.sees.running
        if uncounted and pending.count is not None and before is not None:
            balance = pending.count - before + sum(tally.first_starts for tally in tallies)
            balance += sum(drop.count for drop in flow.drops)
            balance -= _retries_that_joined(tallies, view.last.retrying, reading.retrying)
            arrivals, derived = self._arrivals(balance, view.now, reading.lag_s), True
        return replace(
            flow,
            arrivals=arrivals,
            derived=derived,
            starts=sum(tally.started for tally in tallies),
            completions=sum(tally.done if view.explicit else tally.succeeded for tally in tallies),
            waits=add_counts(tally.waits for tally in tallies) or reading.waits,
            runs=add_counts(tally.runs for tally in tallies),
            tasks=add_tasks(_tasks(tally) for tally in tallies if tally.succeeded),
        )

    def _arrivals(self, balance: int, now: float, lag_s: float) -> int:
        """Jobs leave the backlog a moment before their starts are reported: carry the gap."""
        if balance < 0:
            self._early_at = now
        balance -= self._early
        self._early = (
            -balance if balance < 0 and now - self._early_at < policy.REPORT_LAG_S + lag_s else 0
        )
        return max(0, balance)


def _retries_that_joined(tallies: list[Tally], before: Figure, after: Figure) -> int:
    """By how many the retries in the backlog have grown, which are no new jobs."""
    if not before.count_is == after.count_is == "exact":
        return 0
    failed = sum(tally.failed - tally.dead for tally in tallies)
    restarted = sum(tally.started - tally.first_starts for tally in tallies)
    return failed - restarted - ((after.count or 0) - (before.count or 0))


def _tasks(tally: Tally) -> dict[str, TaskFlow]:
    runs = task_runs(tally)
    return {name: TaskFlow(n, runs.get(name, {})) for name, (n, _) in tally.tasks.items() if n}


def task_runs(tally: Tally) -> dict[str, Histogram]:
    """A reporter that gives no run times by task has still told them if only one task ran."""
    if tally.task_runs or not tally.succeeded:
        return tally.task_runs
    return {name: tally.runs for name, (n, _) in tally.tasks.items() if n == tally.succeeded}


def _releases(view: PollView) -> dict[str, tuple[int, int]]:
    labels = {each.release for each in view.reports.counted if each.worker}
    if len(labels.union(main.report.release for main in view.workers.live)) <= 1:
        return {}
    tallies = ((each.release or "", each.tally) for each in view.reports.counted)
    return add_outcomes({label: (t.succeeded, t.failed)} for label, t in tallies)


def backlog_of(pending: Figure, flow: Flow, previous: Sample | None) -> int | None:
    """The pending count; past a source's cap, the flow keeps track of its changes."""
    if pending.count is None or pending.count_is == "exact":
        return pending.count
    leaving = flow.completions if flow.starts is None else flow.starts
    if previous and previous.backlog and flow.arrivals is not None and leaving is not None:
        if flow.derived or previous.pending.count_is == "exact":
            return pending.count
        return max(0, previous.backlog + flow.arrivals - leaving)
    return pending.count
