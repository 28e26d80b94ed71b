"""Calibrates the queues and crons of one store."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import get_args

from msgspec.structs import replace

from headway.calibration import records, usual
from headway.calibration.crons import calibrate_cron
from headway.calibration.faults import reasons_to_leave_out, run_age, wait_age
from headway.calibration.replay import replay
from headway.calibration.report import (
    Calibration,
    CronCalibration,
    LeftOut,
    QueueCalibration,
    Reason,
    Suggestion,
)
from headway.calibration.snippet import snippet
from headway.calibration.suggest import cautions, suggest
from headway.config.load import Config
from headway.config.queues import QueueSettings
from headway.config.tables import nearest
from headway.crons.settings import CronSettings
from headway.engine.history import is_rolled_up
from headway.model.durations import DAY_S, parse_duration
from headway.model.limits import Limit, Limits
from headway.model.samples import Sample
from headway.model.settings import UnusableInput
from headway.model.targets import SDK_SOURCE
from headway.store.crons import records as cron_records
from headway.store.crons import survey as cron_survey
from headway.store.database import Store
from headway.store.incidents.silences import moment
from headway.store.queues.history import History
from headway.store.queues.roll_ups import KEPT

LAST = "7d"
_MOST_RUNS = 1000


def history_span(text: str) -> float:
    """Raises ValueError."""
    if (seconds := parse_duration(text)) > max(KEPT.values()):
        raise ValueError("history is kept for 31d")
    return seconds


class Calibrator:
    def __init__(
        self,
        store: Store,
        config: Config,
        now: float,
        *,
        last_s: float = history_span(LAST),
        short: bool = False,
        tried: Mapping[str, QueueSettings] | None = None,
        pace: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
    ) -> None:
        """`short` suggests on too little history. `tried` is replayed in place of the suggestion.

        A replay takes its samples through `pace`, which may slow it down.
        """
        self._store = store
        self._config = config
        self._now = now
        self._since = now - last_s
        self._short = short
        self._tried = tried
        self._pace = pace

    def targets(self, pattern: str = "*") -> list[str]:
        """The queue ids and "cron/NAME" that fit a glob. Raises UnusableInput if it fits none."""
        config = self._config
        known = History(self._store).watched_after(self._since)
        if config.sources and not config.urls:
            # The config would refuse limits for a source that has left it.
            known = [id for id in known if id.partition("/")[0] in (*config.sources, SDK_SOURCE)]
        with self._store.read() as db:
            registered = [c.name for c in cron_survey.all_crons(db).values() if c.registered]
        known += [f"cron/{name}" for name in sorted({*config.crons, *registered})]
        if pattern in known:
            return [pattern]
        glob = pattern if "/" in pattern else f"*/{pattern}"
        chosen = [target for target in known if fnmatchcase(target, glob)]
        if not chosen and pattern != "*":
            hint = nearest(pattern, known) if known else "nothing has any yet"
            raise UnusableInput(f'no queue or cron with history fits "{pattern[:300]}"; {hint}')
        return chosen

    def calibrate(self, target: str) -> QueueCalibration | CronCalibration | None:
        source, _, name = target.partition("/")
        return self.cron(name) if source == "cron" else self.queue(target)

    def document(self, parts: Sequence[QueueCalibration | CronCalibration | None]) -> Calibration:
        queues = [part for part in parts if isinstance(part, QueueCalibration)]
        crons = [part for part in parts if isinstance(part, CronCalibration)]
        return Calibration(moment(self._now), queues, crons, snippet(self._config, queues, crons))

    def cron(self, name: str) -> CronCalibration:
        with cron_records.reading(self._store) as ledger:
            runs = ledger.history(name, _MOST_RUNS)
        settings = self._config.crons.get(name, CronSettings())
        return calibrate_cron(name, settings, runs, short=self._short)

    def queue(self, queue_id: str) -> QueueCalibration | None:
        """None if it has no history."""
        samples = History(self._store).read(queue_id, self._since, self._now)
        if not samples:
            return None
        entries, poll = self._config.queues, self._config.server.poll
        phases = records.phases(self._store, queue_id, self._since, self._now)
        reasons = reasons_to_leave_out(samples, phases, poll)
        kept = [sample for sample, reason in zip(samples, reasons, strict=True) if not reason]
        ranges, peak, jobs = usual.ranges(kept), usual.peak_hour(kept), usual.jobs_in(kept)
        needs = usual.shortfall(samples, kept)
        is_enough = needs is None or (self._short and jobs != 0)
        suggested = suggest(queue_id, ranges, entries, poll) if is_enough else {}
        drills = [phase for phase in phases if phase.drill]
        rolled_up = [sample.at for sample in samples if is_rolled_up(sample, poll)]
        watched_s = usual.watched_s(samples)
        return QueueCalibration(
            id=queue_id,
            since=moment(samples[0].at - samples[0].span),
            until=moment(samples[-1].at),
            watched_s=round(watched_s, 1),
            jobs=jobs,
            usual=ranges,
            peak_hour_utc=peak[0] if peak else None,
            peak_hour=peak[1] if peak else None,
            left_out=list(_left_out(samples, reasons)),
            needs=needs,
            suggested=suggested,
            replays={
                name: replay(self._pace(samples), limits, drills)
                for name, limits in self._to_replay(queue_id, suggested)
            },
            approximate_until=moment(rolled_up[-1]) if rolled_up else None,
            notes=[*cautions(ranges, suggested), *(_youth(watched_s) if suggested else ())],
        )

    def _to_replay(
        self, queue_id: str, suggested: Mapping[str, Suggestion]
    ) -> Iterator[tuple[str, Limits]]:
        present = self._config.limits_of(queue_id)
        yield "present", present
        if self._tried is not None:
            yield "tried", replace(self._config, queues=dict(self._tried)).limits_of(queue_id)
        elif suggested:
            limits = {name: Limit(each.warn_s, each.critical_s) for name, each in suggested.items()}
            yield "suggested", replace(present, **limits)


def _left_out(samples: Sequence[Sample], reasons: Sequence[Reason | None]) -> Iterator[LeftOut]:
    pairs = zip(samples, reasons, strict=True)
    for is_out, group in groupby(pairs, key=lambda pair: pair[1] is not None):
        if is_out:
            stretch, why = zip(*group, strict=True)
            highest = max(max(wait_age(sample), run_age(sample)) for sample in stretch)
            since, until = stretch[0].at - stretch[0].span, stretch[-1].at
            reason = next(reason for reason in get_args(Reason) if reason in why)
            yield LeftOut(moment(since), moment(until), reason, round(highest, 3))


def _youth(watched_s: float) -> Iterator[str]:
    if watched_s < 3 * DAY_S:
        yield (
            "Under three days of history cannot tell a daily peak from a one-off. Calibrate again "
            "after a week."
        )
