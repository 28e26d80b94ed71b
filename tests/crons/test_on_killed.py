import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from headway.crons import on_killed
from headway.crons.settings import OnKilled
from headway.store.crons.records import reading
from headway.store.database import Store
from tests.crons.harness import FAST
from tests.support.processes import ROOT
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def outcome(site, name):
    def settled():
        hook = site.runs(name)[0]["on_killed"]
        return hook if hook not in (None, "due", "started") else None

    return until(settled, what=lambda: site.runs(name))


def test_a_command_runs_once_however_many_servers_sweep(site, postgres):
    store_url = postgres.new_database()
    config = (
        f"[crons.job]\n{FAST}on_killed.command = 'echo $HEADWAY_CRON $HEADWAY_RUN_ID >> unlocked'\n"
        "[crons.broken]\non_killed.command = 'echo no such lock; exit 4'\n"
    )
    first, second = site(config, store=store_url), site(config, store=store_url)
    first.run("exit 1")
    second.post("job/runs", {"id": "lost"})
    until(lambda: first.runs()[1]["on_killed"] == "done")
    first.post("job/runs/lost/finish", {"state": "killed"})
    first.run("kill -9 $$", name="broken")
    assert outcome(first, "broken") == "failed with exit status 4: 'no such lock'"
    assert first.cron("broken")["notes"] == ["on_killed failed with exit status 4: 'no such lock'"]
    assert (first.folder / "unlocked").read_text() == "job lost\n"


def test_a_statement_clears_the_applications_flag(site, store_url):
    engine = sa.create_engine(
        store_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
    with engine.begin() as db:
        db.execute(sa.text("CREATE TABLE flags AS SELECT 'night:ly' AS name, 1 AS running"))
    sql = "UPDATE flags SET running = 0 WHERE name LIKE '%:ly'"
    site = site(
        f'[crons.job]\non_killed = {{ sql = "{sql}", url = "{store_url}" }}\n'
        f'[crons.broken]\non_killed = {{ sql = "DELETE FROM absent", url = "{store_url}" }}\n'
    )
    for name in ("job", "broken"):
        site.post(f"{name}/runs/a/finish", {"state": "killed"})
    assert outcome(site, "job") == "done"
    assert "absent" in outcome(site, "broken")
    with closing(engine.connect()) as db:
        assert db.scalar(sa.text("SELECT running FROM flags")) == 0


@pytest.mark.parametrize(
    ("command", "told"),
    [("sleep 300", "was ended after"), ("nul\0", "could not be started"), ("true", None)],
)
def test_every_kind_of_failure_leaves_a_note(bench, monkeypatch, command, told):
    monkeypatch.setattr(on_killed, "TIMEOUT", 0.1 if told else 60)
    job = bench(on_killed=OnKilled(command=command), every=100)
    job.start("a")
    job.wait(96)
    runner = on_killed.OnKilledRunner(job.ledger)
    runner.start_due()
    runner.wait(30)
    job.wait(100)
    assert job.states() == ["killed", "missed"]
    assert [told in note for note in job.status().notes] == ([True] if told else [])


@pytest.mark.parametrize(
    ("stored", "read"),
    [("done", ("done", None)), ("was ended after 1 min", ("failed", "was ended after 1 min"))],
)
def test_an_outcome_in_an_older_store_gets_its_state(tmp_path, stored, read):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db, db:
        db.executescript((ROOT / "tests/store/fixtures/0006.sql").read_text())
        db.execute("UPDATE cron_runs SET hook = ? WHERE cron = 'dead'", [stored])
    with closing(Store(f"sqlite:///{tmp_path}/old.db")) as store, reading(store) as records:
        (run,) = records.history("dead", 1)
    assert (run.hook, run.hook_fault) == read
