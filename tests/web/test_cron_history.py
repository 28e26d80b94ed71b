"""Finding one run among many: the filter, the pages, and the link from an incident."""

import html
import re
import time
from urllib.parse import quote

from headway.crons.messages import Finish
from headway.crons.settings import CronSettings
from headway.model.incidents import Problem
from headway.store.incidents import records as incident_records

RUNS = "/api/v1/crons/job/runs"


def crowded(new_stage):
    """One killed run, and then 60 that went well, in pairs that began at the same instant."""
    settings = CronSettings(schedule="0 3 * * *", timezone="Asia/Tokyo", per_host=True)
    stage = new_stage(crons={"job": settings})
    ledger, began = stage.service.crons.ledger, time.time() - 4000
    ledger.finish("job", "dead", Finish("killed", host="a", took_s=4, output="last words"), began)
    for n in range(60):
        report = Finish("succeeded", host="ab"[n % 2])
        ledger.finish("job", f"ok-{n}", report, began + 60 * (1 + n // 2))
    return stage


def follow(stage, reply, text):
    link = re.search(rf'href="[./]*([^"#]*)#runs"[^>]*>{text}<', reply.body)[1]
    return stage.get("/" + html.unescape(link))


def test_the_api_pages_and_filters(new_stage):
    stage = crowded(new_stage)
    seen, page = [], {"next_before": str(time.time())}
    while page["next_before"]:
        page = stage.get(f"{RUNS}?limit=7&before={quote(page['next_before'])}").json()
        seen += [run["id"] for run in page["runs"]]
    assert len(seen) == len(set(seen)) == 61 and seen[-1] == "dead"
    (run,) = stage.get(f"{RUNS}?state=killed&host=a").json()["runs"]
    assert (run["id"], run["took_s"]) == ("dead", 4)
    for bad in ("state=dead", "before=soon", "before=1:%00", "host=%00"):
        assert stage.get(f"{RUNS}?{bad}").status == 400


def test_the_page_and_the_incident_lead_to_an_old_killed_run(new_stage):
    stage = crowded(new_stage)
    first = stage.get("/cron?name=job")
    assert "last words" not in first.text and "03:00:00 JST" in first.text
    assert "last words" in follow(stage, first, "Older runs").text
    assert "last words" in follow(stage, first, "killed 1").text
    assert "killed" not in follow(stage, first, "b").text
    assert "No such run" in stage.get("/cron?name=job&state=missed").text

    problem = Problem(status="critical", level="critical", cause="killed", summary="", advice="")
    with stage.service.store.write() as db:
        incident = incident_records.add(db, "cron/job", problem, time.time() - 4000)
    assert "last words" in follow(stage, stage.get(f"/incidents/{incident.id}"), "See the run").text
