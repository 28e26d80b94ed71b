"""Gives a target's problem the `runbook` and `labels` that the config has for it."""

from collections.abc import Mapping

from msgspec.structs import replace

from headway.config.labelling import labelling_of
from headway.config.load import Config
from headway.crons.service import CronService
from headway.incidents.rules import Assessment
from headway.model.labels import Labelled
from headway.model.status import Verdicts
from headway.model.targets import CRON_SOURCE, Target

MAX_REMEMBERED = 20_000


class Labeller:
    def __init__(self, config: Config, crons: CronService) -> None:
        self._config, self._crons = config, crons
        self._known: dict[tuple[str, str | None], Labelled] = {}

    def of(self, target: str, task: str | None = None) -> Labelled:
        if (found := self._known.get((target, task))) is None:
            parsed = Target.parse(target)
            cron = self._crons.ledger.settings(parsed.name) if parsed.kind == "cron" else None
            found = labelling_of(self._config, target, task, cron)
            if len(self._known) < MAX_REMEMBERED:
                self._known[target, task] = found
        return found

    def label(self, assessment: Assessment, latest: Mapping[str, Verdicts]) -> Assessment:
        if (problem := assessment.problem) is None:
            return assessment
        tasks = (each.name for each in problem.shares if each.kind == "task")
        own = self.of(assessment.target, problem.basis.task or next(tasks, None))
        ids = (
            id for t in (assessment.target, *problem.targets_under) for id in self._in(t, latest)
        )
        distinct = {
            tuple((self.of(id).labels or {}).items()) for id in ids if id != assessment.target
        }
        under = tuple(dict(each) for each in sorted(distinct) if each)
        problem = replace(problem, runbook=own.runbook, labels=own.labels or {}, labels_under=under)
        return replace(assessment, problem=problem)

    def _in(self, target: str, latest: Mapping[str, Verdicts]) -> list[str]:
        """Whoever is told of a queue or a cron must know when its whole source cannot be read."""
        parsed = Target.parse(target)
        if parsed.kind != "source":
            return [target]
        if parsed.source == CRON_SOURCE:
            return [str(Target.cron(name)) for name in self._config.crons]
        verdicts = latest.get(parsed.source)
        named = [id for id in self._config.queues if id.startswith(f"{parsed.source}/")]
        return named + [queue.id for queue in (verdicts.queues if verdicts else ())]
