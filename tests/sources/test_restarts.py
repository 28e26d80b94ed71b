"""An age that is only a lower bound must not begin again when Headway does."""

import json
import signal
import time

import pytest
from pytest import approx

from headway.engine.observe.registry import QueueReports
from headway.engine.queue import QueueEngine
from tests.alerts.receivers import Receiver
from tests.sources.systems.foreign import LIMITS
from tests.support.waiting import until


def unstamped(app):
    """Three jobs that do not say since when they have waited."""
    for number in range(1, 4):
        if app.kind == "celery":
            app.stamps = False
            app.enqueue("mail")
        elif app.kind == "dramatiq":
            app.broker.do_enqueue("mail", f"pickled-{number}", b"\x80 a pickle")
        elif app.kind == "streams":
            app.enqueue("mail", entry_id=f"{number}-0")
        elif app.kind == "bull":
            job_id = app.bury("mail")
            app.call("job", id=job_id, method="retry")
            app.redis.hdel(f"bull:mail:{job_id}", "processedOn")
        else:
            app.enqueue("mail")


def ages(app, *watches):
    """The oldest wait at each poll. Each watch has a new source and engine, and stored samples."""
    found, stored, began = [], [], time.time()
    for polls in watches:
        watch, engine = app.watch(), QueueEngine("app/mail", LIMITS, stored)
        for later in polls:
            reading = watch(later=began + later - time.time())
            sample = engine.observe(reading, QueueReports(), began + later)
            engine.judge(sample)
            found.append(sample.pending.oldest_s)
        stored = list(engine.window)
    return found


UNSTAMPED = pytest.mark.parametrize(
    "app", ["celery", "dramatiq", "streams", "bull", "rabbitmq"], indirect=True
)


@UNSTAMPED
def test_a_lower_bound_goes_on_through_two_restarts(app):
    unstamped(app)
    polls = range(0, 65, 5), (90, 95), (120, 125)
    found = ages(app, *polls)
    assert found[12] > 50
    assert [age - found[12] for age in found[13:]] == approx([30, 35, 60, 65], abs=3)


@UNSTAMPED
def test_the_front_is_the_same_for_every_reader_until_its_job_leaves(app):
    unstamped(app)
    watch = app.watch()
    front = watch().front
    app.enqueue("mail")
    assert front is not None
    assert watch(later=5).front == app.watch()(later=5).front == front
    if app.kind == "dramatiq":
        app.redis.lpop("dramatiq:mail")
    else:
        app.complete("mail")
    assert watch(later=10).front not in (None, front)


def test_a_starved_celery_priority_keeps_its_age_while_another_flows(celery):
    celery.stamps = False
    celery.enqueue("mail", priority=9)
    celery.enqueue("mail")
    front = celery.watch()().front
    celery.enqueue("mail")
    celery.complete("mail")
    assert celery.watch()().front == front is not None


@pytest.mark.slow
def test_an_acknowledged_celery_incident_survives_a_restart_and_a_reload(celery, serve):
    unstamped(celery)
    with Receiver() as receiver:
        monitor = serve(
            f'[sources.shop]\nkind = "celery"\nurl = "{celery.reader_url}"\n'
            '[queues."shop/mail"]\nwait = { warn = "3s", critical = "5s" }\n'
            f'[alerts.ops]\nkind = "webhook"\nurl = "{receiver.url}"\n',
            server='poll = "500ms"',
        )

        def incidents():
            return monitor.get("/api/v1/incidents")["incidents"]

        def told():
            return [taken.json["status"] for taken in list(receiver.taken)]

        def age():
            queue = monitor.queue("shop/mail")
            return queue and queue["pending"]["oldest_s"]

        until(lambda: "critical" in told(), 60, monitor.process.output)
        ack = monitor.request(
            f"/api/v1/incidents/{incidents()[0]['id']}/ack", json.dumps({}).encode()
        )
        assert ack[0] == 200
        [before], messages = incidents(), told()
        assert before["acknowledged_at"]

        def restart():
            assert monitor.process.stop() == 0
            monitor.start()

        def reload():
            monitor.process.popen.send_signal(signal.SIGHUP)
            until(lambda: "the config is reloaded" in monitor.process.output(), 30)

        for interrupt in (restart, reload):
            seen, at = [age()], time.monotonic()
            interrupt()
            # Longer than an age that began again would need to pass both limits.
            wanted = seen[0] + time.monotonic() - at + 6
            until(lambda s=seen, w=wanted: s.append(age() or s[-1]) or s[-1] > w, 60, every=0.2)
            assert seen == sorted(seen)
            [after] = incidents()
            kept = ("id", "state", "status", "cause", "opened_at", "acknowledged_at")
            assert [after[key] for key in kept] == [before[key] for key in kept]
            assert told() == messages
