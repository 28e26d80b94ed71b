"""Viewers share what is made for them, and cannot use up what starts and the lease need."""

import asyncio
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from headway.crons import board
from headway.crons.settings import CronSettings
from headway.model.cron_status import CronStatus
from headway.web.api import cron_metrics
from headway.web.turns import AT_ONCE, Turns
from tests.web.stage import healthy


class SlowApp:
    """Numbers its replies, and holds them until `free` is set."""

    def __init__(self):
        self.begun, self.free, self.turns = [], asyncio.Event(), Turns(self)

    async def __call__(self, scope, receive, send):
        self.begun.append(scope["path"])
        number = len(self.begun)
        await self.free.wait()
        if scope["query_string"] == b"fault":
            raise ValueError
        await send(number)

    async def ask(self, path, times=1, method="GET", query=b""):
        async def one():
            replies = asyncio.Queue()
            scope = {"method": method, "path": path, "raw_path": path.encode()}
            await self.turns(scope | {"query_string": query}, None, replies.put)
            return replies.get_nowait()

        tasks = [asyncio.create_task(one()) for _ in range(times)]
        for _ in range(5):
            await asyncio.sleep(0)
        return tasks


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/v1/status"])
def test_viewers_share_a_reply_but_none_that_was_begun_before_they_asked(path):
    async def story():
        app = SlowApp()
        first, later = await app.ask(path), await app.ask(path, 25)
        later.pop(0).cancel()
        app.free.set()
        assert await asyncio.gather(*first, *later) == [1] + [2] * 24
        assert await asyncio.gather(*await app.ask(path, query=b"q=mail")) == [3]
        faults = await app.ask(path, 2, query=b"fault")
        assert all(isinstance(task.exception(), ValueError) for task in faults)
        assert not app.turns._rounds

    asyncio.run(story())


def test_what_machines_ask_never_waits_behind_pages():
    async def story():
        app = SlowApp()
        tasks = await app.ask("/queue", 40)
        urgent = ["/ping/key/job", "/healthz", "/health/crons/job", "/api/v1/drills/1", "/metrics"]
        for path in urgent:
            tasks += await app.ask(path)
        tasks += await app.ask("/api/v1/crons/job/runs", method="POST")
        assert app.begun == ["/queue"] * AT_ONCE + urgent + ["/api/v1/crons/job/runs"]
        app.free.set()
        assert len(set(await asyncio.gather(*tasks))) == 46

    asyncio.run(story())


def test_the_lease_is_won_and_renewed_with_every_other_connection_in_use(new_stage, postgres):
    service = new_stage(postgres.new_database()).service
    pool = service.store.engine.pool
    with ExitStack() as held:
        for _ in range(pool.size() + pool._max_overflow):
            held.enter_context(service.store.read())
        service._election.step(), service._election.step()
        assert service._election.term() == 1
    service._lease_store.close()


def test_pages_judge_no_cron_that_they_do_not_need_or_have_judged(new_stage, monkeypatch):
    stage = new_stage(crons={f"c{n}": CronSettings(schedule="0 0 1 1 *") for n in range(5)})
    stage.show(healthy("mail"))
    judged, draft = [], board.draft_over_hosts
    monkeypatch.setattr(board, "draft_over_hosts", lambda *a: judged.append(a[1].name) or draft(*a))
    assert stage.get("/queue?id=shop/mail").status == stage.get("/cron?name=c2").status == 200
    assert judged == ["c2"]
    for path in ("/", "/metrics", "/api/v1/status", "/search?q=c1") * 2:
        assert stage.get(path).status == 200
    assert len(judged) == 1 + 5


def test_a_scrape_writes_the_lines_of_a_cron_only_when_they_change(monkeypatch):
    written, lines, metrics = [], cron_metrics._lines, cron_metrics.CronMetrics()
    monkeypatch.setattr(cron_metrics, "_lines", lambda c: written.append(c.name) or lines(c))
    metrics.exposition([CronStatus(name=name, status="ok", summary="Then.") for name in "abc"])
    text = metrics.exposition(
        [
            CronStatus(name="a", status="ok", summary="Now."),
            CronStatus(name="b", status="ok", summary="Now.", running=True, scheduler='x"\\y'),
        ]
    )
    assert written == ["a", "b", "c", "b"]
    families = {each.name: each.samples for each in text_string_to_metric_families(text.decode())}
    assert [sample.value for sample in families["headway_cron_running"]] == [0, 1]
    assert families["headway_cron_scheduler"][0].labels == {"cron": "b", "scheduler": 'x"\\y'}
