"""Has a real monitor fill a store, and keeps it as SQL: python -m tests.store.make_fixture"""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from headway.store.database import Store
from headway.store.queues.history import History
from headway.store.work import task_history
from tests.outages.site import Site, post
from tests.support.monitor import Monitor
from tests.support.waiting import until

FAILURE = {"id": "7", "error": "KeyError", "attempt": 9, "dependency": "mail-api"}
TALLY = {"started": 2, "succeeded": 1, "failed": 1, "runs": {9: 1}, "tasks": {"send": [1, 1]}} | {
    "failures": [FAILURE | {"task": "send", "ref": "order-1", "final": True}],
    "task_runs": {"send": {9: 1}},
}
BEAT = {"name": "beat", "kind": "Celery beat", "process": "b", "sent_at": 1, "going_at": 1} | {
    "is_whole": True,
    "entries": [{"key": "digest", "task": "send", "words": "every hour", "due_at": 3600}],
    "runs": [{"scheduler": "beat", "entry": "digest", "id": "1", "event": "sent", "at": 1}],
}
REPORT = {"process": "p", "since": 0, "at": 1, "worker": "w", "serves": ["sms"]} | {
    "release": "v1",
    "queues": {"sms": TALLY},
    "running": [{"queue": "sms", "id": "8", "started_at": 0, "stack": ["app.py:3 in send"]}],
}


def fill(site, monitor):
    site.hang_a_job()
    for path, body in (
        ("reports", {"sent_at": 1, "reports": [REPORT | {"seq": 0}]}),
        ("crons/live/runs", {"id": "1", "host": "app-1"}),
        ("crons/live/runs/1/finish", {"state": "failed", "exit_code": 2, "output": "no space\n"}),
        ("crons/dead/runs", {"id": "1"}),
        ("crons/unlisted/runs/1/finish", {"state": "succeeded"}),
        ("crons/logs/runs", {"id": "1", "host": "app-1", "per_host": True}),
        ("schedulers", BEAT),
        ("deploys", {"label": "v2", "queue": "shop/*"}),
        ("silences", {"target": "other/*", "for": "3650d", "reason": "retired"}),
    ):
        assert post([monitor], path, body), path
    until(lambda: site.times_run("restarts") and site.told("cron/dead"))
    until(lambda: monitor.get("/api/v1/failures")["failures"])
    assert post([monitor], "incidents/1/ack", {"by": "on-call"})
    assert monitor.request("/api/v1/drills/1", b'{"queue": "shop/sms"}', method="PUT")[0] == 200


def main():
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        config = site.config.replace(f"sqlite:///{folder}/", "sqlite:///")
        config += '[queues."shop/probe"]\ncanary = "1m"\n'
        config += '[crons.logs]\nschedule = "0 0 1 1 *"\nper_host = true\n'
        monitor = Monitor(site.folder, config, server='poll = "1s"').start()
        try:
            fill(site, monitor)
            assert post([monitor], "reports", {"sent_at": 1, "reports": [REPORT | {"seq": 1}]})
        finally:
            monitor.kill()
        with closing(Store(monitor.store)) as store:
            # Only samples of more than one hour make a chunk.
            history = History(store)
            history.roll_up(time.time() + 1800)
            later = replace(history.read("shop/mail", 0, time.time())[-1], at=time.time() + 3600)
            rows = history.rows({"shop/mail": later})
            with store.write() as db:
                history.add_rows(db, rows)
            history.roll_up(time.time() + 5400)
            history.roll_up(time.time() + 5460)
            task_history.roll_up(store, time.time() + 5400)
        with closing(sqlite3.connect(monitor.store.removeprefix("sqlite:///"))) as db:
            db.execute("UPDATE lease SET holder = 'monitor-1, 0.0.0.0:8460'")
            (version,) = db.execute("SELECT version_num FROM headway_version").fetchone()
            file = Path(__file__).with_name("fixtures") / f"{version}.sql"
            file.write_text("\n".join(db.iterdump()) + "\n")


if __name__ == "__main__":
    main()
