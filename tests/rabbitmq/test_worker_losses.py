"""What the SDK and the canary make of workers on RabbitMQ that are set up in less usual ways."""

import time
from contextlib import closing

from msgspec.structs import replace

from headway.model.limits import Limit, Limits
from headway.monitor.canaries import CanaryCycle
from headway.writers import open_writer
from tests.sdk.conftest import collector, run, script, sdk_env
from tests.sdk.test_losses import CELERY, dropped, overheld, repeatable
from tests.support.rabbitmq import ON_RABBITMQ
from tests.support.waiting import until

__all__ = ["collector", "run", "script", "sdk_env"]

pytestmark = ON_RABBITMQ


def test_celery_on_quorum_queues(rabbit, spawn, run, sdk_env, collector):
    env = {**sdk_env, "BROKER": rabbit.vhost.amqp_url, "QUORUM": "1"}
    worker = spawn(*CELERY, "-c", 1, env=env)
    until(lambda: any(report.serves for report in collector.reports), 120, worker.output)
    run(
        """
        from tests.sdk.losing_app import *
        broken.apply_async(queue="mail", countdown=1, task_id="late")
        send.apply_async(queue="sms", countdown=2)
        app.send_task("renamed", queue="mail", countdown=2)
        send.apply_async(queue="direct", countdown=900, task_id="held")
        # A binding that is made on the broker, as for a dead-letter exchange.
        with app.connection_for_write() as connection:
            connection.default_channel.queue_bind("sms", "amq.topic", "#")
        publish("[[], {}, {}]", {"task": "send"}, exchange="amq.topic", key="mail")
        """,
        **env,
    )
    collector.wait_for("sms", enqueued=1, started=2, first_starts=2, succeeded=2)
    collector.wait_for("mail", enqueued=2, started=2, first_starts=1, failed=2, dead=1)
    until(lambda: dropped(collector) == {("unknown_task", "renamed"): 1})
    (held,) = overheld(collector).values()
    assert (held.id, held.queue, held.timeout) == ("held", "direct", "acknowledgement")
    assert held.timeout_s == 600 < held.held_s
    assert {report.unfollowed for report in collector.reports} == {None}


def test_workers_that_accept_only_pickle_run_the_canary(rabbit, spawn, sdk_env, collector):
    settings = '{"accept_content": ["pickle"], "task_serializer": "pickle"}'
    env = {**sdk_env, "BROKER": rabbit.vhost.amqp_url, "SETTINGS": settings, "C_FORCE_ROOT": "1"}
    worker = spawn(*CELERY, "-P", "solo", env=env)
    until(lambda: any(report.serves for report in collector.reports), 120, worker.output)
    url = rabbit.url.replace(rabbit.vhost.login, rabbit.vhost.canary_login())
    source = replace(rabbit.settings(write_url=url), kind="celery")
    with closing(open_writer(source, 20)) as writer:
        cycle = CanaryCycle(writer, "mail", Limits(canary=1, wait=Limit(8, 60)), time.time())
        until(lambda: cycle.step(time.time()) or cycle.canary.succeeded_at, 60, worker.output, 0.3)
    assert dropped(collector) == {}


DRAMATIQ = """
import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

broker = RabbitmqBroker(url=os.environ["BROKER"])
dramatiq.set_broker(broker)
headway.instrument(broker)
sleep = dramatiq.actor(time.sleep, actor_name="sleep", queue_name="mail")
broker.emit_after("process_boot")
broker.enqueue(sleep.message(0).copy(message_id="later"), delay=600_000)
broker.enqueue(sleep.message(3).copy(message_id="long"))
broker.channel.basic_publish("", "mail", b"{not json")
dramatiq.Worker(broker, worker_threads=1).start()
time.sleep(120)
"""


def test_dramatiq_holds_messages_past_the_acknowledgement_timeout(rabbit, script, collector):
    worker = script(DRAMATIQ, BROKER=rabbit.vhost.amqp_url, HEADWAY_CONSUMER_TIMEOUT="1")
    until(lambda: repeatable(collector) == ["long"], 60, worker.output)
    until(lambda: "later" in overheld(collector))
    held = {job: (each.queue, each.is_running) for job, each in overheld(collector).items()}
    # Only the longest hold of a task is told.
    assert held.pop("later") == ("mail", False)
    assert held in ({}, {"long": ("mail", True)})
    assert dropped(collector) == {("unreadable", None): 1}
