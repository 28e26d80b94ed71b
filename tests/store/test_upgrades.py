"""A store of each released format must open whole. A fixture is never changed or removed."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack, to_builtins

from headway.model.alerts import Message, Thread
from headway.model.drills import Drill
from headway.model.incidents import Problem
from headway.model.processes import Process, Unused
from headway.model.reports import Report
from headway.model.samples import Sample
from headway.model.status import Verdicts
from headway.store.database import MIGRATIONS, Store

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.sql"))
BODIES = {
    "alert_outbox": Message,
    "alert_threads": Thread,
    "drills": Drill,
    "incidents": Problem,
    "processes": Process,
    "reports": Report,
    "samples": Sample,
    "unused_tallies": list[Unused],
    "verdicts": Verdicts,
}


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def old(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(request.param.read_text())
        yield db, f"sqlite:///{tmp_path}/old.db"


def counts(db):
    names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {name: db.execute(f"SELECT count(*) FROM {name}").fetchone() for (name,) in names}


def is_within(stored, read):
    if isinstance(stored, dict):
        return all(key in read and is_within(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_within, stored, read))
    return stored == read


def test_the_present_format_has_a_fixture():
    assert FIXTURES[-1].stem == max(path.name[:4] for path in MIGRATIONS.glob("versions/0*.py"))


def test_every_row_and_field_is_still_read(old):
    db, url = old
    before = counts(db)
    Store(url).close()
    assert before.items() <= counts(db).items()
    for table, kind in BODIES.items():
        for (body,) in db.execute(f"SELECT body FROM {table}"):
            assert is_within(msgpack.decode(body), to_builtins(msgpack.decode(body, type=kind))), (
                table
            )


@pytest.mark.slow
def test_a_server_shows_what_is_in_it(old, serve):
    monitor = serve("[crons.live]\n[crons.dead]", store=old[1])
    [run] = monitor.get("/api/v1/crons/live/runs")["runs"]
    assert (run["state"], run["exit_code"], run["output"]) == ("failed", 2, "no space\n")
    first = monitor.get("/api/v1/incidents/1")
    assert (first["target"], first["acknowledged_by"]) == ("cron/live", "on-call")
    assert [each["state"] for each in first["deliveries"]] == ["delivered"]
    assert monitor.request("/")[0] == monitor.request("/incidents/1")[0] == 200
