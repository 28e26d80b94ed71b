"""Accepting an incident as normal: what is refused, and what a real server then does."""

import sqlite3
import time
from contextlib import closing

import pytest

from headway.config.load import load_config
from headway.model.baselines import Baseline, SetAside
from headway.model.incidents import Problem
from headway.model.status import Basis
from headway.store.incidents import records
from headway.store.queues import baselines
from tests.support.processes import run_headway
from tests.support.waiting import until
from tests.web.stage import MARKUP, ask

WAIT, RUN = Basis(limit="wait"), Basis(limit="run")


def incident(stage, cause="late", target="shop/mail", ended_ago=None, drill=False, **fields):
    problem = Problem(status="warning", level="warning", cause=cause, summary="Odd.", **fields)
    store, at = stage.service.store, time.time() - (ended_ago or 0)
    with store.write() as db:
        opened = records.add(db, target, problem, at - 60, drill)
        if ended_ago:
            records.resolve(db, opened.id, at)
        aside = SetAside(at, runs_s={"report": 900})
        baselines.save(store, db, {target: Baseline(at, set_aside=aside)})
    return opened.id


def accept(stage, incident_id, **body):
    return stage.post(f"/api/v1/incidents/{incident_id}/accept", body)


def configure(stage, tmp_path, text):
    (tmp_path / "headway.toml").write_text(text)
    stage.service.config = load_config(tmp_path / "headway.toml")


def assert_refused(stage, incident_id, words):
    reply = accept(stage, incident_id)
    assert (reply.status, words in reply.json()["error"]) == (409, True), reply.body
    assert stage.get(f"/api/v1/incidents/{incident_id}").json()["accepted_at"] is None
    page = stage.get(f"/incidents/{incident_id}")
    assert "cannot be accepted as normal" in page.text
    assert 'id="accept"' not in page.body


def test_what_can_never_be_usual_is_refused_with_its_reason(stage):
    for number, (words, case) in enumerate(
        [
            ("only queues", {"cause": "failed", "target": "cron/nightly"}),
            ("cannot read", {"cause": "unreadable", "target": "shop/*"}),
            ("a drill", {"drill": True}),
            ("canary", {"cause": "canary_failing"}),
            ("scheduler", {"cause": "scheduler_stalled"}),
            ("paused", {"cause": "paused"}),
            ("headway.done()", {"cause": "no_result"}),
            ("kills its worker", {"cause": "poison", "subject": "7", "basis": Basis(kills=2)}),
            ("goes round", {"cause": "poison"}),
            ("over a day ago", {"ended_ago": 90_000}),
        ]
    ):
        assert_refused(stage, incident(stage, **{"target": f"shop/{number}"} | case), words)
    assert accept(stage, 999).status == 404


def test_a_finding_against_a_setting_is_refused_and_names_it(stage, tmp_path):
    queue, task = '[queues."shop/*"]\n', '[tasks."rep*"]\n'
    over, own = Basis(is_over_failures=True), Basis(task="report", is_over_failures=True)
    for number, (config, key, case) in enumerate(
        [
            (queue + 'wait = { warn = "9s" }', "wait", {"basis": WAIT}),
            (queue + 'wait = { warn = "9s" }', "wait", {"cause": "stalled"}),
            (queue + 'run = { warn = "9s" }', "run", {"cause": "hung"}),
            (queue + 'retry = { warn = "9s" }', "retry", {"basis": Basis(limit="retry")}),
            (queue + 'failures = { warn = "5%" }', "failures", {"cause": "failing", "basis": over}),
            (queue + 'dead_jobs = "any"', "dead_jobs", {"cause": "dead_jobs"}),
            (queue + 'expect = "5m"', "expect", {"cause": "silent"}),
            (queue + "max_attempts = 3", "max_attempts", {"cause": "poison", "subject": "7"}),
            (task + 'run = { warn = "9s" }', "run", {"basis": RUN}),
            (task + 'failures = { warn = "5%" }', "failures", {"cause": "failing", "basis": own}),
        ]
    ):
        configure(stage, tmp_path, config)
        where = "in the [tasks]" if config.startswith(task) else f'under [queues."shop/{number}"]'
        assert_refused(stage, incident(stage, target=f"shop/{number}", **case), f"`{key}` {where}")


def test_a_setting_that_the_finding_does_not_rest_on_is_no_obstacle(stage, tmp_path):
    configure(stage, tmp_path, '[queues."*"]\nwait = { warn = "9s" }\n[tasks.x]\nrun.warn = "9s"')
    reply = accept(stage, incident(stage, basis=RUN))
    assert (reply.status, "runs of this task" in reply.json()["effect"]) == (200, True)


def test_of_resolved_incidents_only_the_latest_is_accepted_and_only_once(stage):
    older, latest = incident(stage, ended_ago=7200), incident(stage, ended_ago=3600)
    assert_refused(stage, older, "another incident since")
    assert ask(stage.port, f"/api/v1/incidents/{latest}/accept", "POST").status == 200
    assert [entry["kind"] for entry in accept(stage, latest).json()["timeline"]] == ["accepted"]


def test_trouble_that_the_baseline_has_dropped_is_not_accepted(stage):
    ended, store = incident(stage, ended_ago=7200), stage.service.store
    with store.write() as db:
        baselines.save(store, db, {"shop/mail": Baseline(set_aside=SetAside(time.time()))})
    assert_refused(stage, ended, "no longer kept")


def test_the_page_says_what_accepting_does_and_takes_the_form(stage):
    path = f"/incidents/{incident(stage, basis=WAIT)}"
    assert "waits of up to 1.5 times the longest" in stage.get(path).text
    assert stage.submit(f"{path}/accept", {"by": "ada", "reason": MARKUP}).status == 303
    page = stage.get(path)
    assert f"Accepted as normal by ada: {MARKUP}" in page.text
    assert MARKUP not in page.body


@pytest.mark.slow
def test_an_accepted_wait_resolves_its_incident_and_outlasts_a_restart(serve, tmp_path):
    def wait_for(minutes):
        with closing(sqlite3.connect(tmp_path / "app.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS jobs (queue, status, enqueued_at)")
            db.execute(
                "INSERT INTO jobs VALUES ('mail', 'pending', ?)", [time.time() - 60 * minutes]
            )

    def incidents():
        return monitor.get("/api/v1/incidents")["incidents"]

    wait_for(40)
    config = f'[sources.app]\nkind = "sql"\nurl = "sqlite:///{tmp_path}/app.db"'
    monitor = serve(config, server='poll = "200ms"')
    until(lambda: [each for each in incidents() if not each["withheld"]])
    done = run_headway("incidents", "accept", 1, "--reason", "nightly", "--server", monitor.url)
    assert (done.returncode, "1.5 times" in done.stdout) == (0, True), done.stderr
    until(lambda: incidents()[0]["state"] == "resolved")

    monitor.kill()
    killed_at = time.time()
    monitor.start()

    def polls_since_restart():
        history = monitor.get("/api/v1/history?queue=app/mail&range=1m")["series"]
        return sum(at > killed_at for at in history["at"])

    until(lambda: polls_since_restart() > 10, 60)
    assert monitor.queue("app/mail")["status"] == "ok"
    assert len(incidents()) == 1
    learned = monitor.get("/api/v1/baselines?queue=app/mail")
    assert 3600 <= learned["accepted"]["wait_s"] == learned["waits"]["sent_s"] < 4000

    wait_for(120)
    until(lambda: incidents()[0]["state"] == "open")
