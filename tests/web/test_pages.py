import re
from contextlib import closing
from urllib.parse import urljoin, urlsplit

import pytest

from headway.crons.settings import CronSettings
from headway.demo.table import JobsTable
from headway.engine.verdict import unreadable
from headway.model.canary import CanaryStatus
from headway.model.figures import UNKNOWN, figure
from headway.model.readings import Job
from headway.model.status import Percentiles, SourceStatus
from tests.support.waiting import until
from tests.web.stage import MARKUP, ODD_NAMES, ask, broken, healthy


def in_order(text, *parts):
    assert re.search(".*".join(map(re.escape, parts)), text), (parts, text)


def test_the_overview_puts_the_worst_first_with_since_when_why_and_what_to_do(stage):
    stage.show(healthy("a"), broken("b", "warning", "poison"), worst := broken("c"))
    stage.open_incident(worst, ago=600)
    in_order(
        stage.get("/").text,
        "1 critical, 1 warning",
        "critical shop/c stalled for 10 min since",
        "Nothing starts on c. What to do Restart the workers.",
        "warning shop/b poison job",
        "shop/a idle",
    )


def test_with_nothing_to_watch_the_overview_teaches(stage):
    in_order(stage.get("/").text, "Nothing is being watched yet", "headway init", "headway run")


def test_an_unreadable_source_is_one_problem_and_its_figures_are_not_zero(stage):
    queues = [unreadable(f"shop/q{n}", "connection refused") for n in range(3)]
    stage.show(*queues, source=SourceStatus("shop", "celery", "unknown", "connection refused"))
    text = stage.get("/").text
    assert text.count("connection refused") == 1
    in_order(text, "3 unknown", "shop (3 queues)", "shop/q0 cannot be read ? ? ? ?")
    in_order(stage.get("/queue?id=shop/q0").text, "Check that hop", "Pending unknown unknown")


def test_a_thousand_queues_are_cut_filtered_or_shown_whole(stage):
    stage.show(*(healthy(f"tenant-{n:03}") for n in range(970)), *map(broken, range(30)))

    def shown(query):
        tags = stage.get(query).tags
        return [sum(t == tag and "data-key" in a for t, a in tags) for tag in ("article", "tr")]

    assert shown("/") == [25, 100]
    in_order(stage.get("/").text, "first 25 of 30 problems", "first 100 of 970 queues")
    assert shown("/?all=1") == [30, 970]
    assert shown("/?q=+TENANT+96") == [0, 19]
    assert shown("/?q=critical&all=1") == [30, 0]
    assert "Nothing matches “nope”" in stage.get("/?q=nope").text


def test_the_queue_page_follows_the_tiers_and_says_how_good_each_figure_is(stage):
    queue = broken(
        "mail",
        pending=figure(5000, 2400, count_is="at_least", oldest_is="estimate"),
        running=UNKNOWN,
        wait_s=Percentiles(0.2, 1.1, 3),
        dependency_errors={"mail-api": 14},
        canary=CanaryStatus(1200, "checking", "result", failed_checks={"db": "Timeout"}),
        suspects=(Job("j7", "retrying", attempts=9, error="KeyError", stack=("app.py:3 in go",)),),
        consumers=2,
    )
    stage.show(queue)
    in_order(
        stage.get("/queue?id=shop/mail").text,
        "Delay",
        "~40 min over the critical limit Warning at 1 min, critical at 5 min, unless usual",
        "Oldest running job unknown",
        "20 min ago",
        "Run done Checks stuck here Result not yet",
        "db: Timeout",
        "Causes",
        "Pending at least 5,000 estimate 40 min Running unknown unknown Retrying 0 -",
        "95% within 1.1 s",
        "mail-api 14",
        "headway.instrument(app)",
        "j7 9 attempts KeyError",
        "app.py:3 in go",
        "Workers 2 workers serve this queue",
    )


def test_a_problem_links_to_its_failures_or_its_tasks(stage):
    failing, late = broken("mail", cause="failing"), broken("sms", cause="overloaded")
    stage.show(failing, late, broken("push"))

    def leads(path):
        links = (attrs.get("href", "").lstrip("./") for _, attrs in stage.get(path).tags)
        return [link for link in links if "?queue=" in link]

    to_failures = ["failures?queue=shop/mail", "dead?queue=shop/mail"]
    assert sorted(leads("/")) == sorted([*to_failures, "tasks?queue=shop/sms&sort=pending"])
    assert leads(f"/incidents/{stage.open_incident(failing)}") == to_failures


@pytest.mark.slow
def test_workers_are_listed_from_their_reports(serve):
    monitor = serve(server='poll = "100ms"')
    reports = ",".join(
        f'{{"process": "{name}", "seq": 1, "since": 0, "at": 1, "worker": "{name}", "slots": 4, '
        f'"serves": ["{queue}"], "end": {end}, "release": "v-{name}"}}'
        for name, queue, end in (
            ("w1", "mail", "null"),
            ("w2", "mail", '"goodbye"'),
            ("w3", "sms", "null"),
        )
    )
    monitor.request("/api/v1/reports", f'{{"sent_at": 1, "reports": [{reports}]}}'.encode())
    until(lambda: monitor.queue("sdk/mail"))
    text = ask(monitor.port, "/queue?id=sdk/mail").text
    in_order(text, "w1 alive v-w1 0 of 4", "w2 said goodbye v-w2")
    assert "w3" not in text


def test_any_name_stays_text_and_every_link_leads_somewhere(stage):
    job = Job(MARKUP, "dead", 1, 1, MARKUP, MARKUP, MARKUP, dependency=MARKUP, stack=(MARKUP,))
    details = {"suspects": (job,), "dependency_errors": {MARKUP: 1}, "notes": (MARKUP,)}
    queues = [broken(name, **details) for name in ODD_NAMES]
    stage.show(*queues, *(healthy(f"{name}2") for name in ODD_NAMES))
    for queue in queues:
        stage.open_incident(queue)
    stage.post("/api/v1/crons/nightly/runs", {"id": "1", "host": MARKUP})
    stage.post("/api/v1/crons/nightly/runs/1/finish", {"state": "failed", "output": MARKUP})
    stage.post("/api/v1/silences", {"target": f"*{MARKUP}", "for": "1h", "by": MARKUP})

    left, seen, titles = ["/"], set(), ""
    while left:
        reply = stage.get(path := left.pop())
        assert reply.status == 200, path
        if "text/html" not in reply.headers["Content-Type"]:
            continue
        titles += reply.text.partition(" · Headway")[0] + "\n"
        assert "'unsafe" not in reply.headers["Content-Security-Policy"]
        for tag, attributes in reply.tags:
            assert not any(name == "style" or name.startswith("on") for name in attributes)
            assert tag != "style" and (tag != "script" or "src" in attributes)
            link = attributes.get("href") or attributes.get("src") or "#"
            assert not link.startswith("/") and not urlsplit(link).netloc
            # One range is as good as another.
            target = urljoin(path, link).partition("#")[0].partition("&range")[0]
            if target not in seen:
                seen.add(target)
                left.append(target)
    for name in ODD_NAMES:
        assert f"shop/{name}: critical\n" in titles
        assert f"shop/{name}2: ok\n" in titles


def test_the_cron_page(new_stage):
    stage = new_stage(crons={"nightly": CronSettings(schedule="0 3 * * *")})
    in_order(stage.get("/cron?name=nightly").text, "No run yet", "headway run nightly --")
    runs = "/api/v1/crons/nightly/runs"
    stage.post(f"{runs}/1/finish", {"state": "succeeded", "took_s": 300, "finished_ago_s": 900})
    assert "0 of the last 1 runs did not succeed" in stage.get("/").body
    stage.post(runs, {"id": "2", "host": "db1"})
    stage.post(f"{runs}/2/finish", {"state": "failed", "exit_code": 7, "output": "disk full"})
    reply = stage.get("/cron?name=nightly")
    in_order(
        reply.text,
        "At 03:00 every day",
        "critical failed A run on db1 failed",
        "What to do",
        "Next runs",
        *["03:00:00 UTC in"] * 3,
        "Timeline",
        "History",
        "7 db1 Output disk full",
        "succeeded",
        "5 min",
    )
    assert [attrs.get("id") for tag, attrs in reply.tags if tag in ("button", "form")] == ["search"]


def test_acknowledging_and_silencing_with_forms(stage):
    stage.show(queue := broken("mail[1]"))
    page = f"/incidents/{stage.open_incident(queue)}"
    assert "no channel is set up" in stage.get(page).text

    reply = stage.submit(f"{page}/ack", {"by": " Zoë ", "reason": "on it", "for": ""})
    assert (reply.status, urljoin(f"{page}/ack", reply.headers["Location"])) == (303, page)
    assert "Acknowledged by Zoë: on it" in stage.get(page).text
    assert "Acknowledged by Zoë." in stage.get("/").text

    assert stage.submit(f"{page}/silence", {"for": "4h"}).status == 303
    assert "Silenced until" in stage.get(page).text
    assert stage.submit("/silences/1/end", {}).status == 303
    assert "Silenced until" not in stage.get(page).text

    refused = stage.submit("/silences", {"target": "mail", "for": "1h"})
    assert (refused.status, "give a queue id" in refused.text) == (400, True)
    assert stage.submit("/silences", {"target": "shop/*", "for": "1h"}).status == 303
    assert "shop/* until" in stage.get("/incidents").text


@pytest.mark.slow
def test_an_observed_queue_shows_what_would_have_been_sent(serve, tmp_path):
    with closing(JobsTable(tmp_path / "shop.db")) as table:
        table.create()
        table.enqueue("mail", delay=-3600)
    monitor = serve(
        f'[sources.shop]\nkind = "sql"\nurl = "sqlite:///{tmp_path}/shop.db"\n'
        '[queues."shop/mail"]\nmode = "observe"\nwait = { warn = "1s", critical = "2s" }',
        server='poll = "100ms"',
    )
    until(lambda: "Not sent: the queue is only observed" in ask(monitor.port, "/").text)
    in_order(ask(monitor.port, "/incidents/1").text, "opened", "would have alerted")


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/queue?id=shop/gone", 404, 'There is no queue "shop/gone"'),
        ("/queue?id=%00%ff", 404, "There is no queue"),
        ("/queue", 404, "There is no queue"),
        ("/queue?id=shop/mail&range=1y", 400, "not a duration"),
        ("/cron?name=gone", 404, 'There is no cron "gone"'),
        ("/incidents/99", 404, "There is no incident 99"),
        ("/incidents/x", 404, "There is no incident"),
        ("/incidents?before=x", 400, "before"),
    ],
)
def test_a_wrong_address_gets_a_page_that_explains(stage, path, status, said):
    stage.show(healthy("mail"))
    reply = stage.get(path)
    assert (reply.status, reply.headers.get_content_type()) == (status, "text/html")
    assert said in reply.text


def test_a_store_that_is_down_is_said_to_be(stage):
    with stage.service.store.write() as db:
        db.exec_driver_sql("DROP TABLE verdicts")
    reply = stage.get("/")
    assert reply.status == 503
    in_order(reply.text, "Headway cannot read its store", "headway check")
    metrics = stage.get("/metrics").body
    assert "headway_store_up 0.0" in metrics
    assert "headway_healthy 0.0" in metrics
    assert "headway_status" not in metrics
