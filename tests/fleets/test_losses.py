"""Work that real workers lose or repeat must not read as ok."""

import json

import pytest

from tests.dramatiq.fleet import DramatiqFleet
from tests.fleets.fleets import CeleryFleet
from tests.fleets.watch import QUEUE, Watch
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CANARY = f'[queues."{QUEUE}"]\ncanary = "1s"'
SHORT = {"visibility_timeout": 2, "unacked_restore_interval": 0.5, "unacked_restore_throttle": 1}


class LosingFleet(CeleryFleet):
    def worker_command(self, name, queue, slots):
        command = super().worker_command(name, queue, slots)
        command[command.index("-A") + 1] = "tests.sdk.losing_app"
        return command

    def start(self, **settings):
        env = {"BROKER": self.url, "SETTINGS": json.dumps(settings)}
        return self.start_workers(**env, NO_SDK="" if self.sdk else "1")[0]

    def send(self, task, delay=0):
        return self._producer.send(task, [], "mail", delay)


def has_passed(queue):
    return queue["canary"] and queue["canary"]["since_success_s"] is not None


def test_an_unregistered_task_is_named_although_the_canary_passes(tmp_path, serve):
    with LosingFleet(tmp_path) as fleet:
        fleet.start()
        watch = Watch(fleet, serve, more=CANARY)
        watch.until(lambda q: has_passed(q) and q["status"] == "ok")
        for _ in range(5):
            fleet.send("shop.renamed")
        queue = watch.until(lambda q: "5 jobs of shop.renamed" in q["summary"])
        assert (queue["cause"], queue["findings"][0]["subject"]) == ("dropped", "unknown_task")
        assert queue["status"] != "ok"


def test_a_long_countdown_is_warned_of_and_its_repeats_are_counted(tmp_path, serve):
    with LosingFleet(tmp_path) as fleet:
        fleet.start(broker_transport_options=SHORT)
        watch = Watch(fleet, serve)
        watch.until(lambda q: q["consumers"])
        job_id = fleet.send("send", delay=8)
        queue = watch.until(lambda q: "will be held" in q["summary"])
        assert (queue["cause"], queue["findings"][0]["subject"]) == ("duplicated", job_id)
        sent = tmp_path / "sent"
        until(sent.exists)
        watch.until(lambda q: f"has succeeded {sent.stat().st_size} times" in q["summary"])


def test_redis_alone_shows_that_a_countdown_is_too_long(tmp_path, serve):
    with LosingFleet(tmp_path, sdk=False) as fleet:
        fleet.start(broker_transport_options={**SHORT, "visibility_timeout": 3})
        watch = Watch(fleet, serve)
        watch.until(lambda q: q["cause"] == "idle")
        job_id = fleet.send("send", delay=600)
        queue = watch.until(lambda q: q["cause"] == "duplicated", 60)
        assert queue["findings"][0]["subject"] == job_id


@pytest.mark.parametrize("sdk", [True, False])
def test_workers_that_accept_only_pickle_run_the_canary(tmp_path, serve, sdk):
    with LosingFleet(tmp_path, sdk) as fleet:
        fleet.start(accept_content=["pickle"], task_serializer="pickle", result_serializer="pickle")
        watch = Watch(fleet, serve, warn=8, critical=60, more=CANARY)
        queue = watch.until(lambda q: has_passed(q) and q["status"] == "ok")
        assert queue["canary"]["depth"] == ("result" if sdk else "pickup")
        assert not any(q["status"] == "critical" or q["cause"] == "dropped" for q in watch.seen)
        if not sdk:
            fleet.freeze_pool()
            watch.until(lambda q: "a worker has reserved it" in (q["canary"]["error"] or ""))


def test_a_dramatiq_actor_that_the_workers_lack_is_named(tmp_path, serve):
    with DramatiqFleet(tmp_path) as fleet:
        fleet.start_workers()
        watch = Watch(fleet, serve)
        watch.until(lambda q: q["consumers"])
        fleet.enqueue(3, actor="renamed")
        queue = watch.until(lambda q: "3 jobs of renamed" in q["summary"])
        assert (queue["cause"], queue["findings"][0]["subject"]) == ("dropped", "unknown_task")
