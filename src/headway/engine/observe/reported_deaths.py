"""Adds what workers have said of a job to its death, where only the source knows of that."""

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.observe.outcomes import Failed, Outcomes
from headway.model.processes import Counted

MAX_KEPT = 2000


class ReportedDeaths:
    def __init__(self) -> None:
        self._reported: dict[str, Failed] = {}
        self._held: list[Failed] = []
        self._dropped_at: dict[str | None, float] = {}
        """By task."""

    def join(
        self, by_source: Outcomes, by_reports: Outcomes | None, counted: list[Counted], now: float
    ) -> None:
        """A death whose report may be on its way is held back for a poll."""
        reported = self._reported
        for failed in by_reports.failed if by_reports else ():
            reported.pop(failed.job.id, None)
            reported[failed.job.id] = failed
        oldest = now - policy.REPORTED_FAILURES_KEPT_S
        while reported and (len(reported) > MAX_KEPT or next(iter(reported.values())).at < oldest):
            del reported[next(iter(reported))]
        dropped = {drop.task: now for each in counted for drop in each.tally.dropped}
        if dropped or self._dropped_at:
            self._dropped_at = {
                t: at for t, at in (self._dropped_at | dropped).items() if at > oldest
            }
        if not (by_source.failed or self._held):
            return
        joined, self._held = [self._with_report(each) for each in self._held], []
        for failed in by_source.failed:
            is_early = by_reports is not None and now - failed.at < policy.REPORT_LAG_S
            if failed.job.state != "dead":
                joined.append(failed)
            elif is_early and failed.job.id not in reported:
                self._held.append(failed)
            else:
                joined.append(self._with_report(failed))
        by_source.failed = [each for each in joined if not self._was_dropped(each)]

    def _was_dropped(self, failed: Failed) -> bool:
        """Some brokers put a job that its worker discards among the dead."""
        job = failed.job
        return job.state == "dead" and job.id not in self._reported and job.task in self._dropped_at

    def _with_report(self, death: Failed) -> Failed:
        if (said := self._reported.get(death.job.id)) is None:
            return death
        job = replace(
            death.job,
            task=said.job.task or death.job.task,
            error=death.job.error or said.job.error,
            dependency=said.job.dependency or death.job.dependency,
            ref=said.job.ref,
        )
        return replace(
            death, job=job, where=said.where, expected=said.expected, release=said.release
        )
