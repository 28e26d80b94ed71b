import json
import re
import subprocess
import time

import msgspec
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from headway.crons.settings import CronSettings
from headway.crons.sweep import sweep
from headway.model.canary import CanaryStatus
from headway.model.figures import UNKNOWN, figure
from headway.model.readings import Job
from headway.model.scheduler_news import SchedulerReport
from headway.model.status import Basis, Percentiles
from headway.model.work import TaskWork, Work
from headway.web.api import job_metrics
from headway.web.api.metrics import HELP
from tests.support.processes import ROOT
from tests.support.servers import program
from tests.support.waiting import until
from tests.web.stage import ODD_NAMES, ask, broken, healthy
from tests.work.recording import record

RULES = ROOT / "deploy/prometheus/rules.yml"
RECORDING = RULES.with_name("recording.yml")
KEDA = ROOT / "deploy/kubernetes/keda.yml"
GRAFANA = ROOT / "deploy/grafana/headway.json"
NAMES = {f"headway_{name}" for name in HELP | job_metrics.HELP}


def promtool(*args, input=None):
    done = subprocess.run([program("promtool"), *args], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def values(text, name, **labels):
    return [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"headway_{name}" and labels.items() <= sample.labels.items()
    ]


@pytest.fixture
def scrape(new_stage):
    """Of a server on which every metric has a value."""
    stage = new_stage(crons={"nightly": CronSettings(every=3600)})
    mail = broken(
        "mail",
        cause="poison",
        subject="job-77",
        pending=figure(5000, 2400, count_is="at_least"),
        running=UNKNOWN,
        arrivals_per_min=120,
        arrivals_is="estimate",
        completions_per_min=0,
        completions_is="exact",
        completions_of="acks",
        unacked=8,
        drain_s=90,
        max_attempts=9,
        consumers=2,
        slots=8,
        slots_needed=3,
        malformed=0,
        wait_s=Percentiles(0.2, 1.1, 3),
        dependency_errors={"mail-api": 14},
        canary=CanaryStatus(1200, "waiting", "result", {"picked_up": 0.3}),
        suspects=(Job("job-77", "retrying", worker="worker-5"),),
    )
    stage.show(mail, healthy("empty"), *map(healthy, [*ODD_NAMES, "two\nlines\\"]))
    done = TaskWork(2, 1, busy_s=0.2, runs={20: 2}, waits={30: 3})
    record(stage.service.store, {mail.id: Work(dict.fromkeys([*ODD_NAMES, "two\nlines\\"], done))})
    stage.post("/api/v1/crons/nightly/runs/1/finish", {"state": "succeeded", "finished_ago_s": 9})
    stage.post("/api/v1/crons/nightly/runs/2/finish", {"state": "failed", "host": "worker-5"})
    long_ago = {"sent_at": 1000, "going_at": 1000, "state": "stopped", "is_whole": True}
    entry = {"key": "digest", "due_at": 1001}
    report = {"name": "beat", "kind": "Celery beat", "process": "1", "entries": [entry], **long_ago}
    stage.service.crons.intake.take(msgspec.convert(report, SchedulerReport), time.time() - 600)
    sweep(stage.service.crons.ledger, time.time())
    return stage.get("/metrics").body


def test_every_metric_is_served_and_follows_the_conventions(scrape):
    assert set(re.findall(r"^# TYPE (headway_\w+)", scrape, re.M)) == NAMES
    promtool("check", "metrics", input=scrape)


def test_figures(scrape):
    mail = {"source": "shop", "queue": "mail"}
    assert values(scrape, "queue_jobs", **mail, state="pending") == [5000]
    assert values(scrape, "queue_oldest_seconds", **mail, state="pending") == [2400]
    assert values(scrape, "queue_arrivals_per_second", **mail) == [2]
    assert values(scrape, "queue_completions_per_second", **mail) == [0]
    assert values(scrape, "queue_inexact", metric="headway_queue_jobs", quality="at_least") == [1]
    assert values(scrape, "queue_status", **mail) == [0, 0, 0, 1]
    assert values(scrape, "queue_cause", **mail, cause="poison") == [1]
    assert values(scrape, "cron_status", cron="nightly", status="critical") == [1]
    assert values(scrape, "cron_last_state", state="failed") == [1]
    assert values(scrape, "queue_slots", **mail) + values(scrape, "queue_slots_needed") == [8, 3]
    assert values(scrape, "healthy") == [1]


def test_a_finding_that_is_only_shown_can_be_told_from_one_that_is_sent(stage):
    [sent] = broken("mail", "warning").findings
    shown = replace(sent, basis=Basis(quiet=True))
    stage.show(broken("mail", "warning", findings=(sent, shown, shown)))
    scrape = stage.get("/metrics").body
    assert values(scrape, "queue_findings", sent="true") == [1]
    assert values(scrape, "queue_findings", sent="false") == [2]


def test_empty_is_zero_and_unknown_is_absent(scrape):
    for name in ("queue_jobs", "queue_oldest_seconds"):
        assert values(scrape, name, queue="empty") == [0] * 5
        assert values(scrape, name, queue="mail", state="running") == []
    assert values(scrape, "queue_consumers", queue="empty") == []


def test_labels_hold_any_queue_name_and_no_job_or_worker(scrape):
    assert "job-77" not in scrape
    assert "worker-5" not in scrape
    for name in [*ODD_NAMES, "two\nlines\\"]:
        assert values(scrape, "queue_cause", queue=name) == [1]
        assert values(scrape, "jobs_total", task=name) == [2, 1, 0]


def test_a_queue_that_has_gone_leaves_no_series(stage):
    stage.show(healthy("old"))
    assert 'queue="old"' in stage.get("/metrics").body
    stage.show(healthy("new"))
    assert 'queue="old"' not in stage.get("/metrics").body


@pytest.mark.slow
def test_scrapes_and_pages_never_touch_the_broker(serve, redis_server):
    client = redis_server.connect()
    client.sadd("rq:queues", "rq:queue:mail")
    monitor = serve(
        f'[sources.shop]\nkind = "rq"\nurl = "{redis_server.url}"', server='poll = "1h"'
    )
    until(lambda: monitor.queue("shop/mail"))
    before = client.info("stats")["total_commands_processed"]
    assert values(ask(monitor.port, "/metrics").body, "queue_jobs", state="pending") == [0]
    assert ask(monitor.port, "/").status == ask(monitor.port, "/queue?id=shop/mail").status == 200
    assert client.info("stats")["total_commands_processed"] == before + 1


def test_the_alert_rules_pass_their_tests():
    promtool("test", "rules", *RULES.parent.glob("*_test.yml"))
    tested = RULES.with_name("rules_test.yml").read_text()
    assert all(alert in tested for alert in re.findall(r"alert: (\w+)", RULES.read_text()))


def test_grafanas_and_kedas_queries_are_valid(tmp_path):
    panels = json.loads(GRAFANA.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    queries += re.findall(r"query: (.*)", KEDA.read_text())
    queries = [query.replace("$__rate_interval", "5m") for query in queries]
    rules = [{"record": f"query:{n}", "expr": query} for n, query in enumerate(queries)]
    assert len(rules) > 10
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_rules_dashboard_and_manual_name_real_metrics():
    def named(path):
        return set(re.findall(r"(?<!:)\b(headway_\w+?)(?:_bucket)?\b", path.read_text()))

    assert named(RULES) | named(RECORDING) | named(GRAFANA) | named(KEDA) <= NAMES
    assert named(ROOT / "docs/prometheus.md") == NAMES
