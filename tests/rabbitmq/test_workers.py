"""Real Celery and Dramatiq workers on RabbitMQ."""

import time

import pytest

from headway.sources import Unreadable
from headway.writers import open_writer
from tests.dramatiq.fleet import DramatiqFleet
from tests.dramatiq.stories import faults_are_named, findings
from tests.drills.test_drills import passes, ready
from tests.fleets.celery_producer import CeleryProducer
from tests.fleets.fleets import CeleryFleet, Fleet
from tests.fleets.watch import Watch
from tests.support.rabbitmq import LAG_S, ON_RABBITMQ
from tests.support.waiting import until

pytestmark = ON_RABBITMQ


class CeleryOnRabbit(CeleryFleet):
    def __init__(self, folder, url, sdk=True):
        Fleet.__init__(self, folder, sdk)
        self.url = url
        self._producer = CeleryProducer(self.environment())
        self.callback(self._producer.close)


def source(vhost, kind):
    """As a user would write it: the broker's own URL, and a second account for canaries."""
    where = f"127.0.0.1:{vhost.broker.port}/{vhost.name}"
    return (
        f'kind = "{kind}"\nurl = "amqp://{vhost.login}@{where}"\nlag = "{LAG_S}s"\n'
        f'write_url = "amqp://{vhost.canary_login()}@{where}"\n'
        f'management_url = "http://127.0.0.1:{vhost.broker.http_port}"'
    )


def test_celery_with_the_sdk_and_a_canary(rabbit, tmp_path, serve):
    with CeleryOnRabbit(tmp_path, rabbit.vhost.amqp_url) as fleet:
        fleet.source = source(rabbit.vhost, "rabbitmq")
        fleet.start_workers(slots=2)
        fleet.enqueue(3, delay=3600)
        watch = Watch(fleet, serve, warn=3, critical=6, more='canary = "1s"')
        watch.until(lambda q: q["unacked"] == 3 and q["canary"]["depth"] == "result", 60)
        watch.stays_silent(6 + LAG_S)
        assert [queue["id"] for queue in watch.monitor.status()["queues"]] == ["shop/mail"]

        watch.warm_up()
        job = fleet.enqueue(kind="fails", back_off=0.2, retries=20)
        queue = watch.until(lambda q: q["cause"] == "poison")
        assert (queue["findings"][0]["subject"], queue["completions_of"]) == (job, "results")

        # Celery acknowledges each of these, and that must not pass for success.
        fleet.mail_api.refuse()
        queue = watch.until(lambda q: q["cause"] == "dependency" and q["status"] == "critical")
        assert findings(queue)["dependency"]["subject"] == "mail-api"


def test_celery_with_no_sdk_holds_countdowns_and_then_freezes(rabbit, tmp_path, serve):
    with CeleryOnRabbit(tmp_path, rabbit.vhost.amqp_url, sdk=False) as fleet:
        fleet.source = source(rabbit.vhost, "celery")
        fleet.start_workers()
        fleet.enqueue(3, delay=3600)
        watch = Watch(fleet, serve, warn=3, critical=6, more='canary = "1s"')
        watch.until(lambda q: q["unacked"] == 3 and q["canary"]["depth"] == "pickup", 60)
        watch.stays_silent(4 + LAG_S)
        assert watch.seen[-1]["running"]["count"] is None
        fleet.freeze_pool()
        fleet.enqueue(12)
        fleet.traffic(2, delay=3600)
        assert watch.until(lambda q: q["cause"] == "stalled")["consumers"] == 1


def test_dramatiq_with_the_sdk_and_a_canary(rabbit, tmp_path, serve):
    with DramatiqFleet(tmp_path, url=rabbit.vhost.amqp_url) as fleet:
        fleet.source = source(rabbit.vhost, "dramatiq")
        watch = faults_are_named(fleet, serve)
        assert [queue["id"] for queue in watch.monitor.status()["queues"]] == ["shop/mail"]
        assert watch.seen[-1]["dead"]["count"] >= 1


def test_a_drill(rabbit, tmp_path, serve):
    with CeleryOnRabbit(tmp_path, rabbit.vhost.amqp_url) as fleet:
        fleet.source = source(rabbit.vhost, "celery")
        passes(ready(fleet, serve), "--only", "stall", "--only", "burst")


def test_one_canary_is_out_across_a_restart_until_it_is_lost(rabbit):
    url = rabbit.url.replace(rabbit.vhost.login, rabbit.vhost.canary_login())
    rabbit.declare("mail")
    with pytest.raises(Unreadable, match='say so with kind = "celery"'):
        open_writer(rabbit.settings(write_url=url), 20).send_canary("mail", time.time())
    rabbit.declare("mail.DQ")
    rabbit.settle()
    with pytest.raises(Unreadable, match=r"permission denied.*see write_url"):
        open_writer(rabbit.settings(), 20).send_canary("mail", time.time())
    first, second = (open_writer(rabbit.settings(write_url=url), 20) for _ in range(2))
    first.send_canary("mail", sent_at := time.time())
    first.remove_canary("mail", ended=False)
    rabbit.settle()
    seen = second.find_canary("mail", sent_at + 100, 1)
    assert (seen.stage, seen.sent_at) == ("waiting", sent_at)
    rabbit.complete("mail")
    until(lambda: second.find_canary("mail", sent_at + 100, 1).failed)
    second.remove_canary("mail", ended=True)
    assert rabbit.vhost.queues().keys() == {"mail", "mail.DQ"}
    with pytest.raises(Unreadable, match=r"needs headway\.instrument"):
        second.send_canary("mail", sent_at + 101)
