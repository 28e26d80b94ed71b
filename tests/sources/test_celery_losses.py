"""What Redis alone shows of Celery's tasks that expire or will run twice."""

import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.losses import Drop
from headway.sources.celery.messages import Message
from headway.sources.celery.queue import BLIND_SPOT, FLUSHED
from headway.sources.celery.visibility import Visibility
from tests.sources.drivers import CeleryDriver


def test_priorities_that_the_settings_lack_are_counted(redis_server):
    with closing(CeleryDriver(redis_server, priority_steps=list(range(10)))) as celery:
        celery.enqueue("mail")
        watch = celery.watch()
        assert watch().pending.count == 1
        for priority in (5, 5, 8, 9):
            celery.enqueue("mail", priority=priority, stamp=time.time() - 500)
        for mail in watch(), celery.watch()():
            assert (mail.pending.count, mail.pending.oldest_s) == (5, approx(500, abs=30))


def test_the_backlog_is_told_by_task(celery):
    for task in "aabbb":
        celery.enqueue("mail", task=task)
    celery.enqueue("mail", task="later", delay=600)
    celery.hold("mail")
    assert celery.watch()().pending_tasks == {"a": 1, "b": 3}


def test_a_task_that_waited_past_its_expiry_is_dropped_as_it_leaves(celery):
    celery.enqueue("mail", expires=900)
    stale = [celery.enqueue("mail", expires=60) for _ in range(3)]
    watch = celery.watch()
    assert watch().drops == watch(later=100).drops == ()
    for _ in range(3):
        celery.complete("mail")
    assert watch(later=101).drops == (Drop("expired", 2, "shop.send", stale[1]),)
    celery.complete("mail")
    assert [drop.job_id for drop in watch(later=102).drops] == stale[2:]
    assert watch(later=103).drops == ()


def test_a_task_that_may_have_started_in_time_is_not_dropped(celery):
    celery.enqueue("mail", expires=60)
    doomed = celery.enqueue("mail", delay=200, expires=60)
    held = [celery.hold("mail") for _ in range(2)]
    celery.enqueue("mail", expires=150)
    watch = celery.watch()
    watch(later=100)
    for message in (*held, celery.hold("mail")):
        message.ack()
    assert watch(later=201).drops == (Drop("expired", 1, "shop.send", doomed),)


def test_a_flush_drops_what_waited_and_is_no_progress(celery):
    for _ in range(5):
        celery.enqueue("mail")
    watch = celery.watch()
    watch()
    celery.redis.flushdb()
    celery.enqueue("mail")  # The producer remembers that it has declared the queue.
    mail = watch()
    assert (mail.drops, mail.started_at) == ((Drop("deleted", 4, detail=FLUSHED),), None)
    celery.complete("mail")
    assert watch().drops == ()


def test_a_queue_that_is_worked_off_and_then_deleted_has_dropped_nothing(celery):
    for queue in ("mail", "mail", "sms"):
        celery.enqueue(queue)
    watch = celery.watch()
    assert watch().pending.count == 2
    celery.complete("mail")
    celery.complete("mail")
    celery.redis.delete("_kombu.binding.mail")
    assert watch().drops == ()


def test_a_long_countdown_is_a_hazard_only_where_the_timeout_is_known(celery):
    job_id = celery.enqueue("mail", delay=7200)
    celery.hold("mail")
    unknown = celery.watch()()
    assert (unknown.hazards, len(unknown.notes)) == ((), 2)
    assert "hold a task for 2 h" in unknown.notes[0]
    (hazard,) = celery.watch(visibility_timeout=3600)().hazards
    assert (hazard.job_id, hazard.timeout_s, hazard.held_s) == (job_id, 3600, approx(7200, abs=60))
    for mail in celery.watch(visibility_timeout=86400)(), celery.watch()(later=4000):
        assert (mail.hazards, mail.notes) == ((), (BLIND_SPOT,))


def timeout_after(*histories):
    """Each history has the instants at which workers took one message, which is due far later."""
    visibility, held = Visibility(None), []
    for now in sorted({at for history in histories for at in history}):
        held = [
            (Message(str(tag), eta=1e6, returned=len(past) > 1), past[-1])
            for tag, history in enumerate(histories)
            if (past := [at for at in history if at <= now])
        ]
        visibility.take(held, now)
    return next((hazard.timeout_s for hazard in visibility.hazards(held, now)), None)


@pytest.mark.parametrize(
    ("histories", "timeout"),
    [
        ([[0, 3650, 7350]], 3650),
        ([[0, 3650, 7350], [900, 4550], [2000, 5650]], 3650),
        ([[0, 12, 112, 212, 312]], 100),  # A timeout shorter than the workers' checks.
        ([[0, 3650]], None),  # That may have been a deploy.
        ([[0, 2000], [0, 2030], [5, 2060]], None),  # A rolling one.
        ([[0, 900, 5000, 6500]], None),
        ([[1000, 3600, 7200, 10800, 14400]], None),  # Workers are restarted every hour.
        ([[0, 3600, 7200], [2000, 3600, 7200], [6000, 7200]], None),
        ([[0, 3650, 7350], [7000], [12000]], None),  # The timeout has been raised since.
    ],
)
def test_the_timeout_is_told_from_restarts(histories, timeout):
    assert timeout_after(*histories) == timeout
