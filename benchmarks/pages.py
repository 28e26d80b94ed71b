"""The server's CPU for the heaviest pages, against 1,000 requests to a bare Starlette route.

The servers are threads of this process and poll nothing. The client's own CPU is taken off.
"""

import random
import tempfile
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from statistics import median

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from headway.engine.queue import QueueEngine
from headway.model.figures import EMPTY, figure, histogram
from headway.model.limits import Limits
from headway.model.samples import Facts, Flow, Sample
from tests.support.history import DAY, add_samples
from tests.support.processes import free_port, listening
from tests.support.waiting import until
from tests.web.stage import Stage

QUEUES, STALLED, ROUNDS, POLL = 1000, 20, 7, 5
PAGES = {
    "overview of 1,000 queues": ["/"],
    "the same with all 1,000 rows": ["/?all=1"],
    "30-day chart": ["/api/v1/history?queue=shop/0&range=30d"],
    "the same with its page": [
        "/queue?id=shop/0&range=30d",
        "/api/v1/history?queue=shop/0&range=30d",
    ],
    "/metrics of 1,000 queues": ["/metrics"],
}


def sample(at, span, stalled=False):
    jobs = 0 if stalled else round(span * random.uniform(1, 3))
    times = histogram(random.expovariate(1) for _ in range(min(jobs, 10)))
    busy_at = at - 900 * stalled
    return Sample(
        at,
        span,
        figure(random.randint(1, 99), 900 if stalled else random.uniform(0, 40)),
        figure(0 if stalled else 4, random.uniform(0, 3)),
        *[EMPTY] * 3,
        flow=Flow(jobs, jobs, jobs, waits=times, runs=times),
        consumers=4,
        facts=Facts(at - 3600, started_at=busy_at, succeeded_at=busy_at),
    )


def fill(stage):
    """A month of history for one queue, and for all of them as much as a sparkline shows."""
    history, now = stage.service.history, time.time()
    ids = [f"shop/{number}" for number in range(QUEUES)]
    for ago in range(30 * DAY, 1800, -300):
        add_samples(history, {ids[0]: sample(now - ago, 300)})
    for ago in range(1800, -300, -POLL):
        kinds = [sample(now - ago, POLL, stalled=kind == 0) for kind in range(QUEUES // STALLED)]
        latest = {queue_id: kinds[number % len(kinds)] for number, queue_id in enumerate(ids)}
        add_samples(history, latest)
    history.roll_up(time.time())
    stage.show(*(QueueEngine(key, Limits()).judge(each) for key, each in latest.items()))


def bare_server():
    async def ok(request):
        return PlainTextResponse("OK")

    app, port = Starlette(routes=[Route("/", ok)]), free_port()
    config = uvicorn.Config(app, port=port, http="httptools", log_level="error", access_log=False)
    threading.Thread(target=uvicorn.Server(config).run, daemon=True).start()
    until(lambda: listening(port))
    return port


def cost(port, paths):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        before = time.process_time() - time.thread_time()
        for path in paths:
            connection.request("GET", path)
            reply = connection.getresponse()
            body = reply.read()
            assert reply.status == 200, body
        return time.process_time() - time.thread_time() - before


def main():
    random.seed(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Stage(f"sqlite:///{folder}/s.db")) as stage,
    ):
        fill(stage)
        bare, bars = bare_server(), []
        costs = {name: [] for name in PAGES}
        for _ in range(ROUNDS + 1):
            bars.append(cost(bare, ["/"] * 1000))
            for name, paths in PAGES.items():
                costs[name].append(cost(stage.port, paths))
    bar = median(bars)
    print(f"{'1,000 bare requests':30}{bar * 1000:5.0f} ms")
    for name, (first, *later) in costs.items():
        usual = median(later)
        print(
            f"{name:30}{usual * 1000:5.0f} ms, {usual / bar:.2f} of that"
            f" (first view after a start: {first / bar:.2f})"
        )


if __name__ == "__main__":
    main()
