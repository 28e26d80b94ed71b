"""`headway drill` on real workers and a real monitor."""

import json
import signal
from contextlib import closing

import pytest

from headway.model.drills import LEASE_S
from headway.store.database import Store
from headway.store.queues.inbox import Inbox
from tests.alerts.receivers import Receiver
from tests.dramatiq.fleet import DramatiqFleet
from tests.fleets.watch import QUEUE, Watch
from tests.support.processes import HEADWAY, free_port, run_headway
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TABLE = '[drill]\ncolumn = "kind"\nrow = { retries = 1000, back_off = 60 }\n'
ON_RQ = pytest.mark.parametrize("system", ["rq"])


def ready(fleet, serve, more="", drills="1", **limits):
    fleet.start_workers(slots=2, HEADWAY_DRILLS=drills)
    limits = {"warn": 3, "critical": 6, **limits}
    watch = Watch(fleet, serve, more=f'{more}\n[queues."{QUEUE}"]\n', **limits)
    if fleet.kind != "sql":
        watch.until(lambda q: q["dependency_errors"] is not None and q["consumers"])
        all_heard(watch)
    return watch


def all_heard(watch):
    """A drill refuses to begin while any worker has yet to report."""
    with closing(Store(watch.monitor.store)) as store:
        heard, count = Inbox(store).processes, len(watch.fleet.workers)
        until(lambda: sum(process.report.serves is not None for process in heard()) >= count)


def drill(watch, *args, config=None):
    result = run_headway("drill", QUEUE, "-c", config or watch.monitor.config, *args, timeout=220)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def passes(watch, *args):
    result = drill(watch, "--json", *args)
    assert result.returncode == 0, result.stdout + result.stderr
    return {score["name"]: score for score in json.loads(result.stdout)["drills"]}


def hook(receiver):
    return f'[alerts.ops]\nkind = "webhook"\nurl = "{receiver.url}"\n'


def test_all_four_pass_and_wake_nobody(fleet, serve):
    with Receiver() as receiver:
        more = f'canary = "1s"\nquarantine = true\ncompletion = "explicit"\n{TABLE}{hook(receiver)}'
        watch = ready(fleet, serve, more)
        scores = passes(watch)
        assert receiver.bodies() == []
    assert list(scores) == ["stall", "dependency", "poison", "burst"]
    assert [bool(score["detect_s"]) for score in scores.values()] == [True, True, True, False]
    expected = {check["expected"] for score in scores.values() for check in score["checks"]}
    assert {"the canary falls behind", "it is moved aside", "nothing fires"} <= expected
    incidents = watch.monitor.get("/api/v1/incidents")["incidents"]
    assert [(i["drill"], i["state"]) for i in incidents] == [(True, "resolved")] * 4
    watch.monitor.process.stop()
    until(lambda: not [x for x in fleet.leftovers() if "canary" not in str(x)], 5, fleet.leftovers)


def test_dramatiq(tmp_path, serve):
    with DramatiqFleet(tmp_path) as fleet:
        passes(ready(fleet, serve), "--only", "stall", "--only", "poison", "--only", "burst")


def stop_and_start(fleet):
    flag = fleet.folder / "frozen"
    return f'{TABLE}stop = "touch {flag}"\nstart = "rm {flag}"\n', flag


@pytest.mark.parametrize("system", ["table"])
def test_with_notify_the_alert_is_sent_and_marked(fleet, serve):
    with Receiver() as receiver:
        watch = ready(fleet, serve, stop_and_start(fleet)[0] + hook(receiver))
        result = drill(watch, "--only", "stall", "--notify")
        assert (result.returncode, "delivered to ops" in result.stdout) == (0, True), result.stdout
        until(lambda: receiver.bodies()[-1]["event"] == "resolved")
        assert {body["drill"] for body in receiver.bodies()} == {True}


@pytest.mark.parametrize(("system", "stops"), [("table", True), ("celery", False), ("rq", False)])
def test_ctrl_c_frees_the_workers_and_leaves_nothing(fleet, serve, spawn, stops):
    settings, flag = stop_and_start(fleet)
    watch = ready(fleet, serve, settings if stops else "", warn=60, critical=120)
    command = spawn(*HEADWAY, "drill", QUEUE, "-c", watch.monitor.config, "--only", "stall")
    until(
        lambda: "waiting for no_c" in command.output() or "waiting for hung" in command.output(), 60
    )
    assert (flag.exists(), bool(fleet.leftovers())) == (stops, True)
    if not stops:
        assert "another drill" in drill(watch).stderr
    assert command.stop(signal.SIGINT) == 130
    assert (flag.exists(), fleet.leftovers()) == (False, [])
    fleet.enqueue()
    watch.until(lambda q: not (q["pending"]["count"] or q["running"]["count"]))


@ON_RQ
def test_the_jobs_of_a_drill_that_is_killed_end_by_themselves(fleet, serve, spawn):
    watch = ready(fleet, serve, warn=300, critical=600)
    command = spawn(*HEADWAY, "drill", QUEUE, "-c", watch.monitor.config, "--only", "stall")
    until(lambda: "waiting for hung" in command.output(), 60, command.output)
    watch.until(lambda q: q["running"]["count"] == 2 and q["pending"]["count"])
    command.kill()
    watch.until(lambda q: not (q["pending"]["count"] or q["running"]["count"]), LEASE_S + 20)


@ON_RQ
def test_a_blind_monitor_misses(fleet, serve):
    true_source, fleet.source = fleet.source, fleet.source.replace("/0", "/1")
    fleet.start_workers(HEADWAY_DRILLS="1")
    watch = Watch(fleet, serve, warn=2, critical=3, more=f'[queues."{QUEUE}"]')
    watch.until(lambda q: q["dependency_errors"] is not None)
    config = fleet.folder / "true.toml"
    config.write_text(watch.monitor.config.read_text().replace(fleet.source, true_source))
    result = drill(watch, "--only", "stall", "--only", "burst", config=config)
    assert (result.returncode, "0 of 2 passed" in result.stdout) == (1, True), result.stdout
    assert "Check that the monitor's source" in result.stdout


@ON_RQ
@pytest.mark.parametrize(
    ("only", "limits", "advice"),
    [
        ("stall", {"warn": 7200, "critical": 86400}, "Lower wait.critical"),
        ("burst", {"warn": 0.5, "critical": 0.8}, "Raise wait.warn"),
    ],
)
def test_absurd_limits_miss(fleet, serve, only, limits, advice):
    result = drill(ready(fleet, serve, **limits), "--only", only)
    assert (result.returncode, advice in result.stdout) == (1, True), result.stdout + result.stderr


@pytest.mark.parametrize("system", ["celery", "table"])
def test_workers_without_the_variable_are_refused(fleet, serve):
    result = drill(ready(fleet, serve, TABLE, drills=""))
    assert (result.returncode, "lack HEADWAY_DRILLS=1" in result.stderr) == (3, True), result.stderr
    assert fleet.leftovers() == []


@ON_RQ
def test_bad_input_is_named_before_anything_is_enqueued(fleet, serve):
    more = f'[sources.node]\nkind = "bullmq"\nurl = "{fleet.url}"\n[queues."{QUEUE}"]'
    config = Watch(fleet, serve, more=more).monitor.config
    for args, words in [
        (["shop/male"], 'did you mean "shop/mail"'),
        (["mail"], 'as in "shop/mail"'),
        (["shoq/mail"], 'did you mean "shop"'),
        (["node/mail"], "a bullmq source cannot be drilled"),
        ([QUEUE], "no worker of this queue reports"),
        ([QUEUE, "--server", f"http://127.0.0.1:{free_port()}"], "cannot ask the server"),
    ]:
        result = run_headway("drill", "-c", config, *args)
        assert (result.returncode, words in result.stderr) == (3, True), result.stderr
    assert fleet.broker.connect().dbsize() == 0
