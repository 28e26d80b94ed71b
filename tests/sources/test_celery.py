import sys
import time
from contextlib import closing

import kombu
import pytest
from pytest import approx

from headway.model.figures import EMPTY, UNKNOWN
from headway.sources import discover
from headway.sources.celery import queue, unacked
from headway.sources.redis import search
from tests.sources.drivers import CeleryDriver, Watch
from tests.support import old_versions
from tests.support.waiting import until


def test_every_priority_list_counts(celery):
    for priority in (9, 0, 1, 5, 7):
        celery.enqueue("mail", priority=priority, stamp=time.time() - 100 * priority)
    pending = celery.watch()().pending
    assert (pending.count, pending.oldest_s) == (5, approx(900, abs=30))


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"global_keyprefix": "shop[1]:"}, {"prefix": "shop[1]:"}),
        (
            {"sep": ":", "priority_steps": list(range(10))},
            {"sep": ":", "priority_steps": (*range(10),)},
        ),
        ({"priority_steps": list(range(10))}, {"priority_steps": (*range(10),)}),
    ],
)
def test_discovery_finds_transport_options(redis_server, options, found):
    with closing(CeleryDriver(redis_server, **options)) as celery:
        for priority in (0, 4, 8):
            celery.enqueue("mail", priority=priority)
        celery.hold("mail")
        assert discover(celery.reader_url, 20) == {"celery": celery.settings(**found)}
        mail = celery.watch(**found)()
        assert (mail.pending.count, len(mail.held)) == (2, 1)


def test_several_prefixes_are_several_sources(redis_server):
    for prefix, name in (("", "mail"), ("shop:", "sms")):
        with closing(CeleryDriver(redis_server, global_keyprefix=prefix)) as celery:
            celery.enqueue(name)
    found = discover(redis_server.url, 20)
    queues = {name: list(Watch(settings).all()) for name, settings in found.items()}
    assert queues == {"celery": ["mail"], "celery-shop": ["sms"]}


def test_wrong_transport_options_get_a_note(redis_server):
    options = {"sep": ":", "unacked_key": "held", "unacked_index_key": "held_index"}
    with closing(CeleryDriver(redis_server, **options)) as celery:
        celery.enqueue("mail")
        celery.hold("mail")
        wrong, right = celery.watch(unacked_key="held"), celery.watch(**options)
        wrong.all()
        assert [
            "`sep`" in wrong.reading.notes[0],
            "`unacked_index_key`" in wrong.reading.notes[1],
        ] == [True] * 2
        assert (len(right().held), right.reading.notes) == (1, ())


def test_held_messages_are_traced_through_their_exchange(celery):
    exchange = kombu.Exchange("shop", "topic")
    celery.app.conf.task_queues = [kombu.Queue("mail", exchange, routing_key="mail.#")]
    celery.enqueue("mail", routing_key="mail.welcome")
    celery.hold("mail")
    assert {name: len(q.held) for name, q in celery.watch().all().items()} == {"mail": 1}


def test_with_no_stamps_a_slow_queue_still_grows_old(celery):
    celery.stamps = False
    watch, ages = celery.watch(), []
    for minute in range(6):
        celery.enqueue("mail")
        celery.enqueue("mail")
        if minute:
            celery.complete("mail")
        ages.append(watch(later=60 * minute).pending)
    # Two come and one goes each minute, so the head at minute m came at minute m // 2.
    assert [age.oldest_s for age in ages] == approx([0, 60, 60, 120, 120, 180], abs=20)
    assert {(age.count_is, age.oldest_is) for age in ages} == {("exact", "at_least")}


def test_a_stamp_from_a_fast_clock_does_not_hide_waiting(celery):
    celery.stamp_ahead("mail", 3600)
    watch = celery.watch()
    watch()
    pending = watch(later=100).pending
    assert (pending.oldest_s, pending.oldest_is) == (approx(100, abs=20), "at_least")


def test_retries_are_not_arrivals(celery):
    celery.enqueue("mail")
    watch = celery.watch()
    watch()
    job_id = celery.enqueue("mail", retries=4)
    celery.enqueue("mail")
    mail = watch()
    assert (mail.arrivals, mail.pending.count) == (1, 3)
    assert [(job.id, job.state, job.attempts, job.task) for job in mail.jobs] == [
        (job_id, "pending", 4, "shop.send")
    ]


def test_nothing_is_counted_where_messages_can_pass_unseen(celery):
    celery.enqueue("mail")
    watch = celery.watch()
    watch()
    before = time.time()
    celery.complete("mail")
    mail = watch()
    assert (mail.arrivals, mail.starts, mail.pending) == (None, None, EMPTY)
    assert mail.started_at > before


def test_a_warm_shutdown_is_neither_progress_nor_a_backlog(celery):
    for delay in [None] * 2 + [3600] * 400:
        celery.enqueue("mail", delay=delay, stamp=time.time() - (7200 if delay else 0))
        celery.hold("mail")
    celery.enqueue("mail")
    watch = celery.watch()
    before = watch()
    assert (before.pending.count, len(before.held), before.scheduled.count) == (1, 2, 400)
    celery.shut_down_warmly()
    for _ in range(2):
        after = watch()
        assert (after.started_at, after.starts, after.held) == (before.started_at, 0, ())
        assert after.pending.count <= 3
        assert after.pending.oldest_s < 60
        assert after.pending.count + after.scheduled.count == 403
        assert after.scheduled.count_is == "estimate"


def test_taking_a_future_task_is_not_progress(celery):
    celery.enqueue("mail")
    celery.hold("mail")
    watch = celery.watch()
    started_at = watch().started_at
    celery.back_off("mail")
    assert watch().started_at == started_at


def test_finishing_with_a_held_message_is_progress(celery):
    celery.enqueue("mail")
    message = celery.hold("mail")
    watch = celery.watch()
    watch()
    message.ack()
    assert watch(later=100).started_at > time.time() + 50


def test_many_held_messages_are_estimated_and_hide_no_due_one(celery, monkeypatch):
    monkeypatch.setattr(unacked, "END", 10)
    monkeypatch.setattr(queue, "MAX_HELD", 2)
    for delay in [3600] * 60 + [None] * 3:
        celery.enqueue("mail", delay=delay)
        celery.hold("mail")
    mail = celery.watch()()
    assert (len(mail.held), mail.pending.count) == (2, 1)
    assert (mail.scheduled.count, mail.scheduled.count_is) == (60, "estimate")


def test_with_late_acks_held_messages_count_as_running(celery):
    job_id = celery.enqueue("mail")
    celery.hold("mail")
    mail = celery.watch(acks_late=True)(later=50)
    assert (mail.running.count, mail.running.count_is, mail.held) == (1, "estimate", ())
    assert mail.running.oldest_s == approx(50, abs=20)
    assert [(job.id, job.state, job.attempts) for job in mail.jobs] == [(job_id, "running", 1)]


def test_nothing_in_redis_can_break_a_read(celery):
    envelope = b'{"properties": {"delivery_tag": "t"}, "headers": {%b}}'
    headers = [b'"eta": "soon"', b'"retries": -1', b'"headway_enqueued_at": 1e999', b'"id": {}']
    junk = [b"", b"[]", b"{}", b"{}", b'{"a":' * 100_000, *(envelope % each for each in headers)]
    celery.redis.lpush("mail", *junk)
    celery.redis.set("sms", "not a list")
    celery.redis.set("_kombu.binding.sms", "not a set")
    celery.redis.hset("unacked", "tag", "[1]")
    celery.redis.zadd("unacked_index", {"tag": 1, "gone": 2})
    watch = celery.watch(queues=("mail", "sms"))
    queues = watch.all()
    assert (queues["mail"].malformed, queues["sms"].pending) == (len(junk), EMPTY)
    assert watch.reading.notes == (
        "Messages that workers hold and that could not be understood: 1.",
    )


def test_the_search_for_queues_goes_on_from_poll_to_poll(celery, monkeypatch):
    for name, value in (("STEP", 200), ("FIRST_STEPS", 1), ("EARLY_STEPS", 1)):
        monkeypatch.setattr(search, name, value)
    celery.redis.mset({f"celery-task-meta-{number}": "" for number in range(2000)})
    celery.enqueue("unlikely")
    watch = celery.watch()
    watch.all()
    assert "still going on" in watch.reading.notes[0]
    for _ in range(12):
        queues = watch.all()
    assert (list(queues), watch.reading.notes) == (["unlikely"], ())


@pytest.mark.slow
@pytest.mark.parametrize("pins", [None, old_versions.CELERY_5_3], ids=["current", "5.3"])
def test_a_real_worker(celery, spawn, pins):
    celery.stamps = False
    retried = celery.enqueue("mail")
    celery.enqueue("mail", delay=3600)
    env = {"BROKER_URL": celery.url, **(old_versions.environment_with(pins) if pins else {})}
    options = ["-Q", "mail,idle", "-c", "1", "--without-mingle", "--without-gossip"]
    worker = spawn(
        sys.executable,
        "-m",
        "celery",
        "-A",
        "tests.sources.celery_app",
        "worker",
        *options,
        env=env,
    )
    watch = celery.watch()
    until(lambda: watch().retrying.count, 90, worker.output)
    for _ in range(7):
        celery.enqueue("mail", task="shop.hang")
    until(lambda: (watch().pending.count, len(watch().held)) == (2, 4), 60, lambda: watch())
    queues = watch.all()
    mail = queues["mail"]
    assert list(queues) == ["idle", "mail"]
    assert (mail.scheduled.count, mail.running, mail.malformed) == (1, UNKNOWN, 0)
    assert [(job.id, job.state, job.attempts) for job in mail.jobs] == [(retried, "retrying", 1)]
