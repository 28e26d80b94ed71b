"""What the figures of tasks and the failure log write, keep and cost, on SQLite. Needs Linux.

Over 26 minutes the log is thinned twice, which is its steady rate.

Each of 1,000 queues has 5 tasks with names of their own, and ends 5 jobs a second, of which 1%
fail, or the percentage in the argument. It always has 4 jobs running and some waiting.
The time is passed in.
"""

import random
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from headway.engine.engine import Outputs
from headway.model.durations import DAY_S
from headway.model.failures import FailureQuery
from headway.model.figures import histogram
from headway.model.readings import Job
from headway.model.task_figures import figures_of
from headway.model.work import FailedJob, TaskWork, Work
from headway.monitor.work import WorkRecorder
from headway.store.database import Store
from headway.store.packing import pack
from headway.store.work import failure_log, failure_search, task_history
from headway.web.api import job_metrics
from headway.web.api.tasks import TaskQuery, task_list

QUEUES, TASKS, POLL_S, MINUTES = 1000, 5, 5, 26
FAILING = float(sys.argv[1]) / 100 if sys.argv[1:] else 0.01
VERBS = ("send", "sync", "charge", "render", "import", "notify", "export", "resize")
NOUNS = ("receipt", "invoice", "account", "image", "report", "order", "digest", "stock")

chance = random.Random(1)
NAMES = {
    f"shop/queue-{n}": [
        f"app{n}.tasks.{chance.choice(VERBS)}_{noun}" for noun in chance.sample(NOUNS, TASKS)
    ]
    for n in range(QUEUES)
}


def task_work(jobs, median_s):
    runs = [median_s * chance.lognormvariate(0, 0.5) for _ in range(jobs)]
    waits = (chance.expovariate(2) for _ in range(jobs))
    return TaskWork(jobs, busy_s=sum(runs), runs=histogram(runs), waits=histogram(waits))


POOLS = [[task_work(chance.randint(2, 8), 0.02 * 2**n) for _ in range(2000)] for n in range(TASKS)]


def job_id():
    return str(uuid.UUID(int=chance.getrandbits(128)))


def failure(task, now):
    return FailedJob(
        job_id=job_id(),
        at=now,
        attempts=1,
        final=True,
        ref=f"order-{chance.randrange(10**6)}",
        task=task,
        error="KeyError",
        where="shop/billing.py:41 in charge",
        worker=f"celery@worker-{chance.randrange(500)}",
        release="4f2a91c",
    )


def poll(now):
    return {
        queue_id: Work(
            {name: chance.choice(pool) for name, pool in zip(names, POOLS, strict=True)},
            failures=(failure(chance.choice(names), now),) * (chance.random() < 25 * FAILING),
            pending={name: chance.randint(1, 50) for name in names[:2]},
            running=tuple(
                Job(job_id(), "running", now - chance.random(), 1, name, "celery@worker-1")
                for name in names[:4]
            ),
        )
        for queue_id, names in NAMES.items()
    }


def written():
    return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0])


def bytes_of_a_period(step):
    """Worked out from one shard. Past an hour's jobs, counts are scaled and not drawn."""
    times = max(1, step // 3600)
    shard = {}
    for queue_id, names in list(NAMES.items())[: QUEUES // task_history.SHARDS]:
        drawn = {name: task_work(step // times, 0.02 * 2**n) for n, name in enumerate(names)}
        shard[queue_id] = figures_of(Work(drawn), with_backlog=False)
        for each in shard[queue_id].values():
            for counts in (each.runs, each.waits):
                counts.update({b: n * times + chance.randrange(times) for b, n in counts.items()})
    # A row ends in a page that it does not fill.
    return (len(pack(shard)) + 2048) * task_history.SHARDS


def timed(name, work):
    began = time.process_time()
    work()
    print(f"{name}: {time.process_time() - began:.2f} s of CPU")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        store, now = Store(f"sqlite:///{path}"), time.time() // 3600 * 3600 - 3600
        recorder, spent = WorkRecorder(store), Counter()
        full = {q: [failure(chance.choice(n), now) for _ in range(78)] for q, n in NAMES.items()}
        with store.write() as db:
            failure_log.add(store, db, failure_log.rows(full))
            log_bytes = 4096 * db.exec_driver_sql("PRAGMA page_count").scalar()
        before = written()
        for _ in range(MINUTES * 60 // POLL_S + 6):
            now += POLL_S
            out, began = Outputs(work=poll(now)), time.process_time()
            with store.write(durable=False) as db:
                recorder.add(db, recorder.rows(out, now))
            if not now % 60:
                recorder.tidy(now)
            spent.update(cpu=time.process_time() - began, seconds=POLL_S)
        print(f"Written: {(written() - before) / spent['seconds'] * DAY_S / 1e9:.1f} GB a day")
        kept = sum(bytes_of_a_period(s) * kept / s for s, kept in task_history.KEPT.items())
        print(f"Kept after 31 days: {kept / 1e9:.2f} GB, and {log_bytes / 1e9:.2f} GB of failures")
        print(f"Storing: {spent['cpu'] / spent['seconds']:.3f} of a core")
        timed("One queue's tasks", lambda: task_list(store, TaskQuery("shop/queue-7"), now))
        timed("All tasks", lambda: task_list(store, TaskQuery(), now))
        timed("Metrics", lambda: job_metrics.exposition(task_history.running_totals(store), NAMES))
        with store.read() as db:
            for name, query in (
                ("A search", FailureQuery("order-12x")),
                ("One queue's failures", FailureQuery(queue="shop/queue-7")),
                ("All failures", FailureQuery()),
            ):
                timed(name, lambda query=query: search(db, query))


def search(db, query):
    fitting = failure_search.condition(db, query)
    if failure_search.latest(db, fitting, 100):
        failure_search.kinds(db, fitting, 100)


if __name__ == "__main__":
    main()
