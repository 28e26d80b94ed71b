"""A release on RabbitMQ, cut at each of its steps and into queues that cannot take it."""

import time
from contextlib import closing

import amqp
import pytest

from headway.releasing.bulk import BulkRelease
from headway.sources import Unreadable
from headway.writers import open_writer
from headway.writers.rabbitmq.dead import DeadQueue
from tests.releasing.kept import keep
from tests.releasing.shops import CeleryShop
from tests.support.rabbitmq import ON_RABBITMQ
from tests.support.waiting import until

pytestmark = ON_RABBITMQ


@pytest.fixture
def shop(new_shop, vhost):
    shop = new_shop(CeleryShop, "celery", "rabbitmq")
    keep(shop.broker, "abcdef")
    until(lambda: "messages_ready" in vhost.queues()["mail"])
    return shop


@pytest.fixture
def waiting(vhost):
    with amqp.Connection(f"127.0.0.1:{vhost.broker.port}", virtual_host=vhost.name) as connection:
        yield lambda: connection.channel().queue_declare("mail", passive=True).message_count


def release_all(shop):
    bulk = BulkRelease(shop.config, shop.dead().jobs)
    bulk.run()
    return bulk


def test_a_cut_connection_leaves_each_job_in_one_place(shop, waiting, monkeypatch):
    for step, moved in (("basic_publish", 0), ("basic_ack", 0), ("tx_commit", 1)):
        original = getattr(amqp.Channel, step)

        def cut(channel, *args, original=original, **kwargs):
            original(channel, *args, **kwargs)
            raise ConnectionResetError

        with monkeypatch.context() as patch:
            patch.setattr(amqp.Channel, step, cut)
            assert release_all(shop).faults
        assert (shop.dead().count, waiting()) == (6 - moved, moved)
    assert (release_all(shop).released, shop.dead().count, waiting()) == (5, 0, 6)


def test_a_capped_queue_loses_nothing(shop, vhost, waiting, monkeypatch):
    definition = {"max-length": 4, "overflow": "reject-publish"}
    policy = {"pattern": "^mail$", "definition": definition}
    vhost.broker.api("PUT", f"policies/{vhost.name}/cap", policy)
    until(lambda: vhost.queues()["mail"].get("effective_policy_definition"))
    assert "half way to its length cap" in release_all(shop).faults[0]
    assert (shop.dead().count, waiting()) == (4, 2)

    # As if producers had filled it, and then somebody had deleted it, just after the check.
    monkeypatch.setattr(DeadQueue, "_check_room", lambda self, size: None)
    assert "has just filled up" in release_all(shop).faults[0]
    assert shop.dead().count + waiting() == 6
    before = shop.dead().count
    vhost.broker.api("DELETE", f"queues/{vhost.name}/mail")
    assert "been deleted" in release_all(shop).faults[0]
    assert shop.dead().count == before > 0


def test_a_second_reader_is_told_and_not_shown_a_part(shop, vhost):
    settings = shop.config.sources["shop"]
    with closing(open_writer(settings, 20)) as first, closing(open_writer(settings, 2)) as second:
        assert len(first.dead("mail", 100)) == 6
        with pytest.raises(Unreadable, match="by somebody else"):
            second.release("mail", "a", time.time())

    shop.path.write_text("\n".join(x for x in shop.toml.split("\n") if "write_url" not in x))
    listed = shop.cli("list")
    assert (listed.exit_code, "see write_url" in listed.output) == (0, True)
