import time

import pytest
from click.testing import CliRunner

from headway.cli.deploy import command
from headway.model.processes import Process, Received
from headway.model.reports import Report
from headway.model.work import Deploy, TaskWork, Work
from headway.monitor.releases import Releases
from headway.store.work import deploys
from tests.web.stage import healthy
from tests.work.recording import record

T0 = 1_800_000_000.0


class Fleet:
    """Plays steps such as "+a:v1" (worker a starts with v1), "-a", "kill a" and "restart"."""

    def __init__(self, store):
        self.store, self.now, self.workers = store, T0, {}
        self.releases = Releases(store, [], self.now)

    def play(self, story):
        for step in story.split(", "):
            verb, _, name = step.partition(" ")
            if step == "restart":
                known = [Process(r, 0, self.now, self.now, {*r.serves}) for r in self.reports()]
                self.now += 600
                self.releases = Releases(self.store, known, self.now)
            elif verb == "mark":
                deploys.request(self.store, Deploy(name, self.now))
            elif verb == "kill":
                del self.workers[name]
            elif step[0] == "-":
                self.workers[step[1:]].end = "goodbye"
            else:
                name, release, *queues = step[1:].split(":")
                seq = 5000 if step[0] == "=" else 0
                report = Report(name, seq, self.now, self.now, "celery", worker=name)
                report.release, report.serves = release, queues or ["mail"]
                self.workers[name] = report
            for _ in range(5):
                self.now += 5
                self.releases.hear(
                    [Received(r, self.now, self.now) for r in self.reports()], self.now
                )
                self.workers = {name: r for name, r in self.workers.items() if not r.end}
        with self.store.read() as db:
            return deploys.between(db, 0, self.now)

    def reports(self):
        return self.workers.values()


@pytest.mark.parametrize(
    ("story", "marks"),
    [
        ("+a:v1, +b:v1, +c:v2, -a, +d:v2, -b", "v1 v2"),
        ("+a:v1, +b:v1, +c:v2, restart, kill a, +e:v1, +d:v2, -b, -e", "v1 v2"),
        ("+a:v1, -a, restart, +b:v1", "v1"),
        ("+a:v1, -a, +b:v2, kill b, +c:v1, restart, -c, +d:v2", "v1 v2 v1 v2"),
        ("+a:v1, +b:v2, +c:v1, -b", "v1 v2 v1"),
        ("+a:v1, +b:v2, kill b, +c:v2", "v1 v2"),
        ("+a:v1:x, +b:v1:y, -a, +c:v2:x, -b, +d:v2:y, -c, +e:v1:x, -d, +f:v1:y", "v1 v2 v1"),
        ("+a:api-1:x, +b:pay-7:y, -a, +c:api-1:x, -b, +d:pay-7:y", "api-1 pay-7"),
        ("=a:v1, +b:v1, +c:v2, +d:v1", "v2"),
        ("+a:v1, mark v2, +b:v2, -a, mark v2", "v1 v2"),
        ("+a:v1, +b:v2, mark v2, -a, mark v1, +c:v1, -b", "v1 v2 v1"),
    ],
)
def test_each_deploy_is_marked_once(store, story, marks):
    assert [each.label for each in Fleet(store).play(story)] == marks.split()


def test_a_rollback_has_the_time_at_which_it_began(either_store):
    marks = Fleet(either_store).play("+a:v1, -a, +b:v2, +c:v1, -b")
    expected = ("v1", T0), ("v2", T0 + 50), ("v1", T0 + 75)
    assert marks == [Deploy(*each, by_workers=True) for each in expected]


@pytest.mark.parametrize(
    ("story", "of_mail"),
    [
        ("+a:m1, +b:p1:pay, +c:p2:pay, -b, +d:m2, -a, +e:p3:pay, -d", "m1 m2"),
        ("+a:m1, +b:p1:pay, mark p2, +c:p2:pay, -b, +d:m2, mark p2", "m1 m2"),
        ("=a:m1, =b:p1:pay, +c:p2:pay, restart, mark web-1", "web-1"),
        # The workers of mail may be missing because v2 does not start there.
        ("+a:v1, +b:v1:pay, -a, -b, +c:v2:pay", "v1 v2"),
        ("+a:m1, +b:p1:pay, +c:both:pay, +d:both", "m1 p1 both"),
        ("+b:p1:pay, +c:p2:pay", "p1 p2"),
    ],
)
def test_a_queue_is_spared_the_deploys_of_another_service(either_store, story, of_mail):
    marks = Fleet(either_store).play(story)
    assert [each.label for each in marks if each.concerns("shop/mail")] == of_mail.split()


def test_charts_do_not_give_one_deploy_the_name_of_another(stage):
    stage.show(healthy("mail", reported=True))
    store, now = stage.service.store, time.time()
    record(store, {"shop/mail": Work({"receipt": TaskWork(3, busy_s=3)})}, now - 600)
    with store.write() as db:
        for queue, ago in (("mail", 310), ("pay", 300)):
            deploys.add(store, db, Deploy(f"{queue}-2", now - ago, by_workers=True))
            deploys.set_release(store, db, f"celery//{queue}", f"{queue}-2")
    for path in ("history?queue=shop/mail", "tasks/history?queue=shop/mail&task=receipt"):
        marks = stage.get(f"/api/v1/{path}").json()["deploys"]
        assert [each["label"] for each in marks] == ["mail-2"]
    assert "deploys: mail-2." in stage.get("/tasks?queue=shop/mail").text
    page = stage.get("/tasks").text
    assert "deploys: mail-2, pay-2." in page
    assert "2 deploys" in page


def test_the_command_and_the_routes(stage):
    for _ in range(2):
        result = CliRunner().invoke(command, [" v2\r\n", "--server", stage.url])
        assert result.output.startswith("The deploy of v2 is marked at ")
    stage.post("/api/v1/deploys", {"label": "v1", "at": "2020-01-01T00:00:00Z"})
    listed = stage.get("/api/v1/deploys?range=3660d").json()["deploys"]
    assert [each["label"] for each in listed] == ["v2", "v1"]
    assert len(stage.get("/api/v1/deploys").json()["deploys"]) == 1
    for queue in ("shop/mail", "pay/*"):
        CliRunner().invoke(command, ["v3", "--queue", queue, "--server", stage.url])
    listed = stage.get("/api/v1/deploys").json()["deploys"]
    assert [each["queue"] for each in listed] == ["pay/*", "shop/mail", None]
    assert stage.post("/api/v1/deploys", {"label": "v4", "queue": "mail"}).status == 400
    for body in ({"label": " "}, {"label": "a\0"}, {"label": "a", "at": "2999-01-01T00:00:00Z"}):
        assert stage.post("/api/v1/deploys", body).status == 400
