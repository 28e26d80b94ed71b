"""Counts a queue's traffic from whichever of the source and the SDK knows it better."""

from headway.model.figures import Figure
from headway.model.readings import QueueReading
from headway.model.reports import Tally
from headway.model.samples import Flow, Sample, add_counts
from headway.window.outcomes import Outcomes

LAG_S = 3.0
"""How far the SDK's counts may trail a reading."""


class FlowCounter:
    def __init__(self) -> None:
        self._early = 0
        self._early_at = 0.0

    def count(
        self,
        reading: QueueReading,
        tallies: list[Tally] | None,
        explicit: bool,
        outcomes: Outcomes,
        deaths: int,
        growth: int | None,
        now: float,
    ) -> Flow:
        """`tallies` is None with no SDK. `growth` is the change in the pending count."""
        arrivals, derived = reading.arrivals, False
        if tallies is None:
            starts, completions = reading.starts, None if explicit else reading.completions
            waits, runs = reading.waits, reading.runs
        else:
            starts = sum(tally.started for tally in tallies)
            completions = sum(tally.done if explicit else tally.succeeded for tally in tallies)
            waits = add_counts(tally.waits for tally in tallies) or reading.waits
            runs = add_counts(tally.runs for tally in tallies)
            # A source that sees only a backlog counts arrivals only while there is one.
            if growth is not None and (arrivals is None or reading.running.count is None):
                first_starts = sum(tally.first_starts for tally in tallies)
                arrivals, derived = self._arrivals(growth + first_starts, now), True
        return Flow(
            arrivals,
            starts,
            completions,
            outcomes.failures,
            deaths,
            waits,
            runs,
            dict(outcomes.dependency_errors),
            derived,
        )

    def _arrivals(self, balance: int, now: float) -> int:
        """Jobs leave the backlog a moment before their starts are reported: carry the gap."""
        if balance < 0:
            self._early_at = now
        balance -= self._early
        self._early = -balance if balance < 0 and now - self._early_at < LAG_S else 0
        return max(0, balance)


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
