"""A store of each released format must open whole. A fixture is never changed or removed."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack

from headway.model.alerts import Message, Thread
from headway.model.baselines import Baseline
from headway.model.drills import Drill
from headway.model.incidents import Problem
from headway.model.processes import Process, Received, Unused
from headway.model.reports import Report
from headway.model.samples import Sample
from headway.model.schedulers import Scheduler
from headway.model.status import Verdicts
from headway.model.task_figures import ByQueue
from headway.model.task_totals import Totals
from headway.store.database import MIGRATIONS, Store
from headway.store.queues.history import History
from headway.store.queues.inbox import Inbox
from headway.store.queues.roll_ups import KEPT
from headway.store.queues.verdicts import published
from headway.store.work.present import Present

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.sql"))
BODIES = {
    "alert_outbox": Message,
    "alert_threads": Thread,
    "drills": Drill,
    "incidents": Problem,
    "baselines": Baseline,
    "processes": Process,
    "schedulers": Scheduler,
}
COMPRESSED_BODIES = {
    "present_work": dict[str, Present],
    "report_batches": list[Received],
    "sample_batches": dict[int, Sample | None],
    "sample_chunks": list[Sample],
    "task_periods": ByQueue,
    "task_totals": Totals,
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
    before = {name: rows for name, rows in counts(db).items() if name not in ("reports", "samples")}
    Store(url).close()
    assert before.items() <= counts(db).items()
    for table, kind in (BODIES | COMPRESSED_BODIES).items():
        for (stored,) in db.execute(f"SELECT body FROM {table}"):
            body = zlib.decompress(stored) if table in COMPRESSED_BODIES else stored
            again = msgpack.encode(msgpack.decode(body, type=kind))
            assert is_within(msgpack.decode(body), msgpack.decode(again)), table


def test_samples_reports_and_verdicts_that_had_a_row_each_are_read_as_they_were(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(FIXTURES[0].read_text())
        said = msgpack.encode(Report("late", 3, 0, 1, worker="w"))
        db.execute("INSERT INTO reports VALUES ('late', 3, 8.0, 1.0, ?)", [said])
        db.commit()
        samples = db.execute("SELECT id, step, body FROM samples JOIN queues ON queue = key")
        samples = [(*row[:2], msgpack.decode(row[2], type=Sample)) for row in samples]
        (unused,) = db.execute("SELECT body FROM unused_tallies").fetchone()
        verdicts = db.execute("SELECT body FROM verdicts ORDER BY source").fetchall()
    with closing(Store(f"sqlite:///{tmp_path}/old.db")) as store:
        assert {step for _, step, _ in samples} == set(KEPT)
        for queue_id, step, sample in samples:
            assert sample in History(store).read(queue_id, 0, 2e9, step)
        assert published(store) == [msgpack.decode(body, type=Verdicts) for (body,) in verdicts]
        assert Inbox(store).unused() == msgpack.decode(unused, type=list[Unused]) != []
        late = Received(msgpack.decode(said, type=Report), 8.0, 1.0)
        assert late in Inbox(store).waiting().reports


@pytest.mark.slow
def test_a_server_shows_what_is_in_it(old, serve):
    monitor = serve("[crons.live]\n[crons.dead]", store=old[1])
    [run] = monitor.get("/api/v1/crons/live/runs")["runs"]
    assert (run["state"], run["exit_code"], run["output"]) == ("failed", 2, "no space\n")
    first = monitor.get("/api/v1/incidents/1")
    assert (first["target"], first["acknowledged_by"]) == ("cron/live", "on-call")
    assert [each["state"] for each in first["deliveries"]] == ["delivered"]
    assert monitor.request("/")[0] == monitor.request("/incidents/1")[0] == 200


def test_a_migration_is_announced_once(tmp_path, caplog):
    """A large store keeps the server silent for minutes, which looks like a hang."""
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(FIXTURES[0].read_text())
    with caplog.at_level("INFO", "headway"):
        for name in ("old.db", "old.db", "new.db"):
            Store(f"sqlite:///{tmp_path / name}").close()
    assert caplog.text.count("upgrading the store") == 1
