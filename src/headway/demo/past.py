"""The hours before the demo began, which are made up so that Headway has something to go by."""

from collections.abc import Callable

from headway.config.load import Config
from headway.demo.billing import CHARGE_S, DECLINED, DECLINED_SHARE
from headway.demo.shop import TRAFFIC
from headway.demo.table import EXPORT_S
from headway.engine.queue import QueueEngine
from headway.model.durations import HOUR_S
from headway.model.figures import EMPTY, histogram
from headway.model.samples import ErrorFlow, Flow, Sample
from headway.store.database import Store
from headway.store.queues import baselines

PAST_S, STEP_S = 2 * HOUR_S, 300


def remember_past(store: Store, config: Config, now: float) -> None:
    """The real engine learns the baselines, as it would have at the time."""
    learned = {}
    flows: dict[str, Callable[[], Flow]] = {"shop/billing": _charges, "shop/exports": _exports}
    for queue_id, flow in flows.items():
        queue = QueueEngine(queue_id, config.limits_of(queue_id))
        for ago_s in range(round(PAST_S), 0, -STEP_S):
            queue.take(Sample(now - ago_s, STEP_S, pending=EMPTY, running=EMPTY, flow=flow()))
        queue.baseline.is_seeded = True
        learned[queue_id] = queue.baseline
    with store.write() as db:
        baselines.save(store, db, learned)


def _charges() -> Flow:
    jobs = round(TRAFFIC["billing"] * STEP_S)
    declined = round(DECLINED_SHARE * jobs)
    passed = jobs - declined
    error = ErrorFlow(DECLINED, died=declined)
    runs = histogram([CHARGE_S] * passed)
    return Flow(jobs, jobs, passed, deaths=declined, runs=runs, errors=(error,))


def _exports() -> Flow:
    return Flow(1, 1, 1, runs=histogram([EXPORT_S]))
