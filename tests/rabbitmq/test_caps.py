"""Nothing that Headway sends may cost a capped queue a job."""

import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from headway.config.queues import limits_for
from headway.model.drills import DrillJob
from headway.monitor.canaries import CanaryCycle
from headway.writers import open_writer
from headway.writers.base import NoRoom, Refused
from tests.support.rabbitmq import ON_RABBITMQ
from tests.support.waiting import until

pytestmark = ON_RABBITMQ

JOB = b"secret-argument"


@pytest.fixture
def writer(rabbit):
    url = rabbit.url.replace(rabbit.vhost.login, rabbit.vhost.canary_login())
    for queue in ("mail", "strict", "count", "bytes", "policy"):
        rabbit.declare(f"{queue}.DQ")  # What shows a queue to be Dramatiq's.
    with closing(open_writer(rabbit.settings(write_url=url), 20)) as opened:
        yield opened


def canary_after_a_minute(writer, queue):
    limits, now = replace(limits_for(queue, {}, 1), canary=60), time.time()
    canaries = CanaryCycle(writer, queue, limits, now)
    for later in (0, 60):
        canaries.step(now + later)
    return canaries.canary


def bodies(rabbit, queue):
    return list(iter(lambda: rabbit.channel.basic_get(queue, auto_ack=True)[2], None))


def test_a_full_queue_gets_no_canary_and_no_drill_and_that_is_no_alarm(rabbit, writer):
    policy = {"pattern": "^policy$", "definition": {"max-length": 3}}
    rabbit.vhost.broker.api("PUT", f"policies/{rabbit.vhost.name}/cap", policy)
    caps = {"count": {"max_length": 3}, "bytes": {"max_length_bytes": 3 * len(JOB)}}
    for queue, cap in (caps | {"policy": {"max_length": 1000}}).items():
        rabbit.declare(queue, **cap)
        rabbit.enqueue(queue, 3)
        # At first RabbitMQ has no counts for it, or those from when it was empty.
        with pytest.raises(NoRoom):
            writer.send_canary(queue, time.time())
    rabbit.settle()
    for queue in ("count", "bytes", "policy"):
        canary = canary_after_a_minute(writer, queue)
        assert ("could push a job out" in canary.error, canary.due_at) == (True, None)
        with pytest.raises(Refused, match="has a length cap"):
            writer.send_drill(queue, DrillJob("d", {}, 1, time.time() + 60), time.time())
        assert bodies(rabbit, queue) == [JOB] * 3


def test_the_size_of_a_canary_counts_against_a_cap_in_bytes(rabbit, writer):
    rabbit.declare("bytes", max_length_bytes=11 * len(JOB))
    rabbit.enqueue("bytes", 2)
    rabbit.channel.basic_qos(prefetch_count=1)
    rabbit.channel.basic_consume("bytes", lambda *_: None)
    until(lambda: rabbit.vhost.queues()["bytes"].get("messages_unacknowledged") == 1)
    rabbit.settle()
    assert "could push a job out" in canary_after_a_minute(writer, "bytes").error
    assert bodies(rabbit, "bytes") == [JOB]


def test_the_canary_of_an_empty_queue_is_the_first_to_be_dropped(rabbit, writer):
    rabbit.declare("mail", max_length=3)
    rabbit.declare("strict", max_length=3, overflow="reject-publish")
    until(lambda: all("messages_ready" in row for row in rabbit.vhost.queues().values()))
    assert canary_after_a_minute(writer, "mail").stage == "waiting"
    with pytest.raises(Refused, match="no worker listens"):
        writer.send_canary("strict", time.time())
    rabbit.enqueue("mail", 3)
    assert bodies(rabbit, "mail") == [JOB] * 3
