"""Which queue a Celery message goes to or came from, by the settings alone."""

import pytest
from celery import Celery
from kombu import Exchange, Queue
from kombu.common import Broadcast
from kombu.transport.native_delayed_delivery import calculate_routing_key

from headway.sdk.celery import routing

SHOP = Exchange("shop", "topic")
MAIL, SMS = Queue("mail", SHOP, "mail"), Queue("sms", SHOP, "to.*")


def app_with(*queues):
    app = Celery(set_as_current=False)
    app.conf.task_queues = queues
    return app


@pytest.mark.parametrize(
    ("exchange", "key", "queue"),
    [
        ("celery_delayed_0", calculate_routing_key(2, "mail"), "mail"),
        ("celery_delayed_delivery", calculate_routing_key(1, "to.phone"), "sms"),
        ("eu_celery_delayed_3", "0." * 28 + calculate_routing_key(8, "to.phone"), "sms"),
        ("foreign", "sms", "sms"),
        ("foreign", "lost", None),
        ("everyone", "sms", None),
        ("celery.pidbox", "sms", None),
    ],
)
def test_the_origin(exchange, key, queue):
    app = app_with(MAIL, SMS, Broadcast("everyone"))
    assert routing.origin(app, {"exchange": exchange, "routing_key": key}) == queue


def test_a_worker_with_one_queue_has_every_task_from_it():
    assert routing.origin(app_with(MAIL), {"exchange": "foreign", "routing_key": "x"}) == "mail"


def test_a_delayed_task_is_enqueued_on_the_queue_that_it_will_reach(monkeypatch):
    monkeypatch.setattr(routing, "apps", [app_with(MAIL, SMS)])
    exchange = Exchange("celery_delayed_27", "topic")
    assert routing.destinations(exchange, calculate_routing_key(60, "to.phone")) == ["sms"]
