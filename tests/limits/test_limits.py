"""Past a stated limit, the answer is a clear refusal."""

import json
import sqlite3
from contextlib import closing

import pytest

from headway.config.load import Config
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import (
    KEPT_GOODBYES,
    MAX_ADDRESSES,
    MAX_PROCESSES,
    ProcessRegistry,
)
from headway.model.processes import Received
from headway.model.readings import Job, Reading
from headway.model.reports import Report, Tally
from headway.monitor.pollers import SourcePoller
from headway.monitor.watch import engine_for
from headway.sources import Unreadable
from headway.sources.sql.settings import SqlSettings

REPORT = {"process": "p", "seq": 0, "since": 0, "at": 1}


@pytest.mark.slow
def test_reports_that_are_too_large_deep_or_many(serve):
    monitor = serve()

    def answer(body):
        body = (
            body
            if isinstance(body, bytes)
            else json.dumps({"sent_at": 1, "reports": [REPORT | body]}).encode()
        )
        status, _, reply = monitor.request("/api/v1/reports", body)
        return status, json.loads(reply).get("error", "")

    services = {str(number): [1, 0] for number in range(101)}
    for body, status, words in (
        (b" " * 1_000_001, 413, "limit of 1,000,000 bytes"),
        (b'{"later":' + b"[" * 400_000, 400, "recursion"),
        ({"worker": "w" * 256}, 400, "length <= 255"),
        ({"queues": {str(number): {} for number in range(1001)}}, 400, "length <= 1000"),
        ({"queues": {"mail": {"dependencies": services}}}, 400, "length <= 100"),
        ({"from_a_later_sdk": {"a": [1]}, "queues": {"mail": {"later": 1}}}, 200, ""),
    ):
        got, error = answer(body)
        assert (got, words in error) == (status, True), error


@pytest.mark.parametrize("what", ["processes", "queues"])
def test_one_too_many_is_dropped_and_noted(what):
    def report(number):
        if what == "processes":
            return Report(f"p{number}", 0, 0, 1)
        return Report("p", number, 0, 1, system="celery", queues={f"q{number}": Tally()})

    limit, registry = (
        MAX_PROCESSES if what == "processes" else MAX_ADDRESSES,
        ProcessRegistry((), 0),
    )
    registry.take((Received(report(number), 1, 1) for number in range(limit)), 1)
    assert registry.refused_at is None
    assert registry.take([Received(report(limit), 1, 1)], 1) == []
    out = engine_for(Config(), registry).step(Inputs([SourceRead("shop", 2, Reading(()))]), 2)
    notes = out.verdicts[0].source.notes
    assert "20,000 processes or 20,000 queues" in notes[0]


def test_workers_that_come_and_go_are_not_hoarded_and_their_repeats_do_not_count():
    def goodbye(number, queue="mail"):
        queues = {queue: Tally(started=1, succeeded=1)}
        return Received(Report(f"p{number}", 3, 0, number, end="goodbye", queues=queues), 0, 0)

    registry = ProcessRegistry((), 0)
    reports = [goodbye(0, "sms"), *map(goodbye, range(1, 501))]
    registry.take(reports, 500)
    assert len(registry.forget(500)) == 500 - KEPT_GOODBYES
    assert registry.take(reports, 501) == []
    crews = registry.by_queue(registry.addresses())
    assert (len(crews["mail"].counted), len(crews["sms"].processes)) == (500, 1)
    assert {p.report.at for p in crews["mail"].processes} == set(range(501 - KEPT_GOODBYES, 501))


@pytest.mark.slow
def test_a_source_with_too_many_queues_is_unknown(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db, db:
        db.execute("CREATE TABLE jobs (queue, status, enqueued_at)")
        db.execute("CREATE INDEX waiting ON jobs (status, queue, enqueued_at)")
        db.executemany(
            "INSERT INTO jobs VALUES (?, 'pending', 1e9)", [(f"q{n}",) for n in range(10_001)]
        )
    poller = SourcePoller(
        "app", SqlSettings(kind="sql", url=f"sqlite:///{tmp_path}/app.db"), 60, print
    )
    with pytest.raises(Unreadable, match="more than 10,000 queues"):
        poller.fetch(2e9)


def test_any_count_of_attempts_can_be_stored():
    counts = [Job("1", "dead", attempts=claimed).attempts for claimed in (-(10**30), 7, 10**30)]
    assert counts == [0, 7, 2**40]
