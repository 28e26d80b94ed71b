import time
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from headway.cli.failures import command
from headway.config.server import ServerSettings
from headway.model.durations import DAY_S
from headway.model.failures import FailureQuery
from headway.model.readings import Job
from headway.model.work import FailedJob, Work
from headway.monitor.work import WorkRecorder
from headway.store.work import failure_log, failure_search
from tests.web.stage import MARKUP, ODD_NAMES, broken, healthy
from tests.work.recording import record

T0 = 1_800_000_000.0
CHARGE = FailedJob(
    job_id="j",
    at=T0,
    attempts=1,
    final=True,
    task="shop.charge",
    error="KeyError",
    where="billing.py:41",
    worker="w1",
    release="v2",
)


def log(store, *jobs, at=None, recorder=None):
    record(store, {"shop/billing": Work(failures=jobs)}, at, recorder)


def find(store, text="", **query):
    with store.read() as db:
        fitting = failure_search.condition(db, FailureQuery(text, **query))
        return failure_search.latest(db, fitting, 1000), failure_search.kinds(db, fitting, 1000)


def test_searches(either_store):
    log(
        either_store,
        replace(CHARGE, job_id="a", ref="order-1", final=False),
        replace(CHARGE, job_id="a", ref="order-1", attempts=2, at=T0 + 1),
        replace(CHARGE, job_id="b", ref="order-12", at=T0 + 2, where="billing.py:44"),
        replace(CHARGE, job_id="c\0", task="Přání", error="Declined: card 4111", at=T0 + 3),
    )
    for text, ids in {
        "": "cba",
        ' "Order-1"\r\n': "a",
        "order-": "ba",
        "keyerror: v2": "ba",
        "prani": "c",
        "billing.py:44": "b",
        "4111": "",
        "%": "",
        "order_1": "",
    }.items():
        assert "".join(job.job_id for job in find(either_store, text)[0]) == ids, text
    jobs, [declined, missing] = find(either_store)
    assert (jobs[-1].attempts, jobs[-1].final) == (2, True)
    assert (missing.failed, missing.died, missing.where) == (3, 2, "billing.py:44")
    assert (missing.first_at.timestamp(), missing.last_at.timestamp()) == (T0, T0 + 2)
    assert find(either_store, queue="shop/billing", task="Přání")[0] == jobs[:1]
    assert find(either_store, "order-1", queue="shop/mail") == ([], [])
    assert find(either_store, kind=declined.id)[0] == jobs[:1]


def test_a_number_is_not_found_inside_another_or_in_a_random_id(either_store, new_stage):
    chance = "f673ce65-73f2-4106-9143-978134f1234f"
    refs = {chance: "order-197", "a": "order-1234", "b": "Order-123/gift", "invoice-77": None}
    log(either_store, *(replace(CHARGE, job_id=id, ref=ref) for id, ref in refs.items()))
    stage = new_stage()
    stage.show(healthy("billing"))
    running = tuple(Job(id, "running", time.time(), ref=ref) for id, ref in refs.items())
    record(stage.service.store, {"shop/billing": Work(running=running)})
    for text, ids in {
        "order 123": ["b"],
        "order-123": ["b"],
        "order-12": [],
        "234": [],
        "order 4106": [],
        "77": ["invoice-77"],
        "F673CE6": [chance],
        "(1+2": [],
    }.items():
        assert [job.job_id for job in find(either_store, text)[0]] == ids, text
        found = stage.get(f"/api/v1/failures?q={quote(text)}").json()["running"]
        assert [job["job_id"] for job in found] == ids, text


@pytest.mark.parametrize("task", ["shop.charge", "generated-{}"])
def test_a_rare_kind_outlives_a_flood(either_store, monkeypatch, task):
    monkeypatch.setattr(failure_log, "KEPT", 50)
    monkeypatch.setattr(failure_log, "SLACK", 10)
    store, recorder = either_store, WorkRecorder(either_store)
    rare = [replace(CHARGE, job_id=f"rare-{n}", error="Timeout") for n in range(5)]
    log(store, *rare, at=T0)
    for wave in (1, 101, 201):
        flood = (
            replace(CHARGE, job_id=str(n), task=task.format(n), at=T0 + n)
            for n in range(wave, wave + 100)
        )
        log(store, *flood, at=T0 + wave, recorder=recorder)
        recorder.tidy(T0 + wave)
    jobs, kinds = find(store)
    assert (len(jobs), jobs[0].job_id, len(find(store, "Timeout")[0])) == (50, "300", 5)
    if task == "shop.charge":
        assert (kinds[0].failed, kinds[0].died, kinds[0].first_at.timestamp()) == (300, 300, T0 + 1)
    recorder.tidy(T0 + 33 * DAY_S)
    log(store, replace(CHARGE, at=T0 + 33 * DAY_S), at=T0 + 33 * DAY_S, recorder=recorder)
    assert len(find(store)[0]) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_death_that_the_table_and_the_worker_tell_of_apart_is_one(store, order):
    recorder = WorkRecorder(store)
    of_worker = replace(CHARGE, ref="order-1", final=False)
    of_table = FailedJob(job_id="j", at=T0, attempts=1, final=True, count=0, error="KeyError: 'x'")
    for poll, jobs in enumerate([*[[of_worker], [of_table]][::order], []]):
        log(store, *jobs, at=T0 + 5 * poll, recorder=recorder)
    [job], [kind] = find(store)
    assert (job.ref, job.final, kind.failed, kind.died) == ("order-1", True, 1, 1)


def test_one_search_finds_everything(new_stage):
    stage = new_stage(logs_url="https://logs.example.com/?q={ref}&x={%22a%22:1}&from={from_ms}")
    stuck = Job("hung", "running", time.time() - 900, 1, "shop.export", stack=("export.py:7",))
    stage.show(broken("billing", suspects=(stuck,)), healthy("mail"))
    running = replace(stuck, ref="report-9"), Job("busy", "running", time.time(), ref="report-10")
    failures = replace(CHARGE, ref="order 1&2"), replace(CHARGE, job_id="k")
    record(
        stage.service.store,
        {"shop/billing": Work(failures=failures, running=running, pending={"shop.charge": 1})},
    )
    stage.post("/api/v1/crons/nightly/runs/1/finish", {"state": "failed"})
    for text, shown in {
        "mail": "shop/mail",
        "NIGHT": "cron/nightly",
        "shop.char": "Tasks shop.charge in shop/billing",
        "KeyError": "2 failures , all for good",
        "order 1&2": "failed for good order 1&2 j KeyError",
        "report-9": "stuck report-9 hung",
        "busy": "running report-10 busy",
        "order-7": "Jobs that succeed are only counted",
    }.items():
        assert shown in stage.get(f"/search?q={quote(text)}").text, text
    links = [attrs.get("href") for _, attrs in stage.get("/failures").tags]
    assert "dead?queue=shop/billing&task=shop.charge&error=KeyError" in links
    assert [link for link in links if link and "logs.example" in link] == [
        "https://logs.example.com/?q=order%201%262&x={%22a%22:1}&from=1799999100000"
    ]

    def run(*args):
        return " ".join(CliRunner().invoke(command, [*args, "--server", stage.url]).output.split())

    assert "j order 1&2 shop.charge KeyError 1 yes w1 v2" in run("order", "1&2")
    assert "hung report-9 shop.export shop/billing stuck - export.py:7" in run("report-9")
    assert "only counted" in run("order-7")
    for said in (run("--queue", "billing"), stage.get("/failures?task=charge").text):
        assert "whole" in said
        assert "No failures are logged." not in said
    assert "dead?queue=shop/billing&job=k" in links
    assert "has been run again since" in stage.get("/search?q=k").text


def test_names_stay_text_and_their_links_work(stage):
    stage.show(*map(healthy, ODD_NAMES))
    for name in ODD_NAMES:
        names = dict.fromkeys(("job_id", "ref", "task", "where", "worker", "release"), name)
        work = Work(failures=(replace(CHARGE, **names),), pending={name: 1})
        record(stage.service.store, {f"shop/{name}": work})
    page = stage.get("/failures")
    tasks = {a["href"] for _, a in page.tags if a.get("href", "").startswith("task?")}
    pages = [stage.get(f"/{path}") for path in (*tasks, "tasks", f"search?q={quote(MARKUP)}")]
    assert len(tasks) == len(ODD_NAMES)
    assert all("Latest failed jobs" in each.text for each in pages[: len(tasks)])
    assert all(each.status == 200 and MARKUP not in each.body for each in (page, *pages))
    assert stage.get("/api/v1/failures?q=%00").status == stage.get("/failures?kind=x").status == 400


@pytest.mark.parametrize("url", ["javascript:x", "https://{ref}.com/", "https://a.com/{job}"])
def test_a_link_that_cannot_work_is_refused(url):
    assert [key for key, _ in ServerSettings(logs_url=url).problems()] == ["logs_url"]
