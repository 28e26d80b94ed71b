"""How many messages a fault makes, through the real incidents and outbox."""

from contextlib import closing

import pytest

from headway.store.database import Store
from tests.alerts.receivers import Receiver
from tests.incidents.bench import STALLED, Bench, finding
from tests.schedulers.story import HOUR, Story
from tests.support.monitor import new_store

pytestmark = [pytest.mark.slow, pytest.mark.cpu_bound]


@pytest.fixture
def both(tmp_path):
    """A bench for the queues and a story for the scheduler, and a way to move both clocks."""
    store = Store(new_store(tmp_path / "store.db"))
    with closing(store), Receiver() as receiver:
        bench, story = Bench(store, tmp_path, receiver), Story(store)
        story.queue = story.queue._replace(wait_limit_s=20, oldest_at=story.now)

        def wait(seconds, default=None):
            for _ in range(seconds):
                story.wait(bench.now + 1 - story.now)
                bench.poll(default=default)

        yield bench, story, wait


@pytest.mark.parametrize("queue_is_late_s", [0, 25])
def test_a_stall_that_the_queue_and_its_crons_see_is_one_message(both, queue_is_late_s):
    bench, story, wait = both
    story.start()
    for key in "ab":
        story.send(story.every(HOUR, key))
    wait(queue_is_late_s)
    wait(40, STALLED)
    assert {each.target for each in bench.incidents()} == {"shop/default", "cron/a", "cron/b"}
    assert bench.events() == ["opened"]


def test_a_dead_scheduler_and_the_queue_that_it_starves_are_one_message(both):
    bench, story, wait = both
    story.start()
    for key in "ab":
        story.work(story.send(story.every(5, key)), key=key)
    story.alive.clear()
    wait(70)
    wait(15, finding("silent"))
    assert bench.told() == ["opened scheduler/beat critical scheduler_silent"]


def test_a_run_that_was_given_up_and_then_fails_is_told_again(both):
    bench, story, wait = both
    story.start()
    run = story.send(story.every(HOUR))
    story.work(run, "lost")
    wait(3)
    story.work(run, "started", attempt=2)
    wait(3)
    story.work(run, "failed", attempt=2)
    wait(3)
    assert [(each.cause, each.state) for each in bench.incidents()] == [
        ("failed", "open"),
        ("killed", "resolved"),
    ]
