"""What is read from a real broker, under the least account."""

import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import EMPTY, UNKNOWN, Figure
from headway.sources.rabbitmq import listing
from tests.support.rabbitmq import LAG_S, ON_RABBITMQ
from tests.support.relay import Relay
from tests.support.waiting import until

pytestmark = ON_RABBITMQ


def test_classic_and_quorum_queues_are_counted_page_by_page_and_left_alone(rabbit, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    names = ["classic", "quorum", "sms é:1/*"]
    rabbit.declare("quorum", queue_type="quorum", delivery_limit=1)
    for name in names:
        rabbit.enqueue(name, 6)
    watch = rabbit.watch()
    first = watch.all()
    assert list(first) == names
    assert {(q.pending.count, q.running, q.arrivals) for q in first.values()} == {(6, EMPTY, None)}
    for name in names:
        rabbit.enqueue(name, 4)
        rabbit.complete(name)
        rabbit.complete(name)
        rabbit.hold(name)
    for queue in watch.all().values():
        assert (queue.pending.count, queue.pending.count_is) == (7, "exact")
        assert (queue.arrivals, queue.starts, queue.completions) == (4, 3, 2)
        assert (queue.acks_only, queue.redeliveries) == (True, 0)
    for queue in until(
        lambda: all(q.unacked for q in watch.all().values()) and watch.all()
    ).values():
        assert (queue.unacked, queue.running.count, queue.running.count_is) == (1, 1, "estimate")
        assert (queue.arrivals, queue.starts, queue.completions) == (0, 0, 0)
        assert queue.retrying == queue.scheduled == queue.dead == UNKNOWN
    for row in rabbit.vhost.queues().values():
        assert (row["message_stats"]["deliver_get"], row["message_stats"]["redeliver"]) == (3, 0)


def test_an_age_is_exact_only_where_the_head_is_stamped_and_waits(rabbit):
    stamp = int(time.time()) - 600
    rabbit.declare("priority", max_priority=5)
    rabbit.declare("quorum", queue_type="quorum")
    for name in ("stamped", "priority", "quorum", "held"):
        rabbit.enqueue(name, timestamp=stamp)
    rabbit.enqueue("millis", timestamp=stamp * 1000)
    rabbit.enqueue("ahead", timestamp=stamp + 1500)
    rabbit.hold("held")
    rabbit.enqueue("held")
    watch = rabbit.watch()
    until(lambda: watch("held").unacked)
    queues, age = watch.all(), time.time() - stamp
    for name in ("stamped", "millis"):
        assert queues[name].pending == Figure(1, "exact", approx(age, abs=1), "exact")
    assert queues["priority"].pending == Figure(1, "exact", approx(age - 3, abs=2), "at_least")
    assert queues["ahead"].ahead_s == approx(900, abs=30)
    later = watch.all(later=100)
    for name in ("quorum", "held"):
        assert later[name].pending.oldest_is == "at_least"
        assert 100 - LAG_S <= later[name].pending.oldest_s <= 100 + age - 600


def test_counters_that_reset_count_nothing_and_a_deleted_queue_is_empty(rabbit):
    rabbit.enqueue("mail", 9)
    watch = rabbit.watch()
    watch()
    rabbit.delete("mail")
    until(lambda: "mail" not in rabbit.vhost.queues())
    rabbit.enqueue("mail", 2)
    mail = watch(later=500)
    assert (mail.pending.count, mail.arrivals, mail.completions) == (2, None, None)
    rabbit.delete("mail")
    assert (watch().pending, watch().consumers) == (EMPTY, 0)


def test_dead_letter_and_delay_queues_belong_to_the_queue_that_they_serve(rabbit):
    channel, to = rabbit.channel, {"dead_letter_exchange": ""}
    channel.exchange_declare("graves", "direct")
    channel.exchange_declare("common", "fanout")
    rabbit.declare("mail", dead_letter_exchange="graves")
    rabbit.declare("sms", **to, dead_letter_routing_key="sms.later")
    rabbit.declare("sms.later", **to, dead_letter_routing_key="sms", message_ttl=3_600_000)
    for name in ("mail.dead", "other.dead", "lost", "by-policy", "bus", "bus_error"):
        rabbit.declare(name)
    rabbit.declare("push", dead_letter_exchange="common")
    policy = {"pattern": "^by-policy$", "definition": {"dead-letter-exchange": "common"}}
    rabbit.vhost.broker.api("PUT", f"policies/{rabbit.vhost.name}/dlx", policy)
    channel.queue_bind("mail.dead", "graves", "mail")
    channel.queue_bind("other.dead", "graves", "other")
    channel.queue_bind("lost", "common")
    channel.queue_declare("reply", exclusive=True)
    rabbit.declare("log", queue_type="stream")
    rabbit._declared.remove("log")
    watch = rabbit.watch(dead_letters={"bus": "bus_error"}, ignore=("other.*",))
    until(lambda: list(watch.all()) == ["bus", "by-policy", "lost", "mail", "push", "sms"])
    assert "log" in watch.reading.notes[0]
    for name in ("mail", "mail", "sms", "push", "by-policy"):
        rabbit.enqueue(name)
        rabbit.reject(name)
    rabbit.enqueue("bus_error")
    until(lambda: (watch("mail").dead.count, watch("lost").dead.count) == (2, 2))
    queues = watch.all()
    assert [job.id for job in queues["mail"].jobs] == ["~mail.dead-2", "~mail.dead-1"]
    assert (queues["sms"].retrying.count, queues["bus"].dead.count) == (1, 1)
    assert (queues["lost"].pending, queues["push"].dead) == (EMPTY, UNKNOWN)
    channel.queue_purge("mail.dead")
    assert (watch().dead.count, watch().jobs) == (0, ())


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_redelivery_is_counted_and_is_no_start(rabbit, queue_type):
    rabbit.declare("mail", queue_type=queue_type)
    rabbit.enqueue("mail")
    watch = rabbit.watch()
    watch()
    for _ in range(3):
        rabbit.reject("mail", requeue=True)
    mail = watch()
    assert (mail.starts, mail.redeliveries, mail.completions) == (1, 2, 0)


def test_a_list_of_queues_comes_compressed(rabbit):
    for number in range(30):
        rabbit.declare(f"{'long' * 50}{number}")
    with closing(Relay(rabbit.server.port)) as relay:
        assert len(rabbit.watch(url=relay.url(rabbit.url)).all()) == 30
        assert relay.passed < 30 * 200
