"""What the SDK makes of Celery on RabbitMQ, where a message's route may not name its queue."""

import time
from contextlib import closing

from msgspec.structs import replace

from headway.model.limits import Limit, Limits
from headway.monitor.canaries import CanaryCycle
from headway.writers import open_writer
from tests.sdk.conftest import collector, run, script, sdk_env
from tests.sdk.test_losses import CELERY, dropped, overheld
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
