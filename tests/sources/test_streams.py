"""Consumer groups of Redis Streams."""

import time
from contextlib import closing

import pytest
from pytest import approx

from headway.model.figures import EMPTY, Figure
from headway.sources import discover
from headway.sources.streams.released import GIVEN_UP, Released
from tests.sources.systems.foreign import Judged
from tests.sources.systems.streams import StreamsDriver
from tests.support.newest import NEWEST


@pytest.fixture
def streams(request):
    with closing(StreamsDriver(request)) as driver:
        yield driver


def counted(queue):
    return queue.pending.count, queue.pending.count_is


def test_each_group_is_a_queue_found_from_a_bare_url_and_nothing_is_written(streams):
    streams.redis.xadd("log", {"line": 1})
    assert discover(streams.reader_url, 20) == {}
    since = time.time() - 300
    streams.enqueue("mail", f"{int(since * 1000)}-*", count=500)
    streams.redis.xgroup_create("mail", "audit", "0")
    streams.complete("mail", 30)
    streams.hold("mail", 120)
    before = streams.contents()
    assert list(discover(streams.reader_url, 20)) == ["streams"]
    now = time.time()
    mail, audit = streams.watch().source.read(now).queues
    assert (mail.name, counted(mail), mail.running.count) == ("mail", (350, "exact"), 120)
    assert (audit.name, counted(audit), audit.running) == ("mail/audit", (500, "exact"), EMPTY)
    assert mail.pending.oldest_s == approx(now - since, abs=0.01)
    assert len(mail.jobs) == 50
    assert "secret" not in repr(mail)
    assert streams.contents() == before


def test_a_named_stream_gives_its_groups_and_a_missing_one_is_noted(streams):
    watch = streams.watch(queues=("orders",))
    assert watch("orders").pending == EMPTY
    assert watch.reading.notes == ('There is no stream and consumer group "orders".',)
    streams.redis.xgroup_create("orders", "billing", "$", mkstream=True)
    assert (list(watch.all()), watch.reading.notes) == (["orders/billing"], ())


def test_the_flow_is_counted_and_called_acknowledgements(streams):
    streams.enqueue("mail", count=6)
    watch = streams.watch()
    watch()
    streams.enqueue("mail", count=3)
    streams.complete("mail", 2)
    streams.hold("mail")
    moving, stalled = watch(), watch()
    assert (moving.arrivals, moving.starts, moving.completions) == (3, 3, 2)
    assert (stalled.arrivals, stalled.starts, stalled.completions) == (0, 0, 0)
    assert (stalled.started_at, moving.acks_only) == (moving.started_at, True)


@pytest.mark.parametrize(("count", "wanted"), [(500, (498, "exact")), (1500, (1000, "at_least"))])
def test_where_lag_is_null_entries_are_counted(streams, count, wanted):
    last = streams.enqueue("mail", count=count)
    streams.complete("mail")
    streams.redis.xdel("mail", last)
    assert streams.redis.xinfo_groups("mail")[0]["lag"] is None
    assert counted(streams.watch()()) == wanted


def test_a_lag_that_trimming_has_made_wrong_is_corrected(streams):
    streams.enqueue("mail", count=1000)
    streams.complete("mail", 3)
    streams.redis.xtrim("mail", 400, approximate=False)
    watch = streams.watch()
    assert counted(watch()) == (400, "exact")
    assert "trimmed" in watch.reading.notes[0]
    streams.complete("mail", 100)
    assert watch().pending.count == 300
    streams.complete("mail", 300)
    assert watch().pending == EMPTY
    streams.enqueue("mail", count=200)
    assert watch().pending.count == 200


def test_a_capped_stream_does_not_hide_a_group_that_stands_still(streams):
    streams.enqueue("mail", f"{int((time.time() - 500) * 1000)}-0")
    watch = streams.watch()
    watch()
    streams.enqueue("mail", count=20, maxlen=5, approximate=False)
    mail = watch()
    assert (mail.pending.count, mail.starts, mail.completions) == (5, 0, 0)
    assert mail.pending.oldest_s == approx(500, abs=30)


def test_ids_that_are_no_times_or_ahead_are_marked(streams):
    streams.enqueue("mail", "7-0")
    streams.enqueue("sms", f"{int((time.time() + 900) * 1000)}-0")
    watch = streams.watch()
    assert watch("sms").ahead_s == approx(900, abs=30)
    pending = watch(later=100).pending
    assert (pending.oldest_s, pending.oldest_is) == (approx(100, abs=30), "at_least")


def test_a_stopped_consumer_and_a_draining_burst_are_told_apart(streams):
    streams.enqueue("mail", count=60)
    judged = Judged(streams)
    assert judged.polls(10, lambda: streams.complete("mail", 3)) == ("ok", "draining")
    assert judged.alarms == set()
    assert judged.polls(12) == ("critical", "stalled")
    streams.redis.xgroup_delconsumer("mail", "mail", "w1")
    assert judged.polls(1) == ("critical", "no_consumer")


def test_an_entry_that_is_never_acknowledged_is_hung(streams):
    streams.enqueue("mail")
    streams.hold("mail")
    assert Judged(streams).polls(14) == ("warning", "hung")


def test_an_entry_that_is_claimed_again_and_again_is_poison(streams):
    entry_id = streams.enqueue("mail")
    streams.hold("mail")
    judged = Judged(streams)
    verdict = judged.polls(7, lambda: streams.redis.xclaim("mail", "mail", "w2", 0, [entry_id]))
    assert verdict == ("warning", "poison")
    assert judged.last.findings[0].subject == entry_id


if NEWEST:

    def test_what_xnack_releases_is_not_running(streams):
        if "valkey_version" in streams.redis.info():
            pytest.skip("Valkey has no XNACK")
        streams.enqueue("mail", count=300)
        ids = streams.hold("mail", 300)
        streams.redis.execute_command("XNACK", "mail", "mail", "FAIL", "IDS", 298, *ids[2:])
        watch = streams.watch()
        assert (watch().running.count, watch().pending.count) == (2, 298)
        streams.redis.xack("mail", "mail", *ids[3:])
        streams.redis.execute_command("XNACK", "mail", "mail", "FATAL", "IDS", 1, ids[0])
        mail = watch(later=100)
        assert (mail.running.count, mail.pending.count, mail.dead.count) == (1, 1, 1)
        assert mail.pending.oldest_s == approx(100, abs=30)


def test_an_entry_with_no_owner_waits_from_its_first_sight_or_is_dead():
    """The replies are those of Redis 8.8 after XNACK."""
    released, now = Released(), 1_800_000_500
    old, new = b"1800000000000-0", b"1800000000000-1"
    unacked = [(old, b"", -1, GIVEN_UP), (new, b"", -1, 1), (b"1800000000000-2", b"w1", 5, 1)]
    released.take(unacked, 2, now)
    pending, dead, jobs = released.take(unacked, 2, now + 100)
    assert (pending, dead.count) == (Figure(1, "exact", 100, "at_least"), 1)
    assert [(job.state, job.since) for job in jobs] == [("dead", now - 500), ("pending", now)]
    again, _, _ = released.take([(new, b"", -1, 2)], 1, now + 200)
    assert again.oldest_s == 0
