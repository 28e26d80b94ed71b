"""Every way in which a job can leave its source without succeeding is counted, or is said to be
out of sight. Jobs that fail for good are in test_every_source.py."""

import pytest

from headway.model.drills import DRILL_ID_PREFIX
from headway.model.figures import EMPTY
from tests.support.waiting import until

ON_REDIS = ["rq", "rq1", "dramatiq", "bull", "bullmq", "sidekiq", "streams"]


def expire_in_rq(app, ids):
    until(lambda: not app.redis.exists(*(f"rq:job:{each}" for each in ids)))


def expire_and_skip(app, ids):
    expire_in_rq(app, ids)
    app.complete("mail")


def each(action):
    return lambda app, ids: [action(app, job_id) for job_id in ids]


def without_key(pattern):
    """As eviction does."""
    return each(lambda app, job_id: app.redis.delete(pattern.format(job_id)))


def restart_empty(app, _):
    app.server.kill()
    app.server.start()


def trim(app, _):
    app.redis.xtrim("mail", 0, approximate=False)


cancel = each(lambda app, job_id: app.call("cancel", job_id=job_id))
remove = each(lambda app, job_id: app.call("job", id=job_id, method="remove"))
# The system, the options of its three jobs, what happens to them, and the reason that is given.
COUNTED = [
    *((rq, {"ttl": 2}, expire_and_skip, "expired") for rq in ("rq", "rq1")),
    ("rq", {}, without_key("rq:job:{}"), "expired"),
    ("rq", {"delay": 3600, "ttl": 600}, without_key("rq:job:{}"), "expired"),
    *((rq, {}, cancel, "revoked") for rq in ("rq", "rq1")),
    *((rq, {}, lambda app, _: app.call("empty", queue="mail"), "deleted") for rq in ("rq", "rq1")),
    ("dramatiq", {}, lambda app, _: app.redis.delete("dramatiq:mail.msgs"), "deleted"),
    *((kind, {}, without_key("bull:mail:{}"), "deleted") for kind in ("bull", "bullmq")),
    ("bullmq", {}, remove, "revoked"),
    ("bullmq", {"priority": 2}, remove, "revoked"),
    ("bullmq", {}, lambda app, _: app.call("queue", method="drain"), "deleted"),
    (
        "bullmq",
        {},
        lambda app, _: app.call("queue", method="clean", args=[0, 9, "wait"]),
        "deleted",
    ),
    ("sidekiq", {}, lambda app, _: app.call("clear", queue="mail"), "deleted"),
    ("streams", {}, trim, "length_cap"),
    ("streams", {}, lambda app, ids: app.redis.xdel("mail", *ids), "length_cap"),
    ("streams", {}, lambda app, _: app.redis.delete("mail"), "deleted"),
    *((kind, {}, restart_empty, "deleted") for kind in ("celery", *ON_REDIS)),
]


def dropped(watch, reads=3):
    """Some are certain only at a second read, and none may be counted again at a third."""
    return [drop for _ in range(reads) for drop in watch().drops]


@pytest.mark.parametrize(
    ("app", "options", "lose", "reason"),
    [pytest.param(*row, marks=[pytest.mark.slow] * (row[2] is expire_and_skip)) for row in COUNTED],
    indirect=["app"],
)
def test_a_job_that_leaves_without_running_is_counted_once(app, options, lose, reason):
    watch = app.watch()
    watch.all(named=["mail"])
    ids = [app.enqueue("mail", **options) for _ in range(3)]
    seen = dropped(watch, 2)
    assert seen == [] or lose is expire_and_skip  # On a busy machine the ttl may have passed.
    lose(app, ids)
    if lose is restart_empty:
        watch.source.close()
    seen += dropped(watch)
    assert {drop.reason for drop in seen} == {reason}
    assert sum(drop.count for drop in seen) == 3


@pytest.mark.parametrize("app", ["celery", *ON_REDIS], indirect=True)
def test_jobs_that_run_are_no_drops_and_neither_are_those_that_outlast_a_restart(app):
    for _ in range(4):
        app.enqueue("mail")
    watch = app.watch()
    assert dropped(watch, 2) == []
    for _ in range(2):
        app.complete("mail")
        assert dropped(watch, 2) == []
    app.redis.save()
    restart_empty(app, ())
    watch.source.close()
    assert (dropped(watch), watch().pending.count) == ([], 2)


@pytest.mark.parametrize("app", ["rq"], indirect=True)
def test_a_job_that_keeps_no_result_is_not_taken_for_an_expired_one(app):
    app.enqueue("mail", ttl=60, result_ttl=0)
    watch = app.watch()
    assert "keep no result" in watch(later=59).notes[-1]
    app.complete("mail")
    mail = watch(later=61)
    assert (mail.drops, mail.pending) == ((), EMPTY)


@pytest.mark.parametrize("app", ["rq"], indirect=True)
def test_the_jobs_that_a_drill_takes_away_are_no_drops(app):
    app.enqueue("mail", job_id=f"{DRILL_ID_PREFIX}1")
    watch = app.watch()
    watch()
    app.call("empty", queue="mail")
    assert dropped(watch) == []


@pytest.mark.parametrize("app", ["bullmq"], indirect=True)
def test_a_timer_that_is_called_off_is_no_drop(app):
    job_id = app.enqueue("mail", delay=3600)
    watch = app.watch()
    assert dropped(watch, 2) == []
    remove(app, [job_id])
    assert dropped(watch) == []


@pytest.mark.parametrize("app", ["streams"], indirect=True)
def test_a_group_that_is_too_slow_for_a_capped_stream_drops_entries(app):
    capped = {"maxlen": 10, "approximate": False}
    app.enqueue("mail")
    app.complete("mail")
    watch, lost, done = app.watch(), 0, 0
    watch()
    for count in (30, 25, 40, 30, 35):
        app.enqueue("mail", count=count, **capped)
        mail = watch()
        lost, done = lost + sum(drop.count for drop in mail.drops), done + mail.completions
        app.complete("mail", 4)
    assert (lost, done) == (160 - 16 - 10, 16)
    app.complete("mail", 6)
    for _ in range(3):
        app.enqueue("mail", count=8, **capped)
        assert watch().drops == ()
        app.complete("mail", 8)


@pytest.mark.parametrize(
    ("app", "ways"),
    [
        ("rq", ["deleted while workers are busy", "runs twice"]),
        ("dramatiq", ["middleware skips", "flushed", "runs twice"]),
        ("bull", ["removed", "removeOnFail", "runs twice"]),
        ("bullmq", ["drained, cleaned or obliterated while workers are busy"]),
        ("sidekiq", ["retry: false", "dead: false", "discarded", "runs twice"]),
        ("streams", ["fails and is acknowledged", "deleted", "handled twice"]),
    ],
    indirect=["app"],
)
def test_what_cannot_be_seen_is_said(app, ways):
    app.enqueue("mail")
    [note] = app.watch()().notes
    assert [way for way in ways if way not in note] == []


@pytest.mark.parametrize(
    "app", ["rq", "rq1", "dramatiq", "bull", "bullmq", "sidekiq"], indirect=True
)
def test_pending_jobs_are_counted_by_task(app):
    for delay in (None, None, 1000):
        app.enqueue("mail", delay=delay)
    watch = app.watch()
    assert [watch(later=at).pending_tasks for at in (0, 1100)] == [{app.task: 2}, {app.task: 3}]
