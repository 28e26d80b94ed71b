"""Every job is counted once, however the rows have been rolled up."""

import random
from collections import Counter

import pytest
import sqlalchemy as sa

from headway.engine.engine import Outputs
from headway.model import task_totals
from headway.model.durations import DAY_S, HOUR_S
from headway.model.figures import histogram
from headway.model.work import TaskWork, Work
from headway.monitor.work import WorkRecorder
from headway.store.work import task_history
from headway.store.work.tables import task_periods
from headway.web.api.tasks import range_start
from tests.work.recording import record

T0 = 1_800_000_017.0


def done(**jobs):
    return Work({name: TaskWork(n, runs=histogram([0.2] * n)) for name, n in jobs.items()})


def succeeded(store, queue_id, since, until=None):
    found = task_history.summed(store, queue_id, since, until)
    return {(q, name): each.succeeded for q, tasks in found.items() for name, each in tasks.items()}


def totals(store):
    found = task_history.running_totals(store)
    return {(q, name): each.succeeded for q, tasks in found.items() for name, each in tasks.items()}


@pytest.mark.slow
@pytest.mark.cpu_bound
def test_any_range_has_just_its_jobs_at_any_stage_of_rolling_up(either_store):
    store, chance, now, polls = either_store, random.Random(1), T0, []

    def true(queue_id, since, until):
        jobs = Counter()
        for at, key, count in polls:
            if since <= at < until and queue_id in (None, key[0]):
                jobs[key] += count
        return jobs

    for _ in range(50):
        now += chance.choice([1, 5, 5, 50, 500, 4000, 30_000, 200_000])
        queue_id, task, count = (
            chance.choice(["s/a", "s/b"]),
            chance.choice("xy"),
            chance.randint(1, 9),
        )
        record(store, {queue_id: done(**{task: count})}, now)
        polls.append((now, (queue_id, task), count))
        if chance.random() < 0.6:
            task_history.roll_up(store, now)
        seconds = chance.choice([60, HOUR_S, 6 * HOUR_S, DAY_S, 7 * DAY_S, 15 * DAY_S])
        since, earlier = range_start(seconds, now), range_start(2 * seconds, now)
        for asked in (None, "s/a"):
            assert succeeded(store, asked, since) == true(asked, since, now + 1)
            assert succeeded(store, asked, earlier, since) == true(asked, earlier, since)
        assert totals(store) == true(None, 0, now + 1)


def test_nothing_is_lost_when_the_clock_steps_back(store):
    for at in (T0, T0 + 7 * HOUR_S, T0 + 1, T0 + 7 * HOUR_S + 1):
        record(store, {"s/a": done(x=1)}, at)
        task_history.roll_up(store, at)
    assert succeeded(store, "s/a", range_start(DAY_S, at)) == totals(store) == {("s/a", "x"): 4}


def test_a_poll_that_is_saved_again_counts_once(either_store):
    rows = record(either_store, {"s/a": done(x=3)}, T0)
    with either_store.write() as db:
        WorkRecorder(either_store).add(db, rows)
    assert totals(either_store) == {("s/a", "x"): 3}


def test_rare_names_are_folded_and_totals_never_fall(store):
    before = {}
    for poll in range(6):
        rare = {f"rare-{poll}-{n}": 1 for n in range(150)}
        record(store, {"s/a": done(**rare, busy=500)}, T0 + 20 * poll)
        task_history.roll_up(store, T0 + 20 * poll)
        now = totals(store)
        assert all(now[key] >= count for key, count in before.items())
        before = now
    assert (len(now), sum(now.values())) == (task_totals.MAX_OF_A_QUEUE + 1, 6 * 650)
    task_history.roll_up(store, T0 + 1200)
    found = succeeded(store, "s/a", T0 // 600 * 600)
    assert (len(found), sum(found.values()), found["s/a", "busy"]) == (100, 6 * 650, 3000)


def test_old_rows_go_and_an_idle_queue_writes_nothing(store):
    recorder = WorkRecorder(store)
    backlog = {"s/a": Work(pending={"x": 4})}
    assert not record(store, backlog, T0, recorder).is_empty
    assert recorder.rows(Outputs(work=backlog), T0 + 5).is_empty
    assert recorder.rows(Outputs(), T0 + 600).is_empty
    recorder.tidy(T0 + 33 * DAY_S)
    with store.read() as db:
        assert db.scalar(sa.select(sa.func.count()).select_from(task_periods)) == 0
