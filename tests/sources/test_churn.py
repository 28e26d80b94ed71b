"""Where queues come and go, a poll costs as for the live ones."""

import json

import pytest

from headway.model.figures import EMPTY, figure
from headway.model.readings import QueueReading
from headway.sources.roster import MAX_KEPT, MAX_UNUSED, Roster

COUNT = MAX_UNUSED + 20
CELERY_JOB = json.dumps({"headers": {"id": "1", "task": "t"}, "properties": {}})
SIDEKIQ_JOB = '{"jid": "1", "queue": "mail"}'
# The commands that leave the name of a queue, and the one that gives it a job.
LAYOUTS = {
    "celery": lambda q: (
        [("SADD", "_kombu.binding.all", f"{q}\x06\x16\x06\x16{q}")],
        ("LPUSH", q, CELERY_JOB),
    ),
    "rq": lambda q: ([("SADD", "rq:queues", f"rq:queue:{q}")], ("ZADD", f"rq:wip:{q}", 0, "job")),
    "dramatiq": lambda q: ([], ("HSET", f"dramatiq:{q}.msgs", "1", "{}")),
    "bull": lambda q: ([("SET", f"bull:{q}:id", 1)], ("LPUSH", f"bull:{q}:wait", 1)),
    "sidekiq": lambda q: ([("SADD", "queues", q)], ("LPUSH", f"queue:{q}", SIDEKIQ_JOB)),
    "streams": lambda q: ([], ("XGROUP", "CREATE", q, q, 0, "MKSTREAM")),
}


def commands_in_a_poll(app, watch, later):
    before = app.redis.info("stats")["total_commands_processed"]
    watch.all(later)
    return app.redis.info("stats")["total_commands_processed"] - before


@pytest.mark.slow
@pytest.mark.cpu_bound
@pytest.mark.parametrize("app", LAYOUTS, indirect=True)
def test_queues_that_came_and_went_cost_nothing_and_are_found_if_they_return(app):
    app.enqueue("mail")
    watch = app.watch()
    watch.all()
    alone = commands_in_a_poll(app, watch, 5)
    layouts = [LAYOUTS[app.kind](f"q{number}") for number in range(COUNT)]
    with app.redis.pipeline(transaction=False) as pipeline:
        for names, job in layouts:
            for command in (*names, job):
                pipeline.execute_command(*command)
        pipeline.execute()
    assert len(watch.all(later=10)) == COUNT + 1
    app.redis.delete(*(job[2 if app.kind == "streams" else 1] for _, job in layouts))
    watch.all(later=15)
    assert len(watch.all(later=60)) == MAX_KEPT + 1
    assert commands_in_a_poll(app, watch, 65) <= (MAX_KEPT + 1) * alone
    assert watch().pending.count == 1
    app.enqueue(gone := min({f"q{n}" for n in range(COUNT)} - watch.all(later=70).keys()))
    assert watch(gone, later=75).pending.count == 1
    # After a restart, too, only the queues with jobs are read.
    assert app.watch().all().keys() == {"mail", gone}


def test_deleted_queues_are_retired_however_few_they_are(rq):
    rq.redis.sadd("rq:queues", *(f"rq:queue:q{number}" for number in range(40)))
    watch = rq.watch(queues=("listed",))
    assert len(watch.all()) == 41
    rq.redis.delete("rq:queues")
    queues = watch.all(named=["named"])
    assert (len(queues), {"listed", "named"} <= queues.keys()) == (MAX_KEPT + 2, True)


def test_a_queue_that_is_used_now_and_then_outlasts_those_that_were_used_once():
    roster = Roster(str)

    def poll(now, busy):
        roster.admit(busy)
        readings = [QueueReading(q, figure(1, 0) if q in busy else EMPTY) for q in roster.queues]
        return {each.name for each in roster.retire(readings, now)}

    regular = {f"regular{number}" for number in range(50)}
    poll(0, regular)
    assert poll(86_400, set()) == regular
    poll(86_405, regular)
    for minute in range(1, 8):
        kept = poll(86_400 + 60 * minute, {f"once{minute}-{n}" for n in range(200)})
    assert regular <= kept
    assert len(kept) == len(regular) + 200 + MAX_KEPT
    assert "unused queues" in roster.notes[0]
