import time
from datetime import UTC, datetime
from itertools import pairwise
from urllib.parse import quote

import pytest

from headway.store.database import Store
from headway.store.queues.history import History
from tests.support.history import DAY, HOUR, add_samples
from tests.web.stage import broken, healthy, sample

START = 1_800_000_000


@pytest.fixture
def history(store_url):
    store = Store(store_url)
    yield History(store)
    store.close()


def fill(history, start, end, every=20):
    for at in range(start + every, end + 1, every):
        add_samples(
            history, {"shop/mail": sample(at - 0.5, every, wait=900 if at == start + 600 else 1)}
        )


@pytest.mark.slow
@pytest.mark.cpu_bound
def test_steps_meet_with_no_hole_and_no_overlap(history):
    fill(history, START, START + 3 * HOUR)
    for now in (START + 3 * HOUR + 37, START + 2 * DAY + HOUR + 130, START + 8 * DAY + HOUR + 700):
        history.roll_up(now)
        for step in (0, 60, 300, 1800):
            found = history.read("shop/mail", START, now, step)
            assert all(b.at - b.span == a.at for a, b in pairwise(found)), (now - START, step)
            assert sum(each.flow.arrivals for each in found) == 10 * 3 * HOUR // 20
            assert max(each.highest_wait_s for each in found) == 900
            points = history.points("shop/mail", START, now, step)
            assert [p.highest_wait_s for p in points] == [s.highest_wait_s for s in found]
    history.roll_up(START + 32 * DAY)
    assert history.read("shop/mail", 0, START + 32 * DAY) == []


def test_a_read_keeps_within_its_bounds(history):
    fill(history, START, START + 600)
    history.roll_up(START + 200)
    found = history.points("shop/mail", START + 100, START + 400, 60)
    assert (found[0].at, found[-1].at) == (START + 119.5, START + 399.5)
    assert history.read("shop/other", 0, START + 600) == []


def test_many_queues_are_read_at_once(history):
    for at in (10, 20, 30):
        add_samples(history, {"shop/a": sample(at, wait=1), "shop/b": sample(at, wait=2)})
    found = history.points_of_many(["shop/b", "shop/new"], 10, 99, 0)
    assert {name: [(p.at, p.highest_wait_s) for p in points] for name, points in found.items()} == {
        "shop/b": [(20, 2), (30, 2)],
        "shop/new": [],
    }


def test_history_as_json(stage):
    now = int(time.time())
    stage.show(queue := broken("mail"), healthy("new"))
    incident = stage.open_incident(queue, ago=300)
    fill(stage.service.history, now - 3000, now - 2000)
    fill(stage.service.history, now - 1000, now)

    reply = stage.get("/api/v1/history?queue=shop/mail").json()
    assert reply["until"] - reply["since"] == pytest.approx(3600)
    assert reply["limits"]["wait"] == {"warn_s": 60, "critical_s": 300, "default": True}
    assert [each["id"] for each in reply["incidents"]] == [incident]
    waits = reply["series"]["oldest_pending_s"]
    assert (len(waits), waits.index(None), waits.count(900)) == (101, 50, 2)

    until = quote(datetime.fromtimestamp(now - 2000, UTC).isoformat())
    past = stage.get(f"/api/v1/history?queue=shop/mail&range=5m&until={until}").json()
    assert (len(past["series"]["at"]), past["incidents"]) == (15, [])
    assert stage.get("/api/v1/history?queue=shop/new&range=30d").json()["series"]["at"] == []


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("", 400, "queue"),
        ("queue=shop/none", 404, 'no queue "shop/none"'),
        ("queue=a%00", 400, "queue"),
        ("queue=shop/mail&range=soon", 400, "not a duration"),
        ("queue=shop/mail&range=32d", 400, "31d"),
        ("queue=shop/mail&until=2027-01-01T00:00:00", 400, "timezone"),
        ("queue=shop/mail&rnage=1h", 400, "rnage"),
    ],
)
def test_a_bad_query_is_explained(stage, query, status, said):
    reply = stage.get(f"/api/v1/history?{query}")
    assert reply.status == status
    assert said in reply.json()["error"]
