"""What every source must do. A new source adds a driver to systems/."""

import time
from contextlib import suppress

import pytest
from pytest import approx

from headway.model.figures import EMPTY, UNKNOWN
from headway.model.readings import MAX_LISTED, TaskFlow
from headway.sources import Unreadable, discover
from tests.sources.drivers import Watch
from tests.sources.systems import SYSTEMS
from tests.support.waiting import until

WITH_RESULTS = pytest.mark.parametrize(
    "app",
    [
        "rq",
        "rq1",
        "sqlite",
        "postgres",
        "mariadb",
        *(name for name, driver in SYSTEMS.items() if driver.sees_results),
    ],
    indirect=True,
)
WITH_SERVERS = pytest.mark.parametrize(
    "app", ["celery", "rq", "postgres", "mariadb", *SYSTEMS], indirect=True
)
SLACK = 30


def test_pending_jobs_are_counted_and_aged_by_queue(app):
    for queue in ("mail", "mail", "mail", app.odd_name):
        app.enqueue(queue)
    queues = app.watch().all(later=600)
    mail = queues["mail"]
    assert {name: queue.pending.count for name, queue in queues.items()} == {
        "mail": 3,
        app.odd_name: 1,
    }
    assert (mail.pending.count_is, mail.pending.oldest_is) == ("exact", "exact")
    assert mail.pending.oldest_s == approx(600, abs=SLACK)
    assert mail.waiting_since == ({app.task: approx(time.time(), abs=SLACK)} if app.task else {})
    assert mail.front is None
    assert (mail.retrying, mail.scheduled, mail.jobs) == (EMPTY, EMPTY, ())
    assert mail.running == mail.dead == (EMPTY if app.sees_results else UNKNOWN)
    assert (mail.arrivals, mail.starts, mail.completions) == (None, None, None)
    assert (mail.started_at, mail.succeeded_at, mail.malformed, mail.ahead_s) == (None, None, 0, 0)


def test_queues_are_found_at_once_and_stay_when_empty(app):
    watch = app.watch()
    assert watch.all() == {}
    assert watch.all(named=["reports"])["reports"].pending == EMPTY
    app.enqueue("mail")
    assert watch().pending.count == 1
    app.complete("mail")
    assert {name: q.pending for name, q in watch.all().items()} == {"mail": EMPTY, "reports": EMPTY}


def test_a_future_job_is_scheduled_and_then_waits_from_its_due_time(app):
    app.enqueue("mail", delay=1000)
    watch = app.watch()
    before, after = watch(later=500), watch(later=1100)
    assert (before.pending, before.scheduled.count, before.retrying) == (EMPTY, 1, EMPTY)
    assert before.scheduled.oldest_s == approx(500, abs=SLACK)
    assert (after.pending.count, after.scheduled) == (1, EMPTY)
    assert after.pending.oldest_s == approx(100, abs=SLACK)


def test_a_job_in_back_off_is_retrying_and_then_pending(app):
    job_id = app.back_off("mail")
    watch = app.watch()
    before, after = watch(later=100), watch(later=3700)
    assert (before.pending, before.scheduled, before.retrying.count) == (EMPTY, EMPTY, 1)
    assert before.retrying.oldest_s == approx(100, abs=SLACK)
    assert [(job.id, job.state, job.attempts) for job in before.jobs] == [(job_id, "retrying", 1)]
    [job] = after.jobs + after.held
    assert (job.id, job.state, job.attempts, after.retrying) == (job_id, "pending", 1, EMPTY)
    assert job.since == approx(time.time() + 3600, abs=SLACK)
    assert (job.task, before.waiting_since) == (app.task, {})
    assert after.waiting_since == ({app.task: job.since} if app.task else {})


def test_the_first_read_knows_when_a_job_was_last_taken(app):
    job_id = app.enqueue("mail")
    before = time.time()
    app.hold("mail")
    mail = app.watch()(later=20)
    assert mail.pending == EMPTY
    assert before <= mail.started_at <= time.time()
    [job] = mail.jobs + mail.held
    assert (job.id, job.task, job.orphaned) == (job_id, app.task, False)
    if app.sees_results:
        assert (job.state, job.attempts, job.since) == ("running", 1, mail.started_at)
        assert mail.running.count == 1
        assert 20 <= mail.running.oldest_s < 20 + SLACK


def test_a_backlog_shows_its_flow_and_a_stall_shows_none(app):
    for _ in range(6):
        app.enqueue("mail")
    app.complete("mail")
    watch = app.watch()
    watch()
    before = time.time()
    for _ in range(3):
        app.enqueue("mail")
    app.enqueue("mail", delay=3600)
    app.complete("mail")
    app.complete("mail")
    moving, stalled = watch(), watch()
    assert (moving.arrivals, moving.starts, moving.pending.count) == (3, 2, 6)
    assert moving.started_at >= before
    assert (stalled.arrivals, stalled.starts, stalled.started_at) == (0, 0, moving.started_at)
    assert (moving.completions, stalled.completions) == (
        (2, 0) if app.sees_results else (None, None)
    )


@WITH_RESULTS
def test_jobs_that_pass_between_two_reads_are_counted_and_timed(app):
    app.enqueue("mail")
    before = time.time()
    app.complete("mail")
    watch = app.watch()
    first = watch()
    assert before <= first.started_at <= first.succeeded_at <= time.time()
    for _ in range(3):
        app.enqueue("mail")
        app.complete("mail")
    mail = watch()
    assert (mail.arrivals, mail.starts, mail.completions) == (3, 3, 3)
    assert (sum(mail.waits.values()), sum(mail.runs.values())) == (3, 3)
    assert mail.tasks == ({app.task: TaskFlow(3, mail.runs)} if app.task else {})
    assert mail.succeeded_at > first.succeeded_at
    assert (watch().waits, watch().runs) == ({}, {})


@WITH_RESULTS
def test_the_latest_dead_jobs_are_listed_with_their_errors(app):
    watch = app.watch()
    app.bury("mail")
    watch()
    before = time.time()
    job_id = app.bury("mail")
    mail = watch(later=10)
    job = mail.jobs[0]
    assert (job.id, job.state, job.error) == (job_id, "dead", "ConnectionRefusedError")
    assert job.task == app.task
    assert before <= job.since <= time.time()
    assert (mail.dead.count, mail.succeeded_at) == (2, None)
    assert not mail.completions
    assert 10 <= mail.dead.oldest_s < 10 + SLACK


@pytest.mark.parametrize("app", ["celery", "rq", "sqlite", *SYSTEMS], indirect=True)
def test_lists_of_jobs_are_bounded_and_hold_no_arguments(app):
    for _ in range(MAX_LISTED + 5):
        app.back_off("mail")
    mail = app.watch()()
    assert (mail.retrying.count, len(mail.jobs)) == (MAX_LISTED + 5, MAX_LISTED)
    assert "secret" not in repr(mail)


def test_malformed_entries_and_fast_clocks_are_reported(app):
    app.enqueue("mail")
    app.spoil("mail")
    app.stamp_ahead("sms", 900)
    queues = app.watch().all()
    assert (queues["mail"].malformed, queues["mail"].pending.count) == (1, 2)
    assert (queues["sms"].pending.count, queues["sms"].pending.oldest_s) == (1, 0)
    assert queues["sms"].ahead_s == approx(900, abs=SLACK)


def test_a_bare_url_is_enough_and_nothing_is_written(app):
    app.back_off("mail")
    app.enqueue("mail")
    app.enqueue("mail", delay=5)
    before = app.contents()
    found = discover(app.settings().url, 20)
    assert list(found) == [app.kind]
    watch = Watch(found[app.kind])
    assert [watch(later=later).pending.count for later in (-60, 60)] == [1, 2]
    watch.source.close()
    assert app.contents() == before


@pytest.mark.slow
@WITH_SERVERS
def test_a_frozen_server_times_out_and_reading_resumes(app):
    app.enqueue("mail")
    watch = app.watch(timeout=0.5)
    read_when_possible(watch)
    app.server.freeze()
    try:
        for _ in ("while connected", "while connecting"):
            with pytest.raises(Unreadable, match=r"127\.0\.0\.1:\d+: timed out after 0\.5 s"):
                watch()
    finally:
        app.server.thaw()
    mail = read_when_possible(watch)
    assert (mail.pending.count, mail.arrivals, mail.completions) == (1, None, None)


@pytest.mark.slow
@WITH_SERVERS
def test_a_killed_server_is_unreadable_and_reading_resumes(app):
    app.enqueue("mail")
    watch = app.watch()
    watch()
    app.server.kill()
    try:
        with pytest.raises(Unreadable, match="connection lost"):
            watch()
        with pytest.raises(Unreadable, match="connection refused"):
            watch()
        with pytest.raises(Unreadable, match="connection refused"):
            discover(app.url, 20)
    finally:
        app.server.start()
    assert "mail" in watch.all()


def read_when_possible(watch):
    """A short timeout can strike a healthy server too, on a busy machine."""

    def read():
        with suppress(Unreadable):
            return watch()

    return until(read)
