"""The hours before the demo began, which are made up so that Headway has something to go by."""

import math
import random

from headway.config.load import Config
from headway.demo.billing import DECLINED, DECLINED_SHARE
from headway.demo.shop import RELEASE, TRAFFIC
from headway.demo.tasks import CHARGE, EXPORT, INVOICE, Task, tasks_of
from headway.engine.engine import Outputs
from headway.engine.queue import QueueEngine
from headway.model.durations import HOUR_S, MINUTE_S
from headway.model.figures import EMPTY, histogram
from headway.model.readings import TaskFlow
from headway.model.samples import ErrorFlow, Flow, Sample, add_counts
from headway.model.work import Deploy, TaskWork, Work
from headway.monitor.work import WorkRecorder
from headway.store.database import Store
from headway.store.queues import baselines
from headway.store.work import deploys

PAST_S, DEPLOYED_S = 3 * HOUR_S, 40 * MINUTE_S
INVOICE_BEFORE_S = 0.14
"""The last release made invoices slower, which woke nobody. The table of tasks shows it."""
EXPORT_EVERY_S = 10 * MINUTE_S


def remember_past(store: Store, config: Config, now: float) -> None:
    """The real engine learns the baselines, as it would have at the time."""
    ids = {queue: f"shop/{queue}" for queue in (*TRAFFIC, EXPORT.queue)}
    engines = {name: QueueEngine(each, config.limits_of(each)) for name, each in ids.items()}
    recorder, chance = WorkRecorder(store), random.Random(1)
    with store.write() as db:
        first = (now - PAST_S) // MINUTE_S * MINUTE_S
        for start in range(round(first), math.ceil(now), round(MINUTE_S)):
            work, span = {}, min(MINUTE_S, now - start)
            for queue, engine in engines.items():
                tasks = {
                    task.name: _minute(task, start, span, now, chance) for task in tasks_of(queue)
                }
                engine.take(Sample(start + span, span, EMPTY, EMPTY, flow=_flow(tasks)))
                work[engine.id] = Work(tasks)
            recorder.add(db, recorder.rows(Outputs(work=work), start))
        for engine in engines.values():
            engine.baseline.is_seeded = True
        baselines.save(store, db, {engine.id: engine.baseline for engine in engines.values()})
        deploys.add(store, db, Deploy(RELEASE, now - DEPLOYED_S, by_workers=True))


def _minute(task: Task, start: int, span: float, now: float, chance: random.Random) -> TaskWork:
    if task == EXPORT:
        jobs = int(not start % EXPORT_EVERY_S)
    else:
        swell = 1 + 0.2 * math.sin((now - start) / 500) + chance.uniform(-0.1, 0.1)
        jobs = round(TRAFFIC[task.queue] * task.share * span * swell)
    died = round(DECLINED_SHARE * jobs) if task == CHARGE else 0
    seconds = INVOICE_BEFORE_S if task == INVOICE and now - start > DEPLOYED_S else task.seconds
    spread = 0 if task == EXPORT else 0.3
    runs = [seconds * chance.uniform(1 - spread, 1 + spread) for _ in range(jobs - died)]
    waits = histogram(chance.uniform(0.005, 0.06) for _ in range(jobs))
    return TaskWork(jobs - died, died, died, 0, sum(runs), histogram(runs), waits)


def _flow(tasks: dict[str, TaskWork]) -> Flow:
    passed, died = sum(t.succeeded for t in tasks.values()), sum(t.died for t in tasks.values())
    return Flow(
        passed + died,
        passed + died,
        passed,
        deaths=died,
        runs=add_counts(each.runs for each in tasks.values()),
        tasks={name: TaskFlow(t.succeeded, t.runs) for name, t in tasks.items() if t.succeeded},
        errors=(ErrorFlow(DECLINED, CHARGE.name, died=died),) if died else (),
    )
