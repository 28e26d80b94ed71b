"""Figures that move in steps longer than the queue's limits, with time passed in."""

import pytest

from headway.model.limits import Limit, Limits
from headway.sources.rabbitmq.layout import Family
from headway.sources.rabbitmq.listing import Counters, Row
from headway.sources.rabbitmq.queue import RabbitQueue
from headway.sources.rabbitmq.settings import DEFAULT_LAG_S
from tests.engine.story import T0, Story, worker

SHORT = Limits(poll=0.5, wait=Limit(4, 600), run=Limit(4, 8))


def told(seconds, published, taken, step, sdk=False, counted=True):
    """`published(t)` and `taken(t)` are the truth. Counts and counters step at different times."""
    queue = RabbitQueue("mail", DEFAULT_LAG_S)

    def scene(t):
        counts_at, counters_at = t // step * step, (t - 2) // step * step + 2
        left = taken(counters_at)
        stats = Counters(published(counters_at), left, ack=left) if counted else Counters()
        ready = published(counts_at) - taken(counts_at)
        rows = {"mail": Row("mail", messages_ready=ready, consumers=1, message_stats=stats)}
        reading = queue.read(Family("mail"), rows, False, counted, T0 + t)
        fields = {name: getattr(reading, name) for name in reading.__struct_fields__[1:]}
        says = [worker(passed=taken(t) - taken(t - SHORT.poll), run_s=0.1)] if sdk else []
        return {**fields, "workers_say": says}

    return Story(SHORT).play(seconds, scene)


@pytest.mark.parametrize("sdk", [False, True])
@pytest.mark.parametrize("step", [5, 10])
def test_a_burst_is_no_stall(step, sdk):
    story = told(
        120, lambda t: 600 * (t > 20), lambda t: min(600, max(0, int(10 * t - 200))), step, sdk
    )
    assert story.alarms == set()
    assert "draining" in {verdict.cause for verdict in story.verdicts}


@pytest.mark.parametrize("counted", [True, False])
def test_a_busy_queue_that_is_never_seen_empty_is_not_late(counted):
    story = told(120, lambda t: int(50 * t) + 103, lambda t: int(50 * t) + 100, 5, counted=counted)
    assert story.alarms == set()


def test_a_stall_under_steady_arrivals_is_found_within_the_lag_twice_over():
    story = told(20 + 4 + 2 * DEFAULT_LAG_S, lambda t: int(5 * t), lambda t: int(5 * min(t, 20)), 5)
    assert story.verdict == ("warning", "stalled")
    assert story.last.pending.oldest_is == "at_least"
    assert story.last.pending.oldest_s <= 4 + 2 * DEFAULT_LAG_S


def test_counters_that_have_not_stepped_yet_give_no_zero():
    queue = RabbitQueue("mail", DEFAULT_LAG_S)
    rows = {"mail": Row("mail", messages_ready=9, consumers=1, message_stats=Counters(20, 11))}
    reads = [queue.read(Family("mail"), rows, False, True, T0 + t) for t in (0, 4, DEFAULT_LAG_S)]
    assert [(each.starts, each.completions) for each in reads] == [(None, None)] * 2 + [(0, 0)]
