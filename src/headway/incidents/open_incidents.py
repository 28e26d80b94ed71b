"""Applies the rules to the stored incidents, and writes their timelines."""

from collections.abc import Callable, Iterable

import sqlalchemy as sa
from msgspec.structs import replace

from headway.incidents.actions import signed
from headway.incidents.assessments import say_ending
from headway.incidents.rules import Assessment, TargetState, advance, resumed
from headway.model.incidents import Event, OpenIncident, Problem, Silence, Withheld
from headway.store.incidents import drills, records, silences

FIGURES_S = 60.0
"""Words and figures that only drift are stored once in this time, and all in the same poll."""
YOUNG_S = 120.0
"""Until then they are stored at every poll, as a minute is a large part of what they say."""


class OpenIncidents:
    """The open incidents, for the length of one transaction.

    `states` holds only the clocks of the holds. The store has the last word on what is open, so
    a restart or a change of leader loses nothing else.
    """

    def __init__(
        self,
        db: sa.Connection,
        states: dict[str, TargetState],
        observes: Callable[[str], bool],
        now: float,
    ) -> None:
        self.states = dict(states)
        self.open = records.open_incidents(db, now)
        self._db = db
        self._observes = observes
        self._now = now
        self._silences = silences.standing(db, now)
        self._drills = {
            queue: drill for drill in drills.standing(db, now) for queue in drill.queues
        }

    def take(self, assessments: Iterable[Assessment]) -> dict[int, str]:
        """Returns the last words of each incident that these assessments resolve."""
        endings, told = {}, set()
        for assessment in assessments:
            target = records.storable(assessment.target)
            before = self.open.get(target)
            state, event = advance(self._state(target, before), assessment, self._now)
            self.states[target] = state
            if state.problem:
                self.open[target] = self._write(target, before, state, state.problem, event)
                told |= {target} if event else set()
            elif before:
                endings[before.id] = self._resolve(self.open.pop(target), assessment)
        for target, incident in self.open.items():
            recovering = self._state(target, incident).well_since is not None
            if incident.drill and not recovering and target not in self._drills:
                incident = self._outlast_drill(incident)
            self.open[target] = replace(
                self._withhold(incident, target in told), recovering=recovering
            )
        return endings

    def _state(self, target: str, incident: OpenIncident | None) -> TargetState:
        return resumed(self.states.get(target, TargetState()), incident)

    def _write(
        self,
        target: str,
        before: OpenIncident | None,
        state: TargetState,
        problem: Problem,
        event: Event | None,
    ) -> OpenIncident:
        if before and replace(problem, as_of=before.problem.as_of) == before.problem:
            problem = before.problem
        else:
            problem = replace(problem, as_of=self._now)
        incident = before or records.add(
            self._db, target, problem, self._now, target in self._drills
        )
        if problem is not incident.problem and (event or self._is_due(incident, problem)):
            records.set_problem(self._db, incident.id, problem)
        if incident.acknowledged and not state.acknowledged:
            records.unacknowledge(self._db, incident.id)
        if event:
            text = problem.dated_summary or problem.summary
            records.add_entry(self._db, incident.id, event, text, self._now, problem)
        return replace(incident, problem=problem, acknowledged=state.acknowledged)

    def _is_due(self, incident: OpenIncident, problem: Problem) -> bool:
        """Whether the store needs the problem now. Messages always get the latest."""
        stored = incident.problem
        return (
            self._now - incident.opened_at < YOUNG_S
            or self._now // FIGURES_S != (stored.as_of or 0) // FIGURES_S
            or _substance(problem) != _substance(stored)
        )

    def _resolve(self, incident: OpenIncident, assessment: Assessment) -> str:
        ending = say_ending(assessment, incident, self._now)
        records.resolve(self._db, incident.id, self._now)
        records.add_entry(self._db, incident.id, "resolved", ending, self._now)
        return ending

    def _outlast_drill(self, incident: OpenIncident) -> OpenIncident:
        records.set_real(self._db, incident.id)
        text = "The drill is over and the trouble is not, so it counts as real from here on."
        records.add_entry(self._db, incident.id, "note", text, self._now)
        return replace(incident, drill=False)

    def _withhold(self, incident: OpenIncident, has_news: bool) -> OpenIncident:
        """Decide whether anybody may be told, and say on the timeline why not."""
        silence = silences.covering(self._silences, incident.target, self._now)
        withheld = self._reason(incident, silence)
        db, now, is_new = self._db, self._now, withheld != incident.withheld
        if is_new:
            records.set_withheld(db, incident.id, withheld)
            if incident.withheld == "silenced" and silence is None:
                records.add_entry(db, incident.id, "unsilenced", "The silence is over.", now)
            if withheld == "silenced" and silence:
                what = f"Silenced until {silence.ends_at:%Y-%m-%d %H:%M:%S} UTC"
                text = signed(what, silence.by, silence.reason)
                records.add_entry(db, incident.id, "silenced", text, now)
            if withheld == "default_limits":
                text = "Not sent: on default limits, this is not yet a reason to tell anybody."
                records.add_entry(db, incident.id, "note", text, now)
            if withheld == "drill":
                records.add_entry(db, incident.id, "note", "Not sent: it is a drill.", now)
        if withheld == "observe" and (is_new or has_news):
            text = 'Headway would have alerted, but mode is "observe".'
            records.add_entry(db, incident.id, "would_alert", text, now, incident.problem)
        return replace(incident, withheld=withheld)

    def _reason(self, incident: OpenIncident, silence: Silence | None) -> Withheld | None:
        if silence:
            return "silenced"
        if incident.problem.quiet:
            return "default_limits"
        if self._observes(incident.target):
            return "observe"
        if incident.drill and (drill := self._drills.get(incident.target)):
            return None if drill.notify else "drill"
        # What is left of a drill is about to resolve, and stays as it was.
        return "drill" if incident.drill and incident.withheld else None


def _substance(problem: Problem) -> Problem:
    """Without what drifts from poll to poll."""
    return replace(problem, summary="", advice="", evidence={}, as_of=None)
