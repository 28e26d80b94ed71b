"""Collects one drill's checks. Those that several drills share are here."""

from collections.abc import Callable

from headway.drills.scorecard import Check, Score
from headway.drills.stage import Stage, View
from headway.engine.policy import spans_of
from headway.model.durations import say_duration
from headway.model.incidents import Incident

BLIND = (
    "Check that the monitor's source (url, prefix, table, states) is the one that the workers "
    "use, and that their HEADWAY_URL leads to this monitor."
)


class Grader:
    def __init__(self, name: str, stage: Stage, within: float) -> None:
        self._name, self._stage, self._within = name, stage, within
        self._checks: list[Check] = []
        self._detections: list[float] = []
        self._recoveries: list[float] = []

    def check(self, expected: str, seen: str, passed: bool, advice: str) -> bool:
        self._checks.append(Check(expected, seen, passed, None if passed else advice))
        return passed

    def has_time_for(self, seconds: float, setting: str) -> bool:
        """Limits under which no alert can come in time are a miss, and need no waiting for."""
        return seconds <= self._within or self.check(
            f"an alert within {say_duration(self._within)}",
            f"with these limits it may take {say_duration(seconds)}",
            False,
            f"Lower {setting} for this queue, or give the drill a longer --within.",
        )

    def alerts(
        self,
        expected: str,
        is_right: Callable[[Incident], bool],
        deadline: float,
        meanwhile: Callable[[View], None] = lambda view: None,
    ) -> list[View]:
        """Watch until the right incident is open, and return all that was seen on the way."""
        views, found = [], None
        for view in self._stage.watch(deadline, f"waiting for {expected}"):
            views.append(view)
            if view.incident and is_right(view.incident):
                found = view.incident
                self._detections.append(view.seconds)
                break
            meanwhile(view)
        queue, at = views[-1].queue, say_duration(views[-1].seconds)
        seen = f"{found.cause} after {at}" if found else f"{queue.cause}: {queue.summary}"
        advice = BLIND
        if queue.status != "ok" and queue.cause != "unreadable":
            advice = "Another cause leads. Mend that fault first, or set wait and run to fit."
        self.check(f"{expected} within {say_duration(deadline)}", seen, bool(found), advice)
        if found and self._stage.monitor.notify:
            self._is_delivered(found)
        return views

    def recovers(self) -> None:
        """Wait until the incident has resolved too, so that the next drill gets its own."""
        stage, well_at = self._stage, None
        patience = (
            spans_of(stage.limits).horizon
            + 2 * spans_of(stage.limits).sustained
            + 2 * stage.lag
            + 20
        )
        for view in stage.watch(patience, "recovering"):
            well_at = (well_at or view.seconds) if view.queue.status == "ok" else None
            if view.is_calm:
                self._recoveries.append(well_at or 0.0)
                break
            stage.hurry()
            # A job that the drill has killed needs no review.
            if view.incident and view.incident.drill and view.incident.cause == "dead_jobs":
                stage.monitor.acknowledge(view.incident)
        else:
            advice = "Check that the workers run again, and have the capacity to catch up."
            self.check(
                f"ok again within {say_duration(patience)}", view.queue.summary, False, advice
            )
        stage.clear_up()

    def score(self) -> Score:
        passed = all(check.passed for check in self._checks)
        times = (round(max(s), 1) if s else None for s in (self._detections, self._recoveries))
        return Score(self._name, passed, self._checks, *times)

    def _is_delivered(self, incident: Incident) -> None:
        stage = self._stage
        for _ in stage.watch(stage.seconds + 30, "waiting for the delivery"):
            deliveries = stage.monitor.detail(incident).deliveries
            if all(each.state != "pending" or each.error for each in deliveries):
                break
        reached = sorted({each.channel for each in deliveries if each.state == "delivered"})
        errors = [f"{each.channel}: {each.error}" for each in deliveries if each.error]
        nothing = f"withheld ({incident.withheld})" if incident.withheld else "no channel takes it"
        self.check(
            "the alert is delivered",
            "; ".join(errors) or (f"delivered to {', '.join(reached)}" if reached else nothing),
            bool(reached) and not errors,
            'Set mode = "alert", end any silence, and check level and queues under [alerts]. '
            "`headway alerts test` tries each channel.",
        )
