"""What is particular to Dramatiq on Redis, with no SDK."""

import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import EMPTY
from headway.sources import Unreadable, discover
from headway.writers import open_writer
from tests.sources.systems.dramatiq import DramatiqDriver
from tests.sources.systems.foreign import Judged

DAY_S = 86400


@pytest.fixture
def app(request):
    with closing(DramatiqDriver(request, stamps=False)) as driver:
        yield driver


def test_an_age_from_creation_is_marked_and_a_promoted_job_is_not_a_day_late(app):
    app.enqueue("mail", created=time.time() - 600)
    watch = app.watch()
    pending = watch().pending
    assert (pending.oldest_s, pending.oldest_is) == (approx(600, abs=1), "estimate")
    app.complete("mail")
    app.enqueue("mail", delay=0.001, created=time.time() - DAY_S)
    app.promote("mail")
    assert watch().pending.oldest_s < 30


def test_a_stopped_worker_and_a_draining_burst_are_told_apart(app):
    for _ in range(300):
        app.enqueue("mail")
    judged = Judged(app)
    verdict = judged.polls(10, lambda: [app.complete("mail") for _ in range(5)])
    assert (verdict, judged.alarms) == (("ok", "draining"), set())
    assert (judged.last.completions_per_min, judged.last.completions_of) == (
        approx(60, 0.2),
        "acks",
    )
    assert judged.polls(6) == ("warning", "stalled")


def test_failing_and_dead_jobs_are_seen_without_their_arguments(app):
    judged = Judged(app, queues=("mail",))
    judged.polls(1)
    job_id = app.bury("mail")
    assert judged.polls(1) == ("warning", "dead_jobs")
    [job] = judged.last.suspects
    assert (job.id, job.attempts, job.error) == (job_id, 2, "ConnectionRefusedError")
    assert "secret" not in repr(judged.last)
    judged = Judged(app)
    for _ in range(4):
        app.back_off("mail")
    assert judged.polls(7) == ("warning", "failing")


def test_a_job_whose_worker_has_stopped_beating_is_orphaned(app):
    job_id = app.enqueue("mail")
    app.hold("mail")
    judged = Judged(app)
    assert judged.polls(2) == ("ok", "flowing")
    judged.polls(16)
    assert (judged.last.cause, judged.last.findings[0].subject) == ("orphaned", job_id)


def test_many_delayed_jobs_are_counted_by_a_sample(app):
    for _ in range(700):
        app.enqueue("mail", delay=3600)
    mail = app.watch()()
    assert (mail.scheduled.count, mail.scheduled.count_is) == (700, "estimate")
    assert (mail.pending, mail.retrying.count) == (EMPTY, 0)


@pytest.mark.parametrize("ahead", [0, 3, 250])
def test_a_canary_is_in_no_figure_wherever_it_waits(app, ahead):
    for _ in range(ahead):
        app.enqueue("mail")
    watch, writer = app.watch(queues=("mail",)), open_writer(app.settings(url=app.url), 20)
    watch()
    writer.send_canary("mail", time.time())
    for mail in (watch(), watch()):
        assert (mail.pending.count, mail.running) == (ahead, EMPTY)
        assert (mail.arrivals or 0, mail.starts or 0, mail.started_at) == (0, 0, None)
    writer.remove_canary("mail", ended=False)
    assert app.redis.llen("dramatiq:mail") == app.redis.hlen("dramatiq:mail.msgs") == ahead


def test_a_canary_that_a_dead_worker_holds_is_lost(app):
    writer, now = open_writer(app.settings(url=app.url), 20), time.time()
    writer.send_canary("mail", now - 10)
    app.hold("mail")
    assert app.watch(queues=("mail",))().running == EMPTY
    assert not writer.find_canary("mail", now, 1).failed
    assert writer.find_canary("mail", now + 60, 1).failed


def test_namespaces_are_found_and_a_wrong_one_is_told(request, app):
    with closing(DramatiqDriver(request, namespace="shop:jobs")) as other:
        other.enqueue("sms")
    watch = app.watch()
    assert (watch.all(), "check `prefix`" in watch.reading.notes[0]) == ({}, True)
    app.enqueue("mail")
    assert [s.prefix for s in discover(app.reader_url, 20).values()] == ["dramatiq", "shop:jobs"]
    assert list(app.watch(prefix="shop:jobs:").all()) == ["sms"]


def test_keys_of_another_type_are_an_unrecognised_layout(app):
    app.redis.set("dramatiq:mail.msgs", "1")
    with pytest.raises(Unreadable, match="unrecognised layout or version"):
        app.watch().all()
