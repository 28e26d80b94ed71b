"""`headway calibrate` as a user runs it."""

import json
import os
import pty
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from headway.calibration.calibrator import Calibrator
from headway.calibration.records import ReadOnlyStore
from headway.config.load import Config, load_config
from headway.config.queues import limits_for
from headway.model.cron_runs import Run
from headway.model.incidents import Problem
from headway.model.settings import UnusableInput
from headway.store.crons import records as cron_records
from headway.store.database import Store, StoreError
from headway.store.incidents import records as incident_records
from headway.store.incidents.tables import incidents
from headway.store.queues.tables import sample_batches
from tests.calibration.made import polls
from tests.calibration.week import DAY, save
from tests.support.processes import HEADWAY, free_port
from tests.support.waiting import until

ODD = 'a "b".c[1]*\\ ž\x1b\x9b\u202e'
SOURCE = '[sources.shop]\nkind = "sql"\nurl = "sqlite:///app.db"\ntable = "jobs"\n'


@pytest.fixture
def headway(tmp_path):
    def run(*args, status=0, url=None, stderr=subprocess.PIPE):
        env = os.environ | {"HEADWAY_URL": url or f"http://127.0.0.1:{free_port()}"}
        done = subprocess.run(
            [*HEADWAY, *args], cwd=tmp_path, env=env, text=True, stdout=-1, stderr=stderr
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in (done.stderr or "")
        return done

    return run


def two_days(store, queue_id="shop/mail"):
    save(store, queue_id, polls(576, waits={100: 70, 400: 90}, end=time.time()))


def jobs_table(folder, *queues):
    with closing(sqlite3.connect(folder / "app.db")) as db, db:
        db.execute("CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue, status, enqueued_at REAL)")
        rows = [(queue, time.time()) for queue in queues]
        db.executemany("INSERT INTO jobs VALUES (NULL, ?, 'pending', ?)", rows)


@pytest.mark.slow
def test_the_suggestion_can_be_appended_to_what_init_wrote(headway, store, tmp_path):
    jobs_table(tmp_path, "mail", ODD)
    config = tmp_path / "headway.toml"
    config.write_text(headway("init", "sqlite:///app.db").stdout)
    (source,) = load_config(config).sources
    ids = [f"{source}/mail", f"{source}/{ODD}"]
    for queue_id in (*ids, "gone/mail"):
        two_days(store, queue_id)
    with cron_records.writing(store) as ledger:
        ledger.add_crons(["db.backup"])
        ledger.change_cron("db.backup", registered=True)
        for n in range(5):
            ledger.add(Run("db.backup", str(n), "succeeded", n * DAY, n * DAY + 100))

    done = headway("calibrate")
    assert done.stderr == ""
    assert done.stdout.replace("\n", "").isprintable()
    assert "0 alerts, and 1 only shown" in done.stdout and "GUESS" in done.stdout
    assert "already" not in done.stdout
    config.write_text(config.read_text() + done.stdout[done.stdout.index("# Paste") :])
    pasted = load_config(config)
    assert [limits_for(queue_id, pasted.queues, 5).wait.warn for queue_id in ids] == [120, 120]
    assert pasted.crons["db.backup"].max_runtime == 240
    assert headway("calibrate", "--toml").stdout.count("already") == 5


@pytest.mark.slow
def test_try_lays_a_file_over_the_config_and_a_terminal_gets_progress(headway, store, tmp_path):
    two_days(store)
    two_days(store, "shop/sms")
    (tmp_path / "headway.toml").write_text(f'{SOURCE}[queues."*"]\nwait = {{ critical = "80s" }}')
    (tmp_path / "try.toml").write_text('[queues."*".wait]\nwarn = "75s"')
    ours, theirs = pty.openpty()
    done = headway("calibrate", "ma*", "--try", "try.toml", "--json", stderr=theirs)
    assert "1/1" in os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    (queue,) = json.loads(done.stdout)["queues"]
    statuses = {name: [a["status"] for a in r["alerts"]] for name, r in queue["replays"].items()}
    assert statuses == {"present": ["warning", "critical"], "tried": ["critical"]}


@pytest.mark.slow
def test_a_short_history_shows_its_ranges_and_can_be_accepted(headway, store):
    save(store, "shop/mail", polls(720, step=5, end=time.time()))
    text = headway("calibrate").stdout
    assert "It needs about 23 h more history" in text and "--short" in text
    assert "1 s / 1 s / 1 s" in text and "[queues" not in text
    assert 'warn = "20s"' in headway("calibrate", "--short", "--toml").stdout


@pytest.mark.slow
def test_bad_input(headway, tmp_path):
    def error(*args):
        return headway("calibrate", *args, status=3).stderr

    assert "no headway.toml or store here" in error()
    assert "--try reads the store" in error("--try", "x.toml")
    assert "kept for 31d" in error("--last", "40d")
    (tmp_path / "headway.toml").write_text(SOURCE)
    assert "there is no store at" in error()
    assert not (tmp_path / "headway.db").exists()
    assert "x.toml: cannot be read" in error("--try", "x.toml")


def test_a_wrong_name_gets_the_nearest(store):
    two_days(store)
    with pytest.raises(UnusableInput, match='did you mean "shop/mail"'):
        Calibrator(store, Config(), time.time()).targets("shop/mial")


def test_the_store_is_never_changed(store_url):
    with pytest.raises(UnusableInput, match=r"no store at|is empty"):
        ReadOnlyStore(store_url)
    with closing(Store(store_url)) as store:
        two_days(store)
        with store.write() as db:
            problem = Problem(status="warning", level="warning", cause="late", summary="")
            began = time.time() - 177 * 300
            drill = incident_records.add(db, "shop/mail", problem, began).id
            incident_records.add_entry(db, drill, "opened", "", began, problem)
            db.execute(incidents.update().values(drill=True, resolved_at=began + 500))
        with closing(ReadOnlyStore(store_url)) as reader:
            work = Calibrator(reader, Config(), time.time())
            queue = work.calibrate(*work.targets())
            assert [(each.reason, each.highest_s) for each in queue.left_out][-1] == ("drill", 90)
            with pytest.raises(StoreError, match=r"read-?only"), reader.write() as db:
                db.execute(sample_batches.delete())
        with store.write() as db:
            db.execute(sa.text("UPDATE headway_version SET version_num = '0001'"))
    with pytest.raises(UnusableInput, match="has format 0001"):
        ReadOnlyStore(store_url)


@pytest.mark.slow
def test_a_running_server_gives_the_same_by_store_api_and_page(headway, serve, tmp_path):
    jobs_table(tmp_path, "mail")
    url = f"sqlite:///{tmp_path}/served.db"
    with closing(Store(url)) as store:
        two_days(store)
    monitor = serve(SOURCE, store=url)
    asked = json.loads(headway("calibrate", "--json", url=monitor.url).stdout)
    read = json.loads(headway("calibrate", "--json", "-c", monitor.config).stdout)
    assert asked["toml"] == read["toml"]
    assert 'warn = "2m"' in asked["toml"]

    def page():
        return monitor.request("/queue?id=shop/mail")[2].decode().replace("&#34;", '"')

    until(lambda: asked["toml"].strip() in page(), 30, page)
    for query, status in (("queue=nope", 404), ("last=soon", 400), ("shrot=1", 400)):
        assert monitor.request(f"/api/v1/calibration?{query}")[0] == status
