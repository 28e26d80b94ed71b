"""Real workers on Redis."""

import time

import pytest
import redis

from headway.sources.dramatiq.source import DramatiqSettings
from headway.writers import open_writer
from tests.dramatiq.fleet import DramatiqFleet
from tests.dramatiq.stories import faults_are_named
from tests.sources.drivers import Watch
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_faults_are_named(tmp_path, serve):
    with DramatiqFleet(tmp_path) as fleet:
        watch = faults_are_named(fleet, serve)
        # Redis shows four as taken. The workers say that two of them only wait.
        fleet.traffic(0)
        with redis.Redis.from_url(fleet.url) as client:
            waiting = lambda: client.hlen("dramatiq:mail.msgs") - 2  # noqa: E731
            watch.until(
                lambda q: q["running"]["count"] == 2 and abs(q["pending"]["count"] - waiting()) <= 1
            )


def test_a_canary_that_finds_no_sdk_says_so_and_leaves_nothing(tmp_path):
    with DramatiqFleet(tmp_path, sdk=False) as fleet:
        fleet.start_workers()
        settings = DramatiqSettings(kind="dramatiq", url=fleet.url, queues=("mail",))
        writer, watch = open_writer(settings, 20), Watch(settings)
        writer.send_canary("mail", time.time())
        until(lambda: writer.find_canary("mail", time.time(), 60).failed)
        assert "headway.instrument(broker)" in writer.find_canary("mail", time.time(), 60).error
        assert (watch().dead.count, watch().jobs) == (0, ())
        writer.remove_canary("mail", ended=True)
        assert writer.find_canary("mail", time.time(), 60) is None
        assert watch().dead.count == 0
