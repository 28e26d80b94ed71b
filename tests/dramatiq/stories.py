"""What must hold for Dramatiq with the SDK, on either broker."""

import json

from tests.fleets.watch import Watch
from tests.fleets.work import SECRET


def findings(queue):
    return {finding["cause"]: finding for finding in queue["findings"]}


def faults_are_named(fleet, serve):
    fleet.start_workers(slots=2, wait=False)
    watch = Watch(fleet, serve, warn=2, critical=4, more='canary = "1s"')
    watch.until(lambda q: q["canary"] and q["canary"]["depth"] == "result", 60)
    queue = watch.until(lambda q: q["completions_of"] == "results")
    assert (queue["consumers"], queue["completions_per_min"]) == (1, 0)

    fleet.enqueue(delay=3600)
    fleet.traffic(3)
    poison = fleet.enqueue(kind="fails", back_off=0.1, retries=50)
    unknown = fleet.enqueue(actor="gone")
    queue = watch.until(lambda q: findings(q).keys() >= {"poison", "dropped"})
    assert findings(queue)["poison"]["subject"] == poison
    assert findings(queue)["poison"]["evidence"]["error"] == "ValueError"
    queue = watch.until(lambda q: "dead_jobs" in findings(q))
    # RabbitMQ may count a dead message before a worker has named it.
    assert findings(queue)["dead_jobs"]["subject"].startswith((unknown, poison, "~"))
    assert watch.until(lambda q: q["scheduled"]["count"] and q["wait_s"]["p50"] is not None)

    fleet.mail_api.hang()
    queue = watch.until(lambda q: q["cause"] == "dependency" and q["running"]["count"] == 2)
    assert queue["running"]["count_is"] == "exact"
    assert "All 2 slots are held in calls to mail-api" in json.dumps(watch.until(_is_held))
    assert SECRET not in json.dumps(watch.monitor.status())
    assert not {"orphaned", "stalled"} & {cause for q in watch.seen for cause in findings(q)}
    return watch


def _is_held(queue):
    return any("slots" in finding["summary"] for finding in queue["findings"])
