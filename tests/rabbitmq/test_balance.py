"""Lost messages, uncounted consumers and timeouts, from rows of the API with time passed in."""

import math
import random

import msgspec
import pytest
from msgspec.structs import asdict

from headway.model.limits import Limits
from headway.sources.rabbitmq.consumers import Consumers
from headway.sources.rabbitmq.layout import Family, families
from headway.sources.rabbitmq.listing import Counters, Row, _row, with_policy
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.sources.rabbitmq.settings import DEFAULT_LAG_S
from tests.engine.story import T0, Story


def reader(row_at, counted=True, uncounted=False, timeout_s=None):
    """Reads at a time, and is told of the consumers when it asks."""
    queue = RabbitQueue("mail", DEFAULT_LAG_S)

    def read(t):
        row = row_at(t)
        if queue.doubts:
            delivered = row.message_stats.deliver_get
            queue.consumers = Consumers(T0 + t, row.consumers, delivered, uncounted, timeout_s)
        return queue.read(Family("mail"), {"mail": row}, False, counted, T0 + t)

    return read


def story(row_at, seconds=1200, **options):
    read = reader(row_at, **options)
    return Story(Limits()).play(
        seconds, lambda t: {k: v for k, v in asdict(read(t)).items() if k != "name"}
    )


def mail(ready=0, unacked=0, consumers=1, arguments=None, **counters):
    stats = Counters(**{name: int(count) for name, count in counters.items()})
    counts = {"messages_ready": int(ready), "messages_unacknowledged": unacked}
    return Row(
        "mail", arguments=arguments or {}, consumers=consumers, message_stats=stats, **counts
    )


@pytest.mark.parametrize("lost_share", [0, 0.2])
@pytest.mark.parametrize("seed", range(5))
def test_no_more_is_counted_than_was_lost_however_the_figures_trail(seed, lost_share):
    chance, truth = random.Random(seed), [(0, 0, 0, 0)]
    for _ in range(1800):
        published, acked, ready, lost = truth[-1]
        new = chance.choice([0, 0, 3, 20]) if chance.random() < 0.99 else 2000
        taken = min(ready + new, chance.randint(0, 80))
        gone = round(lost_share * taken)
        truth.append((published + new, acked + taken - gone, ready + new - taken, lost + gone))
    seen = [0, 0, 0]

    def row_at(t):
        seen[:] = (max(at, t - chance.randint(0, int(DEFAULT_LAG_S))) for at in seen)
        _, acked, _, lost = truth[seen[1]]
        counters = {"publish": truth[seen[0]][0], "ack": acked, "deliver_get": acked + lost}
        return mail(truth[seen[2]][2], **counters)

    read = reader(row_at)
    drops = [drop for t in range(0, 1800, 5) for drop in read(t).drops]
    lost = truth[-1][3]
    assert 0.7 * lost <= sum(drop.count for drop in drops) <= lost
    assert {drop.reason for drop in drops} <= {"rejected"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [({"x-message-ttl": 20_000}, "expired"), ({"x-max-length": 40}, "length_cap"), ({}, "deleted")],
)
def test_a_head_that_is_kept_young_does_not_hide_that_nobody_consumes(arguments, reason):
    told = story(lambda t: mail(40, consumers=0, arguments=arguments, publish=9000 + 2 * t))
    found = {finding.cause: finding.subject for finding in told.last.findings}
    assert (told.last.status, found["dropped"], "no_consumer" in found) == (
        "critical",
        reason,
        True,
    )
    assert told.last.pending.oldest_s > 1100


def test_a_consumer_that_rejects_everything_is_not_ok():
    told = story(lambda t: mail(publish=2 * t, deliver_get=2 * t))
    assert (told.verdict, told.last.findings[0].subject) == (("critical", "dropped"), "rejected")


@pytest.mark.parametrize("earlier", [0, 500], ids=["always", "since a move from 0-9-1"])
@pytest.mark.parametrize("publishes", [0, 5], ids=["publishers too", "only consumers"])
def test_busy_consumers_over_amqp_1_are_neither_hung_nor_dropping(earlier, publishes):
    counters = {"deliver_get": earlier, "ack": earlier}
    told = story(
        lambda t: mail(30 + 20 * math.sin(t), 4, publish=earlier + publishes * t, **counters),
        uncounted=True,
    )
    assert (told.alarms, told.last.completions_per_min) == (set(), None)
    assert "AMQP 1.0" in reader(lambda t: mail(30, 4))(0).notes[0]


@pytest.mark.parametrize("consumers", [None, 1], ids=["statistics off", "AMQP 1.0"])
def test_without_counters_a_backlog_that_never_shrinks_is_not_ok(consumers):
    options = {"counted": consumers is not None, "uncounted": True}
    stuck = story(lambda t: mail(500 + t, 1, consumers), **options)
    assert (stuck.last.status, stuck.last.pending.oldest_is) == ("critical", "estimate")
    assert story(lambda t: mail(5000 - 4 * t, 1, consumers), **options).alarms == set()


@pytest.mark.parametrize(
    ("timeout_s", "comes_back", "first", "last", "passes"),
    [
        (600, False, 490, 2995, True),
        (7200, False, None, None, False),
        (None, True, 1450, 1850, True),
        (None, False, 1450, 1805, False),  # Only assumed, and it turns out to have been raised.
    ],
)
def test_a_message_that_is_held_near_the_timeout_is_a_hazard(
    timeout_s, comes_back, first, last, passes
):
    def row_at(t):
        again = comes_back and t >= 1850
        return mail(0, 1, publish=1, deliver_get=1 + again, redeliver=again)

    read = reader(row_at, timeout_s=timeout_s)
    hazards = {t: each for t in range(0, 3000, 5) for each in read(t).hazards}
    assert (min(hazards, default=None), max(hazards, default=None)) == (first, last)
    assert any(each.held_s >= each.timeout_s for each in hazards.values()) == passes


def leading_to(name, target, ttl=None, **fields):
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target}
    return Row(name, arguments=arguments | ({"x-message-ttl": ttl} if ttl else {}), **fields)


@pytest.mark.parametrize(
    ("row", "target_is_served", "is_delay"),
    [
        (leading_to("waitlist-emails", "graves"), False, False),
        (leading_to("waitlist-emails", "graves"), True, False),
        (leading_to("waitlist-emails", "waitlist-emails.x", ttl=9), True, False),
        (leading_to("payment-retry", "graves"), False, False),
        (leading_to("delayed-flights", "dead-letters", ttl=9), True, False),
        (leading_to("mail", "graves", ttl=9), False, False),
        (leading_to("wait-list", "audit", message_stats=Counters(90, 80, ack=80)), True, False),
        (leading_to("mail.retry", "mail", message_stats=Counters(90, 5, ack=5)), False, True),
        (leading_to("mailRetry30s", "mail"), False, True),
        (leading_to("failed-payments.retry", "failed-payments"), False, True),
        (leading_to("wait.5s", "jobs", ttl=5000), False, True),
        (leading_to("backoff", "jobs"), True, True),
        (leading_to("later", "jobs", ttl=5000), True, True),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_name_alone_makes_no_delay_queue(row, target_is_served, is_delay):
    target = row.option("dead-letter-routing-key")
    found = families({row.name: row, target: Row(target)}, [], [target] * target_is_served, {})
    assert (row.name not in found) == is_delay


def test_rows_as_they_come_with_the_metrics_collector_off():
    quorum = b'{"name": "q", "exclusive": null, "messages_ready": 4, "policy": "p"}'
    row = with_policy(_row(msgspec.Raw(quorum)), {"p": {"max-length": 9}})
    assert (row.messages_ready, row.limit("max-length")) == (4, 9)
    assert _row(msgspec.Raw(b'{"name": "odd", "messages_ready": ""}')) == Row("odd")
