"""One queue's part of the engine: its window and baseline, and the way from sample to verdict."""

from collections.abc import Iterable, Sequence

from headway.engine import policy
from headway.engine.baselines import accepting, learner
from headway.engine.features import Features, Surroundings
from headway.engine.findings import TypedFinding
from headway.engine.observe.observer import QueueObserver
from headway.engine.observe.registry import QueueReports
from headway.engine.rules.failures import Outage, ReleaseFails, WorkerFails
from headway.engine.rules.shares import ManyFail
from headway.engine.rules.silence import Silent
from headway.engine.verdict import findings_of, verdict_of
from headway.engine.window import slide
from headway.model.baselines import Baseline
from headway.model.causes import row_of
from headway.model.limits import Limits
from headway.model.losses import BrokerTrouble
from headway.model.readings import QueueReading
from headway.model.samples import Sample
from headway.model.status import QueueStatus
from headway.model.targets import Target
from headway.model.work import Deploy


class QueueEngine:
    def __init__(
        self,
        queue_id: str,
        limits: Limits,
        stored: Iterable[Sample] = (),
        baseline: Baseline | None = None,
    ) -> None:
        self.id, self.limits, self.baseline = queue_id, limits, baseline or Baseline()
        self._source = Target.parse(queue_id).source
        self.observer = QueueObserver()
        self.window: list[Sample] = []
        for sample in stored:
            slide(self.window, sample, policy.spans_of(limits).horizon)
        self._trouble = learner.LastFindings()
        self._saved_at = self.baseline.at
        self._is_well, self._has_news = True, False
        if baseline and self.window:
            learner.resume(baseline, self.window[-1])
            self._note(findings_of(Features(self.window, limits, baseline)))

    @property
    def is_dormant(self) -> bool:
        if not self.window or (last := self.window[-1]).pending.count:
            return False
        moved_at = max(last.facts.started_at or 0, last.facts.succeeded_at or 0)
        return last.at - moved_at > policy.WEEK_S

    def observe(
        self,
        reading: QueueReading,
        reports: QueueReports,
        now: float,
        troubles: tuple[BrokerTrouble, ...] = (),
    ) -> Sample:
        previous = self.window[-1] if self.window else None
        return self.observer.observe(reading, reports, self.limits, previous, now, troubles)

    def judge(
        self, sample: Sample, reviewed_at: float = 0.0, deploys: Sequence[Deploy] = ()
    ) -> QueueStatus:
        """Take the next sample, which may be fresh or from the store."""
        return verdict_of(self.id, *self.take(sample, reviewed_at, deploys))

    def take(
        self, sample: Sample, reviewed_at: float = 0.0, deploys: Sequence[Deploy] = ()
    ) -> tuple[Features, list[TypedFinding]]:
        """The same without the wording, for when only the baseline is wanted."""
        slide(self.window, sample, policy.spans_of(self.limits).horizon)
        around = Surroundings(self._source, reviewed_at, deploys, self.id, self.observer.releases)
        features = Features(self.window, self.limits, self.baseline, around)
        learner.learn(features, self._trouble)
        found = findings_of(features)
        if found:
            accepting.set_aside(features, found)
        if found or not self._is_well:
            self._note(found)
        return features, found

    def take_over(self, seeded: Baseline) -> None:
        if seeded.watched_s > self.baseline.watched_s + policy.LEAST_SEED_S:
            seeded.accepted_at = self.baseline.accepted_at
            self.baseline, self._has_news = seeded, True
        self.baseline.is_seeded = True

    def accept(self, at: float) -> None:
        """A user has called the latest trouble normal."""
        if at > self.baseline.accepted_at:
            accepting.accept(self.baseline, at)
            self._trouble, self._has_news = learner.LastFindings(), True

    def baseline_to_save(self) -> Baseline | None:
        """The baseline, if it is time to store it."""
        baseline = self.baseline
        every_s = min(policy.SAVE_YOUNG_SHARE * baseline.watched_s, policy.SAVE_AT_LEAST_S)
        if not self._is_well:
            every_s = min(every_s, policy.SAVE_IN_TROUBLE_S)
        if not self._has_news and 0 <= baseline.at - self._saved_at < every_s:
            return None
        self._saved_at, self._has_news = baseline.at, False
        return baseline

    def _note(self, found: Sequence[TypedFinding]) -> None:
        trouble = learner.LastFindings(
            is_sent=any(not each.quiet and _is_delay(each) for each in found),
            has_outage=any(isinstance(each, ManyFail | Outage) for each in found),
            blames_worker=any(isinstance(each, WorkerFails | ReleaseFails) for each in found),
            is_silent=any(isinstance(each, Silent) and not each.tasks for each in found),
        )
        self._has_news |= trouble != self._trouble or self._is_well == bool(found)
        self._trouble, self._is_well = trouble, not found


def _is_delay(found: TypedFinding) -> bool:
    """A dead job says nothing against the waits and run times of the others."""
    return not row_of(found.named_cause).needs_review
