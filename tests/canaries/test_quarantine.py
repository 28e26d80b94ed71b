"""Poison jobs are moved aside, reviewed and released, on real workers."""

import json

import pytest

from tests.fleets.watch import QUEUE
from tests.fleets.work import SECRET
from tests.support.processes import run_headway
from tests.support.waiting import throughout, until

pytestmark = pytest.mark.slow

ON = "quarantine = true"


def dead(watch, *args):
    result = run_headway("dead", *args, "-c", watch.monitor.config, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def timeline(watch):
    ids = [each["id"] for each in watch.monitor.get("/api/v1/incidents")["incidents"]]
    return [e for id in ids for e in watch.monitor.get(f"/api/v1/incidents/{id}")["timeline"]]


def test_a_poison_job_is_quarantined_released_and_succeeds(fleet, watching):
    fleet.start_workers(slots=2)
    watch = watching(more=ON)
    watch.warm_up()
    job_id = fleet.enqueue(kind="fails", back_off=0.3)
    watch.until(lambda q: q["cause"] == "dead_jobs" and not q["retrying"]["count"])
    [job] = dead(watch, "list")["jobs"]
    assert (job["id"], job["queue"], job["attempts"] > 3) == (job_id, QUEUE, True)
    assert SECRET not in json.dumps(dead(watch, "show", job_id))
    until(lambda: any(e["kind"] == "quarantine" and job_id in e["text"] for e in timeline(watch)))

    fleet.traffic(0)
    fleet.switch("mended")
    assert dead(watch, "release", job_id)["released"]
    until(lambda: fleet.folder.joinpath("fails-passed").exists())
    assert dead(watch, "list")["jobs"] == []
    again = run_headway("dead", "release", job_id, "-c", watch.monitor.config)
    assert (again.returncode, "there is no dead job" in again.stderr) == (3, True)


@pytest.mark.parametrize("system", ["celery", "table"])
def test_a_job_that_kills_its_workers_is_quarantined(fleet, watching):
    fleet.start_workers(slots=3)
    watch = watching(more=ON)
    watch.warm_up()
    watch.recovering = True
    job_id = fleet.enqueue(kind="kills")
    watch.until(lambda q: q["dead"]["count"] == 1, 90)
    assert [job["id"] for job in dead(watch, "list")["jobs"]] == [job_id]


@pytest.mark.parametrize(("system", "mode"), [("celery", "alert"), ("rq", "observe")])
def test_nothing_is_moved_in_an_outage_or_in_observe_mode(fleet, watching, mode):
    fleet.start_workers(slots=2)
    watch = watching(more=f'{ON}\nmode = "{mode}"')
    watch.warm_up(back_off=0.3)
    fleet.mail_api.refuse() if mode == "alert" else fleet.enqueue(kind="fails", back_off=0.3)
    watch.names("dependency" if mode == "alert" else "poison")
    watch.until(lambda q: q["max_attempts"] > 5)

    def none_is_dead():
        assert not watch.queue()["dead"]["count"]

    throughout(none_is_dead, 4)
    assert dead(watch, "list")["jobs"] == []


@pytest.mark.parametrize("system", ["celery"])
@pytest.mark.parametrize("step", ["before", "after"])
def test_a_celery_worker_killed_during_the_move_loses_nothing(fleet, watching, step):
    """The move is one transaction, so these are all the places at which it can be cut."""
    (worker,) = fleet.start_workers(slots=2, FLEET_DIE_AT_MOVE=step)
    watch = watching(more=ON)
    watch.warm_up()
    job_id = fleet.enqueue(kind="fails", back_off=0.3)
    until(lambda: worker.popen.poll() is not None, 60)
    worker.kill()
    with fleet.broker.connect() as client:
        places = (client.hvals("unacked"), client.lrange("headway.dead.mail", 0, -1))
    copies = [sum(job_id.encode() in message for message in place) for place in places]
    assert copies == ([1, 0] if step == "before" else [0, 1])
