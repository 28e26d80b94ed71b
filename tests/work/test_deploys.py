import pytest
from click.testing import CliRunner

from headway.cli.deploy import command
from headway.model.processes import Process, Received
from headway.model.reports import Report
from headway.model.work import Deploy
from headway.monitor.releases import Releases
from headway.store.work import deploys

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
