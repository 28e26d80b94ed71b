"""Checks that a queue can safely be drilled, and runs the drills in turn."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from headway.config.load import Config
from headway.config.tables import nearest
from headway.drills.grader import BLIND, Grader
from headway.drills.monitor import Monitor
from headway.drills.scorecard import Check, Score, Scorecard
from headway.drills.scripts import SCRIPTS
from headway.drills.stage import Stage
from headway.engine.policy import spans_of
from headway.model.drills import DrillTerms
from headway.model.settings import UnusableInput
from headway.sources import SourceSettings, Unreadable, open_source
from headway.writers import WRITERS, open_writer

TIMEOUT_S = 10.0
FIRST_JOB_S = 30.0
_NEEDS = "Run the workers with the SDK, HEADWAY_DRILLS=1 and HEADWAY_URL set to this monitor."


def run_drills(
    config: Config,
    monitor: Monitor,
    names: Sequence[str],
    within: float,
    say: Callable[[str], None],
    interrupted: threading.Event,
) -> Scorecard:
    """Raises UnusableInput and Interrupted, once it has cleared up."""
    settings = _source_of(config, monitor.queue_id)
    queue = monitor.queue()
    if queue.status == "unknown":
        check = Check("the monitor can read the queue", queue.summary, False, BLIND)
        return Scorecard(monitor.queue_id, False, [Score(name, False, [check]) for name in names])
    incident = monitor.incident()
    if (queue.status != "ok" or incident) and not (incident and incident.drill):
        raise UnusableInput(f"the queue is in trouble already: {(incident or queue).summary}")
    try:
        with ExitStack() as stack:
            terms = monitor.begin()
            stack.callback(_end, monitor)
            _check_workers(terms, queue.consumers, may_be_unseen=settings.kind == "sql")
            source = stack.enter_context(closing(open_source(settings, TIMEOUT_S)))
            writer = stack.enter_context(closing(open_writer(settings, TIMEOUT_S)))
            row = config.drill.row or getattr(settings, "canary_row", None)
            drill = replace(config.drill, row=row)
            stage = Stage(monitor, terms, source, writer, drill, say, interrupted)
            stack.callback(stage.clear_up)
            _warm_up(stage)
            scores = []
            for name in names:
                say(name)
                SCRIPTS[name](stage, grader := Grader(name, stage, within))
                scores.append(grader.score())
    except Unreadable as error:
        raise UnusableInput(f"{monitor.queue_id}: {error}") from None
    return Scorecard(monitor.queue_id, all(score.passed for score in scores), scores)


def _source_of(config: Config, queue_id: str) -> SourceSettings:
    name, slash, _ = queue_id.partition("/")
    if not config.sources:
        raise UnusableInput("the config has no [sources.NAME] table; `headway init` writes one")
    if not slash:
        raise UnusableInput(f'a queue is source/name, as in "{next(iter(config.sources))}/{name}"')
    if name not in config.sources:
        raise UnusableInput(f'the config has no source "{name}"; {nearest(name, config.sources)}')
    if (kind := config.sources[name].kind) not in WRITERS:
        raise UnusableInput(
            f"a {kind} source cannot be drilled: drill jobs run on Celery, RQ, Dramatiq and "
            "jobs tables"
        )
    return config.sources[name]


def _check_workers(terms: DrillTerms, consumers: int | None, *, may_be_unseen: bool) -> None:
    if unwilling := [worker.name for worker in terms.workers if not worker.takes_part]:
        raise UnusableInput(
            f"these workers lack HEADWAY_DRILLS=1, so they may be production's: "
            f"{', '.join(sorted(unwilling)[:10])}"
        )
    if not (terms.workers or may_be_unseen):
        raise UnusableInput(f"no worker of this queue reports to the monitor. {_NEEDS}")
    if len(terms.workers) < (consumers or 0):
        raise UnusableInput(f"only {len(terms.workers)} of {consumers} workers report. {_NEEDS}")


def _warm_up(stage: Stage) -> None:
    """Harmless jobs prove the path, and show the workers of a table, which idle unseen."""
    stage.say("checking the workers")
    with stage.round(FIRST_JOB_S):
        stage.send("work", max(stage.slots, 6))
        if not stage.wait_for_jobs(FIRST_JOB_S):
            raise UnusableInput(f"the workers have not finished a harmless drill job. {_NEEDS}")
        for _ in stage.watch(stage.seconds + 2 * stage.limits.poll + 1.5, "waiting for reports"):
            pass
    terms = stage.monitor.renew()
    _check_workers(terms, None, may_be_unseen=False)
    stage.slots = terms.slots
    for view in stage.watch(2 * spans_of(stage.limits).horizon, "waiting for calm"):
        if view.is_calm:
            return
    raise UnusableInput(f"the queue does not calm down: {view.queue.summary}")


def _end(monitor: Monitor) -> None:
    try:
        is_calm = monitor.queue().status == "ok" and monitor.incident() is None
    except UnusableInput:
        is_calm = False
    monitor.end(is_calm=is_calm)
