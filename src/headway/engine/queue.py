"""One queue's part of the engine: its window, and the way from a sample to a verdict."""

from collections.abc import Iterable

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.observe.observer import QueueObserver
from headway.engine.observe.registry import QueueReports
from headway.engine.verdict import verdict_of
from headway.engine.window import slide
from headway.model.limits import Limits
from headway.model.readings import QueueReading
from headway.model.samples import Sample
from headway.model.status import QueueStatus


class QueueEngine:
    def __init__(self, queue_id: str, limits: Limits, stored: Iterable[Sample] = ()) -> None:
        self.id, self.limits = queue_id, limits
        self.observer = QueueObserver()
        self.window: list[Sample] = []
        for sample in stored:
            slide(self.window, sample, policy.spans_of(limits).horizon)

    def observe(self, reading: QueueReading, reports: QueueReports, now: float) -> Sample:
        previous = self.window[-1] if self.window else None
        return self.observer.observe(reading, reports, self.limits, previous, now)

    def judge(self, sample: Sample, reviewed_at: float = 0.0) -> QueueStatus:
        """Take the next sample, which may be fresh or from the store."""
        slide(self.window, sample, policy.spans_of(self.limits).horizon)
        return verdict_of(self.id, Features(self.window, self.limits, reviewed_at))
